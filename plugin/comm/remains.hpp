// What outlasts a communicator for a while, so that a checked kernel can refuse its handle.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "cuda.hpp"
#include "ledger.hpp"

namespace muster::host {

using StatusWords = std::array<muster_status_t, MUSTER_ISOLATED_STATUS_WORDS>;

/// A monitor's pages, and the device memory behind device handles. Allocating and destroying may
/// wait for the device, and need a SetUpScope.
class Remains {
 public:
  Remains(int device, bool prints) : ledger(prints), device_(device) {}
  ~Remains();
  Remains(const Remains&) = delete;
  Remains& operator=(const Remains&) = delete;

  detail::MonitorPage* new_page();
  void* new_image(std::size_t bytes);
  StatusWords* new_status_words();

  /// Has the failures that are still unprinted then printed. Precondition: the ledger has a page.
  void print_at_exit();

  /// False once cudaDeviceReset has taken the memory away.
  bool is_mapped() const;

  /// Marks the pages closed, and keeps it all until 64 more of its device have been closed.
  static void close(std::unique_ptr<Remains> remains);

  Ledger ledger;

 private:
  static void print_all();

  int device_;
  const void* first_page_ = nullptr;
  unsigned long long allocation_ = 0;  ///< CUDA's number for it
  std::vector<Pinned<detail::MonitorPage>> pages_;
  std::vector<DeviceMemory> images_;
  std::vector<Pinned<StatusWords>> status_words_;
};

}  // namespace muster::host
