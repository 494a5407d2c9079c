#include "ranks.hpp"

#include <exception>

#include "error.hpp"

namespace muster::collectives {

void check(muster_result_t result) {
  if (result != MUSTER_SUCCESS) throw error(result, muster_last_error());
}

muster_comm_info_t info_of(const muster_comm_t* comm) {
  muster_comm_info_t info = MUSTER_COMM_INFO_INITIALIZER;
  check(muster_comm_info(comm, &info));
  return info;
}

std::vector<Values> on_every_rank(muster_comm_t* comm, const char* action, std::size_t count,
                                  const std::function<Values()>& step) {
  const int ranks = info_of(comm).size;
  Values own;
  std::exception_ptr failure;
  try {
    own = step();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  own.resize(count);
  own.push_back(failure ? 1 : 0);

  Values all(own.size() * ranks);
  check(muster_comm_gather(comm, own.data(), own.size(), all.data()));
  if (failure) std::rethrow_exception(failure);
  std::vector<Values> by_rank;
  for (int rank = 0; rank < ranks; ++rank) {
    const std::int64_t* theirs = &all[rank * own.size()];
    if (theirs[count] != 0) {
      throw error(MUSTER_ERROR_PEER, "cannot ", action, ": it failed on rank ", rank,
                  ", whose error gives the cause");
    }
    by_rank.emplace_back(theirs, theirs + count);
  }
  return by_rank;
}

OwnedBuffer::OwnedBuffer(muster_comm_t* comm, std::size_t bytes) {
  muster_buffer_t* buffer = nullptr;
  void* data = nullptr;
  ncclWindow_t window = nullptr;
  check(muster_buffer_allocate(comm, bytes, &buffer, &data, &window));
  buffer_.reset(buffer);
  check(muster_buffer_find(comm, data, &position_));
}

}  // namespace muster::collectives
