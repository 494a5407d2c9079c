// A condition of the caller's as a Roll, and as that roll's only flag.
#pragma once

#include <cstdint>

#include "muster/detail/spin.hpp"

namespace muster::detail {

template <class Condition>
struct FlagRoll {
  Condition& condition;
  bool acquire;
  std::uint32_t epoch;
  int sender;
  std::uint32_t index;
  MonitorPage* page;

  MUSTER_DEVICE bool raised() const { return condition(); }
  MUSTER_DEVICE int count() const { return 1; }
  MUSTER_DEVICE FlagRoll flag(int /*item*/) const { return *this; }
  MUSTER_DEVICE int rank(int /*item*/) const { return sender; }
  MUSTER_DEVICE bool suspect(int /*item*/) const { return true; }
  MUSTER_DEVICE MonitorPage* monitor() const { return page; }
  MUSTER_DEVICE Label label() const { return {WaitKind::flag, 0, index}; }
};

}  // namespace muster::detail
