#include "residency.hpp"

#include <algorithm>

#include "driver.hpp"

namespace muster::host {
namespace {

/// Under MPS, only those that the current context may use.
int count_sms(int device) {
  int sms = 0;
  check(driver().device_attribute(&sms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device),
        "count the GPU's SMs");
  return sms;
}

/// Loads a CUkernel into the current context. Anything else is taken for a CUfunction.
CUfunction load_function(void* handle) {
  CUfunction function = nullptr;
  const CUresult as_kernel = driver().kernel_function(&function, static_cast<CUkernel>(handle));
  if (as_kernel == CUDA_ERROR_INVALID_HANDLE || as_kernel == CUDA_ERROR_INVALID_VALUE ||
      as_kernel == CUDA_ERROR_NOT_FOUND) {
    function = static_cast<CUfunction>(handle);
  } else {
    check(as_kernel, "load the kernel");
  }
  return function;
}

int attribute(CUfunction function, CUfunction_attribute which) {
  int value = 0;
  const CUresult result = driver().function_attribute(&value, which, function);
  require(result != CUDA_ERROR_INVALID_HANDLE && result != CUDA_ERROR_INVALID_CONTEXT,
          "the argument 'function' is neither a CUkernel nor a CUfunction of this rank's GPU");
  check(result, "read the kernel's attributes");
  return value;
}

void require_launchable(CUfunction function, int threads, std::size_t shared_bytes) {
  const int most_threads = attribute(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  require(threads >= 1 && threads <= most_threads, "threads is ", threads,
          ", but a CTA of this kernel has from 1 to ", most_threads);
  const std::size_t most_bytes =
      attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  require(shared_bytes <= most_bytes, "shared_bytes is ", shared_bytes,
          ", but this kernel may have ", most_bytes,
          ": raise its cudaFuncAttributeMaxDynamicSharedMemorySize first");
}

/// The shape that the kernel requires of its clusters, or one CTA.
dim3 cluster_of(CUfunction function) {
  const dim3 shape(attribute(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                   attribute(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                   attribute(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH));
  require(shape.x != 0 || attribute(function, CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET) == 0,
          "this kernel leaves its cluster size to the launch: give it in __cluster_dims__, or set "
          "cudaFuncAttributeRequiredClusterWidth, Height and Depth");
  return {std::max(shape.x, 1U), std::max(shape.y, 1U), std::max(shape.z, 1U)};
}

int count_clusters(CUfunction function, dim3 shape, int threads, std::size_t shared_bytes) {
  CUlaunchAttribute cluster{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
  cluster.value.clusterDim = {shape.x, shape.y, shape.z};
  const CUlaunchConfig launch{.gridDimX = shape.x,
                              .gridDimY = shape.y,
                              .gridDimZ = shape.z,
                              .blockDimX = static_cast<unsigned>(threads),
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = static_cast<unsigned>(shared_bytes),
                              .attrs = &cluster,
                              .numAttrs = 1};
  int clusters = 0;
  check(driver().active_clusters(&clusters, function, &launch), "count the clusters that fit");
  return clusters;
}

}  // namespace

Exchange::Fact Residency::describe(int device) {
  CUuuid uuid{};  // unlike a bus address, it differs between hosts and between MIG instances
  check(driver().device_uuid(&uuid, device), "identify the GPU");
  return {digest(std::as_bytes(std::span(uuid.bytes))), count_sms(device)};
}

Residency::Residency(int device, const Exchange::Fact& own, std::span<const Exchange::Fact> all)
    : device_(device), fewest_sms_(static_cast<int>(own[1])) {
  for (const auto& [gpu, sms] : all) {
    if (gpu != own[0]) continue;
    ++sharers_;
    // MPS limits a client without reserving SMs for it, so all may be given the same ones.
    fewest_sms_ = std::min(fewest_sms_, static_cast<int>(sms));
  }
}

int Residency::ctas(void* kernel, int threads, std::size_t shared_bytes) const {
  CUfunction function = load_function(kernel);
  require_launchable(function, threads, shared_bytes);
  const dim3 shape = cluster_of(function);
  const int cluster_size = static_cast<int>(shape.x * shape.y * shape.z);
  const int own_sms = count_sms(device_);
  const int sms = std::min(own_sms, fewest_sms_);

  int per_sm = 0;
  check(driver().active_ctas(&per_sm, function, threads, shared_bytes), "count the CTAs that fit");
  int clusters = per_sm * sms / cluster_size;
  if (attribute(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH) != 0) {
    // A cluster lies within one group of SMs, so some places stay empty.
    clusters =
        std::min(clusters, count_clusters(function, shape, threads, shared_bytes) * sms / own_sms);
  }
  require(clusters >= sharers_, sms, " SMs hold ", clusters,
          cluster_size > 1 ? " clusters" : " CTAs", " of this kernel, for ", sharers_,
          " ranks on this GPU: use fewer threads, less shared memory or fewer ranks");
  return clusters / sharers_ * cluster_size;
}

}  // namespace muster::host
