// A thread that stands in while NCCL's is away.
#pragma once

#include <functional>
#include <thread>

namespace muster::transport {

/// NCCL polls a communicator only while it has a context, but peers need answers from connect to
/// close. This thread sleeps, and calls `look_after` every millisecond or two. For as long as that
/// returns true, it calls it again at once.
std::jthread start_caretaker(std::function<bool()> look_after);

}  // namespace muster::transport
