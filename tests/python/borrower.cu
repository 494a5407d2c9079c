// An extension for test_borrow.py. Its own functions stand in for those that need a GPU.
#include <cstdint>
#include <muster/borrow.hpp>
#include <string>
#include <vector>

namespace {

std::vector<muster::Comm> comms;
std::vector<muster::Barriers> all_barriers;
const void* last_detached = nullptr;
std::string answer;

}  // namespace

extern "C" {

muster_result_t muster_comm_info(const muster_comm_t* /*comm*/, muster_comm_info_t* /*info*/) {
  return MUSTER_SUCCESS;
}
muster_result_t muster_comm_device(const muster_comm_t* /*comm*/, void* /*device_comm*/,
                                   size_t /*size*/) {
  return MUSTER_SUCCESS;
}
muster_result_t muster_barriers_device(const muster_barriers_t* /*barriers*/, void* /*device_comm*/,
                                       size_t /*size*/) {
  return MUSTER_SUCCESS;
}
muster_result_t muster_monitor_flag(muster_monitor_t* /*monitor*/, uint32_t** /*abort_flag*/) {
  return MUSTER_SUCCESS;
}
muster_result_t muster_comm_detach(muster_comm_t* comm) {
  last_detached = comm;
  return MUSTER_SUCCESS;
}

/// Describes what it has borrowed, or the error.
const char* borrow(std::uint64_t loan, bool barriers) {
  try {
    if (barriers) {
      const muster::Barriers& got = all_barriers.emplace_back(muster::borrow_barriers(loan));
      answer = got.name() + " " + std::to_string(got.device_handle());
    } else {
      const muster::Comm& got = comms.emplace_back(muster::borrow_comm(loan));
      answer = std::to_string(reinterpret_cast<std::uintptr_t>(got.get()));
    }
  } catch (const muster::Error& error) {
    answer = error.what();
  }
  return answer.c_str();
}

/// Lets go of everything. Returns what that has detached, or null.
const void* give_back() {
  last_detached = nullptr;
  comms.clear();
  all_barriers.clear();
  return last_detached;
}

}  // extern "C"
