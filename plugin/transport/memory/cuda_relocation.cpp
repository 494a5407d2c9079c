#include "memory/cuda_relocation.hpp"

#include <algorithm>
#include <functional>
#include <thread>
#include <vector>

#include "base/log.hpp"
#include "base/time.hpp"
#include "memory/cuda_context.hpp"
#include "memory/cuda_engine.hpp"

namespace muster::transport {
namespace {

constexpr std::size_t largest_allocation = 4 << 20;
constexpr Duration longest_wait = std::chrono::seconds(1);

void require(bool condition, const char* otherwise) {
  if (!condition) throw Error(Fault::system, otherwise);
}

/// NCCL zeroes a signal array on the default stream, and registers it without waiting.
void await_default_streams(const CudaDriver& cuda) {
  const auto deadline = Clock::now() + longest_wait;
  for (CUstream stream : {CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
    CUresult state = CUDA_SUCCESS;
    while ((state = cuda.cuStreamQuery(stream)) == CUDA_ERROR_NOT_READY &&
           Clock::now() < deadline) {
      std::this_thread::yield();
    }
    cuda.check(state, "see the default stream finish");
  }
}

/// Steps that are undone in reverse.
class UndoList : Immovable {
 public:
  explicit UndoList(const CudaContext& context) : context_(context) {}
  ~UndoList() {
    const CudaContext::Scope scope(context_);
    for (; !steps_.empty(); steps_.pop_back()) {
      if (const CUresult result = steps_.back()(); result != CUDA_SUCCESS) {
        log(Severity::warning, concat("CUDA error ", result, " in moving signals back to the GPU"));
      }
    }
  }
  void add(std::function<CUresult()> step) { steps_.push_back(std::move(step)); }

 private:
  const CudaContext& context_;
  std::vector<std::function<CUresult()>> steps_;
};

class Relocation : Immovable {
 public:
  Relocation(std::byte* base, std::size_t size)
      : base_(reinterpret_cast<CUdeviceptr>(base)),
        size_(size),
        device_(cuda_device_of(base)),
        context_(CudaContext::of_device(device_)) {
    await_default_streams(cuda_);
    const CudaContext::Scope scope(*context_);
    const CUmemGenericAllocationHandle device_pages = retain_device_pages();
    const CUmemGenericAllocationHandle host_pages = map_host_pages();
    cuda_.check(cuda_.cuMemcpyDtoH(view(), base_, size_), "read the signals");

    cuda_.check(cuda_.cuMemUnmap(base_, mapped_size_), "unmap the signals");
    undo_.add([this] { return cuda_.cuStreamSynchronize(nullptr); });
    undo_.add([this] { return cuda_.cuMemcpyHtoD(base_, view(), size_); });
    undo_.add([this] { return allow(base_, gpu()); });
    undo_.add([=, this] { return cuda_.cuMemMap(base_, mapped_size_, 0, device_pages, 0); });
    cuda_.check(cuda_.cuMemMap(base_, mapped_size_, 0, host_pages, 0), "map host memory");
    undo_.add([this] { return cuda_.cuMemUnmap(base_, mapped_size_); });
    cuda_.check(allow(base_, gpu()), "let the GPU reach host memory");
  }

  std::byte* view() const { return reinterpret_cast<std::byte*>(view_); }

 private:
  CUmemLocation gpu() const { return {CU_MEM_LOCATION_TYPE_DEVICE, device_}; }

  CUresult allow(CUdeviceptr address, CUmemLocation user) const {
    const CUmemAccessDesc access{user, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return cuda_.cuMemSetAccess(address, mapped_size_, &access, 1);
  }

  CUmemGenericAllocationHandle retain_device_pages() {
    CUdeviceptr start = 0;
    cuda_.check(cuda_.cuMemGetAddressRange(&start, &mapped_size_, base_), "find the allocation");
    require(start == base_ && size_ <= mapped_size_ && mapped_size_ <= largest_allocation,
            "they are not a small allocation of their own");
    CUmemGenericAllocationHandle pages = 0;
    cuda_.check(cuda_.cuMemRetainAllocationHandle(&pages, reinterpret_cast<void*>(base_)),
                "hold the allocation");
    undo_.add([=, this] { return cuda_.cuMemRelease(pages); });
    CUmemAllocationProp properties{};
    cuda_.check(cuda_.cuMemGetAllocationPropertiesFromHandle(&properties, pages),
                "inspect the allocation");
    require(properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
                properties.requestedHandleTypes == CU_MEM_HANDLE_TYPE_NONE,
            "they are not private device memory");
    return pages;
  }

  CUmemGenericAllocationHandle map_host_pages() {
    int node = 0;
    cuda_.cuDeviceGetAttribute(&node, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, device_);
    const CUmemAllocationProp properties{
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, std::max(node, 0)}};
    CUmemGenericAllocationHandle pages = 0;
    cuda_.check(cuda_.cuMemCreate(&pages, mapped_size_, &properties, 0), "allocate host memory");
    undo_.add([=, this] { return cuda_.cuMemRelease(pages); });
    cuda_.check(cuda_.cuMemAddressReserve(&view_, mapped_size_, 0, 0, 0), "reserve addresses");
    undo_.add([this] { return cuda_.cuMemAddressFree(view_, mapped_size_); });
    cuda_.check(cuda_.cuMemMap(view_, mapped_size_, 0, pages, 0), "map host memory");
    undo_.add([this] { return cuda_.cuMemUnmap(view_, mapped_size_); });
    cuda_.check(allow(view_, properties.location), "let the CPU reach host memory");
    cuda_.check(allow(view_, gpu()), "let the GPU reach host memory");
    return pages;
  }

  const CudaDriver& cuda_ = CudaDriver::get();
  CUdeviceptr base_;
  std::size_t size_;
  int device_;
  std::size_t mapped_size_ = 0;
  CUdeviceptr view_ = 0;
  std::shared_ptr<CudaContext> context_;
  UndoList undo_{*context_};
};

}  // namespace

std::shared_ptr<std::byte> relocate_to_host(std::byte* base, std::size_t size) try {
  const auto relocation = std::make_shared<Relocation>(base, size);
  log(Severity::info, concat("moved ", size, " bytes of signals to host memory"));
  return {relocation, relocation->view()};
} catch (const Error& error) {
  log(Severity::info, concat("signals stay in GPU memory, which is slower: ", error.what()));
  return nullptr;
}

}  // namespace muster::transport
