#include "transport.hpp"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>

#include "driver.hpp"
#include "error.hpp"
#include "no_gin.hpp"

namespace muster::host {
namespace {

constexpr const char* variable = "NCCL_RMA_PLUGIN";
constexpr const char* plugin_name = "libnccl-rma-muster.so";

std::atomic<bool> enabled_by_call = false;

std::filesystem::path plugin_path() {
  Dl_info library{};
  dladdr(&enabled_by_call, &library);
  return std::filesystem::absolute(library.dli_fname)
      .replace_filename(plugin_name)
      .lexically_normal();
}

bool is_loaded(const char* name) {
  void* plugin = dlopen(name, RTLD_NOLOAD | RTLD_LAZY);
  if (plugin != nullptr) dlclose(plugin);
  return plugin != nullptr;
}

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

void enable_transport() {
  const std::filesystem::path path = plugin_path();
  if (!std::filesystem::exists(path)) {
    throw Failure(MUSTER_ERROR_UNSUPPORTED, "the transport plugin is not at ", path.string(),
                  ": build Muster with MUSTER_BUILD_TRANSPORT=ON, which needs UCX");
  }
  // NCCL splits the variable at commas and drops longer names.
  constexpr std::size_t longest_name = 254;
  if (path.string().size() > longest_name || path.string().find(',') != std::string::npos) {
    throw Failure(MUSTER_ERROR_UNSUPPORTED, "NCCL cannot load a plugin from ", path.string(),
                  ": add its folder to LD_LIBRARY_PATH and set NCCL_RMA_PLUGIN=muster");
  }
  setenv(variable, path.c_str(), 1);
  enabled_by_call = true;
}

std::string transport_advice(int device) {
  int has_rdma = 0;
  check(driver().device_attribute(
            &has_rdma, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, device),
        "ask whether the GPU has GPUDirect RDMA");
  return explain_no_gin({
      .gpu_has_rdma = has_rdma != 0,
      // The plugin has no soname, so its bare name finds it only on the library path.
      .plugin_loaded = is_loaded(plugin_name) || is_loaded(plugin_path().c_str()),
      .enabled_by_call = enabled_by_call,
      .plugin_folder = plugin_path().parent_path().string(),
      .rma_plugin = setting(variable),
      .gin_type = setting("NCCL_GIN_TYPE"),
  });
}

}  // namespace muster::host
