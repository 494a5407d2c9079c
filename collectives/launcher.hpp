// An all-reduce object: what it owns, and how a call becomes launches.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>

#include "call.hpp"
#include "ranks.hpp"
#include "setup.hpp"

/// Any thread may use it.
struct muster_all_reduce {
 public:
  using Call = muster::collectives::Call;
  using Crossings = muster::collectives::Crossings;

  /// Collective.
  muster_all_reduce(muster_comm_t* comm, const muster_all_reduce_options_t* options);

  /// Precondition, here and in enqueue: its device is current.
  Call check_call(const muster_all_reduce_call_t& given) const;
  /// Throws if the call's own choice cannot serve it.
  muster_algorithm_t query(const Call& call) const;
  void enqueue(const Call& call, cudaStream_t stream);

  muster::Status status() const;
  /// Throws MUSTER_ERROR_PEER if a call has failed.
  void require_intact() const;

  Crossings crossings() const;
  void set_crossings(const Crossings& crossings);

  muster_comm_t* comm() const { return comm_; }
  int device() const { return setup_.device; }
  const muster::collectives::Planner& planner() const { return planner_; }

 private:
  bool fuses(const muster::collectives::Call& call, muster_algorithm_t algorithm) const;
  /// Without what tells one launch from the next.
  muster::collectives::Launch part_of(const muster::collectives::Call& call,
                                      const muster::collectives::Shape& shape, std::size_t skipped,
                                      bool with_norm) const;
  void start(const void* kernel, muster::collectives::Launch launch, std::uint32_t ctas,
             std::uint32_t threads, cudaStream_t stream);

  using Barriers = std::unique_ptr<muster_barriers_t, decltype(&muster_barriers_release)>;

  Barriers reserve_barriers() const;
  /// The part that all launches share.
  muster::collectives::Launch common_part() const;
  void locate(muster::collectives::Operand& operand) const;
  /// Precondition: the lock.
  muster_algorithm_t choose(const Call& call) const;
  muster::collectives::Shape next_launch(const Call& call, muster_algorithm_t algorithm,
                                         std::size_t skipped) const;

  muster_comm_t* comm_;
  muster::collectives::Setup setup_;
  muster::collectives::Planner planner_;
  Barriers barriers_;
  muster::collectives::OwnedBuffer scratch_;
  muster::DeviceComm device_comm_{};
  muster::collectives::Launch common_;

  mutable std::mutex
      mutex_;  ///< keeps a call's launches together, and in the order of their numbers
  Crossings crossings_;
  std::uint64_t resets_ = 0;
  std::uint64_t sequence_ = 0;  ///< the launches since the last reset
};

namespace muster::collectives {

/// Makes the operand lie at a position of a symmetric buffer.
void place(Operand& operand, const muster_buffer_position_t& position);

}  // namespace muster::collectives
