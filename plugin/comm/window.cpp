#include "window.hpp"

#include <algorithm>
#include <cstdint>

namespace muster::host {

Window::Window(const Nccl& nccl, const Exchange& exchange, std::size_t bytes) : nccl_(nccl) {
  constexpr std::size_t page = NCCL_WIN_REQUIRED_ALIGNMENT;
  const char* action = "allocate a symmetric buffer";
  // The size first: freeing after a mismatch would wait for the kernels of ranks on this GPU.
  exchange.agree(action, [&] {
    require(bytes < std::size_t{1} << 48, "a buffer of ", bytes, " bytes is larger than any GPU");
    return std::vector<Term>{{"its size in bytes", static_cast<std::int64_t>(bytes)}};
  });
  const std::size_t padded = std::max(page, (bytes + page - 1) / page * page);
  exchange.agree(action, [&] {
    void* memory = nullptr;
    nccl.check(ncclMemAlloc(&memory, padded), join("allocate ", bytes, " bytes of device memory"));
    memory_.reset(memory);
    check(cudaMemsetAsync(memory, 0, padded, exchange.stream()), "zero a symmetric buffer");
    return std::vector<Term>{};
  });
  nccl.finish(
      ncclCommWindowRegister(nccl.comm(), data(), padded, &window_, NCCL_WIN_COLL_SYMMETRIC),
      "register a symmetric window");
}

Window::~Window() { nccl_.await(ncclCommWindowDeregister(nccl_.comm(), window_)); }

muster_window_info_t describe_window(const Nccl& nccl, ncclWindow_t window, bool multimem) {
  const char* remedy = ": pass a buffer's, or one registered on the same NCCL communicator";
  require(window != nullptr, "the window is null", remedy);
  // The calls below take any communicator's window, and would give addresses in its LSA team.
  void* memory = nullptr;
  require(ncclWinGetUserPtr(nccl.comm(), window, &memory) == ncclSuccess,
          "the window is not one of this communicator's", remedy);
  const ncclTeam lsa = ncclTeamLsa(nccl.comm());
  const std::string action = "find a window's addresses";
  muster_window_info_t info{.window = window, .lsa_rank = lsa.rank};
  nccl.check(ncclGetLsaDevicePointer(window, 0, 0, &info.first_peer), action);
  if (lsa.nRanks > 1) {
    void* second = nullptr;
    nccl.check(ncclGetLsaDevicePointer(window, 0, 1, &second), action);
    info.peer_stride = static_cast<char*>(second) - static_cast<char*>(info.first_peer);
  }
  if (multimem) nccl.check(ncclGetLsaMultimemDevicePointer(window, 0, &info.multicast), action);
  return info;
}

}  // namespace muster::host
