#include "base/log.hpp"

#include <atomic>

namespace muster::transport {
namespace {

std::atomic<LogSink> current_sink = nullptr;

}  // namespace

void set_log_sink(LogSink sink) { current_sink = sink; }

void log(Severity severity, const std::string& text, std::source_location where) {
  if (const LogSink sink = current_sink) {
    sink(severity, where.file_name(), static_cast<int>(where.line()), text.c_str());
  }
}

}  // namespace muster::transport
