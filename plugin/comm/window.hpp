// Symmetric memory.
#pragma once

#include <cstddef>
#include <memory>

#include "exchange.hpp"
#include "nccl.hpp"

namespace muster::host {

/// Owns zeroed device memory and its registration as a symmetric window.
class Window {
 public:
  /// Collective. When it returns on one rank, every rank's memory is zeroed.
  Window(const Nccl& nccl, const Exchange& exchange, std::size_t bytes);
  ~Window();
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;

  void* data() const { return memory_.get(); }
  ncclWindow_t get() const { return window_; }

 private:
  struct Free {
    void operator()(void* memory) const { ncclMemFree(memory); }
  };

  const Nccl& nccl_;
  std::unique_ptr<void, Free> memory_;
  ncclWindow_t window_ = nullptr;
};

muster_window_info_t describe_window(const Nccl& nccl, ncclWindow_t window, bool multimem);

}  // namespace muster::host
