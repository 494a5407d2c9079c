// The LSA barrier from Triton, Numba, Rust and the CuTe DSL, beside the templates.
#include <array>
#include <string>

#include "barriers/loop.cuh"
#include "cubins.hpp"
#include "muster/muster.cuh"
#include "muster/muster.hpp"
#include "support/run.hpp"

extern "C" const unsigned long long bench_rust_kernel[];

namespace muster::bench {
namespace {

template <bool checked>
__global__ void templates(DeviceComm comm, std::uint32_t* outgoing, std::uint32_t* incoming,
                          std::uint32_t* faults, std::uint32_t rounds) {
  const std::uint32_t index = blockIdx.x;
  LsaBarrier barrier(Cta{}, comm, index);
  run_loop<checked>({rounds, 0, outgoing, incoming, faults}, threadIdx.x == blockDim.x - 1,
                    [&] { return barrier.sync(); });
}

const void* load_python(std::string_view language, int threads, bool checked) {
  int device = 0;
  cudaDeviceProp gpu;
  check(cudaGetDevice(&device));
  check(cudaGetDeviceProperties(&gpu, device));
  for (const Cubin& cubin : python_cubins) {
    if (cubin.language == language && cubin.checked == checked &&
        cubin.architecture == 10 * gpu.major + gpu.minor &&
        (cubin.threads == 0 || cubin.threads == threads)) {
      return load_kernel(cubin.image);
    }
  }
  fail("add this GPU's architecture to CMAKE_CUDA_ARCHITECTURES: Triton compiles for one exactly");
}

class Bench {
 public:
  Bench(const Job& job, Report& report)
      : job_(job), report_(report), comm_(job.nccl), words_(comm_.allocate<std::uint32_t>(3)) {}

  const Comm& comm() const { return comm_; }

  /// `kernel(checked)` gives each form of a kernel whose first parameter is `comm`.
  template <class Argument, class Kernel>
  void measure(const std::string& language, int threads, Argument comm, Kernel kernel) {
    std::uint32_t rounds = 5000;
    std::uint32_t* outgoing = words_.device().peer((comm_.lsa_rank() + 1) % comm_.lsa_size());
    std::uint32_t* incoming = words_.device().local();
    std::uint32_t* faults = words_.data() + 2;
    void* scratch = nullptr;  // Triton appends two such parameters, which these kernels leave alone
    std::array<void*, 7> arguments{&comm,   &outgoing, &incoming, &faults,
                                   &rounds, &scratch,  &scratch};
    const auto time = [&](const void* form) {
      return job_.time([&] {
        constexpr int shared_bytes = 128;  // Triton broadcasts through it
        check(cudaLaunchKernel(form, 1, threads, arguments.data(), shared_bytes, job_.stream));
      });
    };

    time(kernel(true));
    const void* timed = kernel(false);
    comm_.clear_statistics();
    comm_.enable_statistics();
    time(timed);
    comm_.enable_statistics(false);
    if (const auto counted = comm_.statistics(); counted.size() != 1 || counted[0].rounds != rounds)
      fail("the kernel from " + language + " does not play its rounds");
    const std::string row = std::to_string(threads) + " threads";
    report_.add({"languages", row, language, "us", 1.0 * threads},
                job_.repeat([&] { return time(timed) / rounds; }));
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, timed));
    report_.add({"stack", row, language, "bytes", 1.0 * threads},
                {static_cast<double>(attributes.localSizeBytes)});

    std::uint32_t faulted = 0;
    check(cudaMemcpy(&faulted, faults, sizeof faulted, cudaMemcpyDefault));
    if (faulted != 0) fail("wrong data or a failed barrier from " + language + ", " + row);
  }

 private:
  const Job& job_;
  Report& report_;
  Comm comm_;
  Buffer<std::uint32_t> words_;
};

void measure_languages(const Job& job, Report& report) {
  Bench bench(job, report);
  const std::uint64_t handle = bench.comm().device_handle();
  for (const int threads : {32, 128, 512}) {
    bench.measure("Templates", threads, bench.comm().device(), [](bool checked) {
      return reinterpret_cast<const void*>(checked ? templates<true> : templates<false>);
    });
    for (const char* language : {"Triton", "Numba"}) {
      bench.measure(language, threads, handle,
                    [&](bool checked) { return load_python(language, threads, checked); });
    }
#ifdef HAVE_RUST
    bench.measure("Rust", threads, handle, [](bool checked) {
      return load_kernel(bench_rust_kernel, checked ? "checked" : "timed");
    });
#endif
#ifdef HAVE_CUTE
    bench.measure("CuTe", threads, handle,
                  [&](bool checked) { return load_python("CuTe", threads, checked); });
#endif
  }
  Job::rendezvous();
}

}  // namespace
}  // namespace muster::bench

int main(int argc, char** argv) {
  using namespace muster::bench;
  const char* description = "Times the LSA barrier from the templates and each other language.";
  return run(argc, argv, "languages", description, measure_languages);
}
