#include "transport.hpp"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>

#include "error.hpp"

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

std::string transport_advice() {
  // The plugin has no soname, so its bare name finds it only on the library path.
  if (is_loaded(plugin_name) || is_loaded(plugin_path().c_str())) {
    return "Muster's transport plugin is loaded here, so check that every rank loads it before its "
           "first NCCL communicator; NCCL_DEBUG=INFO says why NCCL passed it over";
  }
  if (enabled_by_call) {
    return "muster_enable_transport() came too late: NCCL chooses its plugin when the process "
           "makes its first communicator, so call it before that. If it did come first, "
           "NCCL_DEBUG=INFO says why the plugin did not load";
  }
  if (const char* value = std::getenv(variable);
      value != nullptr && std::string(value).find("muster") != std::string::npos) {
    return join(variable, " is '", value,
                "', but NCCL has not loaded it: set it before the first NCCL "
                "communicator is made, and add ",
                plugin_path().parent_path().string(), " to LD_LIBRARY_PATH");
  }
  return "Without RDMA, use Muster's transport plugin: set NCCL_RMA_PLUGIN=muster, or call "
         "muster_enable_transport(), before the process makes its first NCCL communicator";
}

}  // namespace muster::host
