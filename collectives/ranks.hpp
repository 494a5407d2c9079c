// libmuster's host API, with errors thrown, and the steps that the ranks take together.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "muster/muster.h"

namespace muster::collectives {

/// Takes the result of a call of muster.h.
void check(muster_result_t result);

muster_comm_info_t info_of(const muster_comm_t* comm);

using Values = std::vector<std::int64_t>;

/// Collective. Runs `step`, which is not, and returns every rank's `count` values from it. If it
/// throws on any rank, this throws on all. `action` completes "cannot ...".
std::vector<Values> on_every_rank(muster_comm_t* comm, const char* action, std::size_t count,
                                  const std::function<Values()>& step);

/// A symmetric buffer.
class OwnedBuffer {
 public:
  /// Collective.
  OwnedBuffer(muster_comm_t* comm, std::size_t bytes);

  muster_buffer_t* get() const { return buffer_.get(); }
  /// Of its start.
  const muster_buffer_position_t& position() const { return position_; }

 private:
  std::unique_ptr<muster_buffer_t, decltype(&muster_buffer_free)> buffer_{nullptr,
                                                                          muster_buffer_free};
  muster_buffer_position_t position_ = MUSTER_BUFFER_POSITION_INITIALIZER;
};

}  // namespace muster::collectives
