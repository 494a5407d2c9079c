// CPU threads as the protocols' Coop.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "muster/detail/crew.hpp"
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

/// What the threads of one coop share.
struct Block {
  Meeting all;
  Meeting crew;
  /// Of the threads that have not exited, how many there are, and how many are in the crew.
  int threads = 1;
  int crew_threads = 1;
};

/// The first threads of a coop. Its votes are within a step, so they end no fence.
struct Crew {
  /// Narrower than a warp, so that few threads make a coop with more than its crew.
  static constexpr int width = 4;
  Block* block;
  int position;

  int rank() const { return position; }
  int count() const { return block != nullptr ? block->crew_threads : 1; }
  bool any(bool vote) const { return count() == 1 ? vote : block->crew.any(count(), vote); }
  void sync() const { any(false); }
  std::uint32_t lanes(int threads) const { return (1U << threads) - 1; }
  std::uint32_t present() const {
    sync();
    return lanes(count());
  }
  std::uint32_t assemble() const { return present(); }
};

class Coop {
 public:
  /// The calling thread alone.
  Coop() = default;
  Coop(Block& block, int rank, int size) : block_(&block), rank_(rank), size_(size) {}

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool valid() const { return rank_ < size_; }
  void sync() const { any(false); }

  bool any(bool vote) const {
    Cpu::end_of_step();
    return present() == 1 ? vote : block_->all.any(present(), vote);
  }

  int present() const { return block_ != nullptr ? block_->threads : 1; }
  Crew crew() const { return {block_, rank_}; }

 private:
  Block* block_ = nullptr;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace muster::seam

template <>
struct muster::detail::CoopTraits<muster::seam::Coop> {
  static seam::Crew crew(const seam::Coop& coop) { return coop.crew(); }
  static int count(const seam::Coop& coop) {
    coop.sync();
    return coop.present();
  }
};
