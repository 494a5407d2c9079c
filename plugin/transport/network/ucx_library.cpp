#include "network/ucx_library.hpp"

#include <ucs/debug/log_def.h>
#include <unistd.h>

#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "base/log.hpp"

namespace muster::transport {
namespace {

thread_local int log_scopes = 0;

ucs_log_func_rc_t forward_log(const char*, unsigned, const char*, ucs_log_level_t level,
                              const ucs_log_component_config_t*, const char* format,
                              va_list arguments) noexcept {
  if (log_scopes == 0 || level == UCS_LOG_LEVEL_FATAL) return UCS_LOG_FUNC_RC_CONTINUE;
  std::array<char, 1024> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  log(level <= UCS_LOG_LEVEL_WARN ? Severity::warning : Severity::info,
      concat("UCX: ", text.data()));
  return UCS_LOG_FUNC_RC_STOP;
}

/// While it loads, UCX takes over five signals and arranges to patch mmap, unless the environment
/// says otherwise. setenv could free the array that another thread's getenv is reading, so this
/// shows a longer copy for a moment, and never frees it.
class QuietEnvironment : Immovable {
 public:
  QuietEnvironment() {
    static auto& copy = *new std::vector<const char*>;
    if (copy.empty()) {
      for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        copy.push_back(*entry);
      }
      const auto add_default = [&](const char* name, const char* entry) {
        if (std::getenv(name) == nullptr) copy.push_back(entry);
      };
      add_default("UCX_HANDLE_ERRORS", "UCX_HANDLE_ERRORS=none");
      add_default("UCX_DEBUG_SIGNO", "UCX_DEBUG_SIGNO=0");
      add_default("UCX_MEM_EVENTS", "UCX_MEM_EVENTS=n");
      copy.push_back(nullptr);
    }
    environ = shown_ = const_cast<char**>(copy.data());
  }

  ~QuietEnvironment() {
    if (environ == shown_) environ = original_;  // else somebody has called setenv meanwhile
  }

 private:
  char** original_ = environ;
  char** shown_;
};

UcxLibrary load() {
  const QuietEnvironment quiet;
  const UcxLibrary ucx{{"libucp.so.0", "install UCX 1.13 or later (libucx0 on Debian and Ubuntu)"}};
  const auto push_handler =
      reinterpret_cast<decltype(&ucs_log_push_handler)>(ucx.library.find("ucs_log_push_handler"));
  push_handler(forward_log);
  return ucx;
}

}  // namespace

UcxLibrary::LogScope::LogScope() { ++log_scopes; }
UcxLibrary::LogScope::~LogScope() { --log_scopes; }

const UcxLibrary& UcxLibrary::get() {
  static const UcxLibrary ucx = load();
  return ucx;
}

bool UcxLibrary::is_at_least(unsigned major, unsigned minor) const {
  std::array<unsigned, 3> version{};
  ucp_get_version(&version[0], &version[1], &version[2]);
  return version >= std::array{major, minor, 0U};
}

void UcxLibrary::check(ucs_status_t status, const char* action) const {
  if (status != UCS_OK) {
    throw Error(Fault::system, "UCX cannot ", action, ": ", ucs_status_string(status),
                "; NCCL_DEBUG=INFO with UCX_LOG_LEVEL=debug says more");
  }
}

}  // namespace muster::transport
