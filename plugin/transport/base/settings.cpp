#include "base/settings.hpp"

#include <sys/socket.h>

#include <charconv>
#include <initializer_list>
#include <optional>

#include "base/text.hpp"

namespace muster::transport {
namespace {

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

std::optional<bool> parse_switch(const std::string& text) {
  if (is_one_of(text, {"1", "on", "y", "yes", "true"})) return true;
  if (is_one_of(text, {"0", "off", "n", "no", "false"})) return false;
  return std::nullopt;
}

std::optional<double> seconds_in(std::string_view unit) {
  if (unit == "ms") return 1e-3;
  if (is_one_of(unit, {"", "s", "sec", "second", "seconds"})) return 1;
  if (is_one_of(unit, {"m", "min", "minute", "minutes"})) return 60;
  if (is_one_of(unit, {"h", "hour", "hours"})) return 3600;
  return std::nullopt;
}

std::optional<Duration> parse_timeout(const std::string& text) {
  if (is_one_of(text, {"never", "none", "off"})) return never;
  double count = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  const auto unit = seconds_in(trimmed(rest));
  if (error != std::errc() || !unit || !(count >= 0)) return std::nullopt;
  const std::chrono::duration<double> timeout(count * *unit);
  return count == 0 || timeout >= never ? never : std::chrono::ceil<Duration>(timeout);
}

std::optional<int> parse_family(const std::string& text) {
  if (text == "af_inet") return AF_INET;
  if (text == "af_inet6") return AF_INET6;
  return AF_UNSPEC;  // as NCCL does
}

template <class T>
void read(T& setting, const char* name, std::optional<T> (*parse)(const std::string&),
          const char* expected) {
  const std::string text = environment(name);
  if (text.empty()) return;
  const std::optional<T> value = parse(lower_case(text));
  if (!value) throw Error(Fault::caller, name, " is '", text, "'; set it to ", expected);
  setting = *value;
}

}  // namespace

Settings Settings::from_environment() {
  constexpr const char* a_time = "a time such as '90', '500 ms' or '2 min', or to 'never'";
  Settings settings;
  read(settings.setup_timeout, "MUSTER_TRANSPORT_SETUP_TIMEOUT", parse_timeout, a_time);
  read(settings.stall_timeout, "MUSTER_TRANSPORT_STALL_TIMEOUT", parse_timeout, a_time);
  read(settings.shared_memory, "MUSTER_TRANSPORT_SHARED_MEMORY", parse_switch, "'on' or 'off'");
  read(settings.host_signals, "MUSTER_TRANSPORT_HOST_SIGNALS", parse_switch, "'on' or 'off'");
  read(settings.address_family, "NCCL_SOCKET_FAMILY", parse_family, "AF_INET or AF_INET6");
  settings.interfaces = environment("NCCL_SOCKET_IFNAME");
  return settings;
}

}  // namespace muster::transport
