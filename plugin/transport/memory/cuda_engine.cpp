#include "memory/cuda_engine.hpp"

#include <sys/mman.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

#include "memory/cuda_context.hpp"

namespace muster::transport {
namespace {

/// The driver sends a plain copy up to some size (24 KiB on Hopper) through the compute engine,
/// where it waits milliseconds for the application's time slice to end. It sends a copy of two
/// rows through the copy engine, however short they are.
constexpr std::size_t largest_inlined_copy = 64 << 10;

constexpr std::size_t stores_per_batch = 128;  // the driver takes fewer than 256
constexpr std::size_t huge_page = 2 << 20;

CUdeviceptr device_pointer(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

/// A handle and the way to release it.
template <class Pointer>
using Owned = std::unique_ptr<std::remove_pointer_t<Pointer>, std::function<void(Pointer)>>;

class CudaEngine final : public CopyEngine {
 public:
  CudaEngine(int device, std::size_t staging_size)
      : context_(CudaContext::of_device(device)),
        cuda_(context_->cuda),
        staging_size_((staging_size + huge_page - 1) / huge_page * huge_page),
        staging_(allocate_staging()),
        registration_(register_staging()),
        streams_{make_stream(), make_stream()} {}

  std::span<std::byte> staging() override { return {staging_.get(), staging_size_}; }

  void copy_out(Queue queue, std::span<std::byte> target, const std::byte* source) override {
    const CudaContext::Scope scope(*context_);
    if (queue == Queue::writes) flush_stores();
    cuda_.check(cuda_.cuMemcpyDtoHAsync(target.data(), device_pointer(source), target.size(),
                                        stream(queue)),
                "copy from the GPU");
  }

  void copy_in(std::byte* target, std::span<const std::byte> source) override {
    const std::size_t size = source.size();
    if (is_one_store(target, size)) {
      std::uint64_t value = 0;
      std::memcpy(&value, source.data(), size);
      stores_.push_back(store(device_pointer(target), value, size));
      return;
    }
    const CudaContext::Scope scope(*context_);
    flush_stores();
    if (size > largest_inlined_copy || size == 1) {
      cuda_.check(cuda_.cuMemcpyHtoDAsync(device_pointer(target), source.data(), size,
                                          stream(Queue::writes)),
                  "copy to the GPU");
      return;
    }
    copy_as_two_rows(target, source.data(), size / 2);
    if (size % 2 != 0) copy_as_two_rows(target + size - 2, &source[size - 2], 1);
  }

  void mark(Queue queue, std::atomic<std::uint64_t>& counter, std::uint64_t value) override {
    const CudaContext::Scope scope(*context_);
    const auto offset = reinterpret_cast<std::byte*>(&counter) - staging_.get();
    auto closing = store(staging_on_device_ + offset, value, sizeof value);
    if (queue == Queue::writes) {
      stores_.push_back(closing);
      flush_stores();
    } else {
      run(queue, {&closing, 1});
    }
  }

  void check() override {
    const CudaContext::Scope scope(*context_);
    for (const Owned<CUstream>& stream : streams_) {
      const CUresult result = cuda_.cuStreamQuery(stream.get());
      if (result != CUDA_ERROR_NOT_READY) cuda_.check(result, "finish a copy on the GPU");
    }
  }

  std::mutex& signal_mutex() override { return context_->signal_mutex; }

 private:
  /// Ordinary pages, which a peer on this host can copy from directly, unlike the driver's own.
  Owned<std::byte*> allocate_staging() const {
    auto* memory = static_cast<std::byte*>(std::aligned_alloc(huge_page, staging_size_));
    if (memory == nullptr) throw std::bad_alloc();
    madvise(memory, staging_size_, MADV_HUGEPAGE);
    return {memory, [](std::byte* address) { std::free(address); }};
  }

  Owned<std::byte*> register_staging() {
    const CudaContext::Scope scope(*context_);
    cuda_.check(
        cuda_.cuMemHostRegister(staging_.get(), staging_size_, CU_MEMHOSTREGISTER_DEVICEMAP),
        "pin staging memory");
    Owned<std::byte*> registration(staging_.get(), [this](std::byte* address) {
      const CudaContext::Scope release_scope(*context_);
      cuda_.cuMemHostUnregister(address);
    });
    cuda_.check(cuda_.cuMemHostGetDevicePointer(&staging_on_device_, staging_.get(), 0),
                "map staging memory");
    return registration;
  }

  Owned<CUstream> make_stream() const {
    const CudaContext::Scope scope(*context_);
    CUstream stream = nullptr;
    cuda_.check(cuda_.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "make a CUDA stream");
    return {stream, cuda_.cuStreamDestroy};
  }

  CUstream stream(Queue queue) const { return streams_[static_cast<int>(queue)].get(); }

  /// The GPU puts a system-wide fence before each such store. That pairs with the acquire of the
  /// kernel that waits for a signal, and with that of Ticket::done.
  static CUstreamBatchMemOpParams store(CUdeviceptr target, std::uint64_t value, std::size_t size) {
    CUstreamBatchMemOpParams operation;
    std::memset(&operation, 0, sizeof operation);
    operation.writeValue.operation =
        size == 4 ? CU_STREAM_MEM_OP_WRITE_VALUE_32 : CU_STREAM_MEM_OP_WRITE_VALUE_64;
    operation.writeValue.address = target;
    operation.writeValue.value64 = value;
    return operation;
  }

  void run(Queue queue, std::span<CUstreamBatchMemOpParams> stores) const {
    for (std::size_t first = 0; first < stores.size(); first += stores_per_batch) {
      const std::size_t count = std::min(stores_per_batch, stores.size() - first);
      cuda_.check(cuda_.cuStreamBatchMemOp(stream(queue), count, &stores[first], 0),
                  "store to the GPU");
    }
  }

  void flush_stores() {
    run(Queue::writes, stores_);
    stores_.clear();
  }

  void copy_as_two_rows(std::byte* target, const std::byte* source, std::size_t width) const {
    const CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_HOST,
                             .srcHost = source,
                             .srcPitch = width,
                             .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                             .dstDevice = device_pointer(target),
                             .dstPitch = width,
                             .WidthInBytes = width,
                             .Height = 2};
    cuda_.check(cuda_.cuMemcpy2DAsync(&copy, stream(Queue::writes)), "copy to the GPU");
  }

  std::shared_ptr<CudaContext> context_;
  const CudaDriver& cuda_;
  std::size_t staging_size_;
  Owned<std::byte*> staging_;
  CUdeviceptr staging_on_device_ = 0;
  Owned<std::byte*> registration_;
  std::array<Owned<CUstream>, 2> streams_;
  std::vector<CUstreamBatchMemOpParams> stores_;  ///< for the queue of writes, not yet submitted
};

}  // namespace

int cuda_device_of(const std::byte* address) {
  const CudaDriver& cuda = CudaDriver::get();
  int device = -1;
  const CUresult result = cuda.cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                                     device_pointer(address));
  if (result != CUDA_SUCCESS || device < 0) {
    throw Error(Fault::caller, "no CUDA device owns the address ",
                static_cast<const void*>(address), "; allocate windows with ncclMemAlloc");
  }
  return device;
}

std::unique_ptr<CopyEngine> open_cuda_engine(int device, std::size_t staging_size) {
  return std::make_unique<CudaEngine>(device, staging_size);
}

}  // namespace muster::transport
