#include "memory/host_memory.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

namespace muster::transport {

bool HostMemory::can_reach(const std::byte* address) {
  // The kernel answers EFAULT where a load would crash.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw Error(Fault::system, "cannot open a pipe: ", errno_text(), "; check 'ulimit -n'");
  }
  const bool is_readable = ::write(ends[1], address, 1) == 1;
  for (const int end : ends) close(end);
  return is_readable;
}

}  // namespace muster::transport
