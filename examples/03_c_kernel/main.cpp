// Loads and launches the kernel of all_reduce.c.
//
//   scripts/launch build/bin/example_c_kernel
#include <muster/muster.hpp>

#include "support/checked_sum.hpp"

// Made by muster_add_kernel in CMakeLists.txt.
extern "C" const unsigned long long c_all_reduce[];

int main() {
  return example::run("one-shot all-reduce in C, linked with the bitcode", [](ncclComm_t nccl) {
    cudaLibrary_t library = nullptr;
    cudaKernel_t kernel = nullptr;
    example::check(
        cudaLibraryLoadData(&library, c_all_reduce, nullptr, nullptr, 0, nullptr, nullptr, 0));
    example::check(cudaLibraryGetKernel(&kernel, library, "all_reduce"));

    const muster::Comm comm(nccl, {.barriers = 8});
    return example::check_sums(comm, [&](const auto& input, const auto& output) {
      std::uint64_t handle = comm.device_handle();
      ncclWindow_t window = input.window();
      float* sums = output.data();
      int count = static_cast<int>(input.size());
      void* arguments[] = {&handle, &window, &sums, &count};
      example::check(cudaLaunchKernel(kernel, 8, 512, arguments, 0, nullptr));
    });
  });
}
