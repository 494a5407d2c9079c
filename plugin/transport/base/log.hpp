// Log lines. They go to NCCL's logger, so NCCL_DEBUG decides what is shown.
#pragma once

#include <source_location>
#include <string>

namespace muster::transport {

enum class Severity { warning, info };

using LogSink = void (*)(Severity, const char* file, int line, const char* text);

/// Until this is called, lines are discarded.
void set_log_sink(LogSink sink);

void log(Severity severity, const std::string& text,
         std::source_location where = std::source_location::current());

}  // namespace muster::transport
