// CPU threads as the protocols' Coop.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "seam/machine.hpp"
#include "seam/patience.hpp"

namespace muster::seam {

/// Where the threads of one coop meet. Like a hardware barrier, it orders only their accesses.
class Meeting {
 public:
  bool any(int threads, bool vote) {
    std::unique_lock lock(mutex_);
    votes_ |= vote;
    if (++present_ == threads) {
      result_ = votes_;
      votes_ = false;
      present_ = 0;
      ++number_;
      ended_.notify_all();
    } else if (const std::uint64_t mine = number_;
               !ended_.wait_for(lock, patience(), [&] { return number_ != mine; })) {
      give_up("the rest of its coop");
    }
    return result_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  std::uint64_t number_ = 0;
  int present_ = 0;
  bool votes_ = false;
  bool result_ = false;
};

class Coop {
 public:
  /// The calling thread alone.
  Coop() = default;
  Coop(Meeting& meeting, int rank, int size) : meeting_(&meeting), rank_(rank), size_(size) {}

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool valid() const { return rank_ < size_; }
  void sync() const { any(false); }

  bool any(bool vote) const {
    Cpu::end_of_step();
    return size_ == 1 ? vote : meeting_->any(size_, vote);
  }

 private:
  Meeting* meeting_ = nullptr;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace muster::seam
