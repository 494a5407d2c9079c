// The one exception that the transport throws. None of it crosses the plugin's C boundary.
#pragma once

#include <cerrno>
#include <sstream>
#include <stdexcept>
#include <string>
#include <system_error>

namespace muster::transport {

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

/// Who is to blame.
enum class Fault { caller, system, peer };

class Error : public std::runtime_error {
 public:
  template <class... Parts>
  explicit Error(Fault fault, const Parts&... parts)
      : std::runtime_error(concat(parts...)), fault_(fault) {}

  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

inline std::string errno_text(int number = errno) {
  return std::generic_category().message(number);
}

}  // namespace muster::transport
