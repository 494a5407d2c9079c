// How stall lines and failure reports speak of barriers and ranks.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

namespace muster::host {

/// "rank 2", or "ranks 0-3, 6".
std::string list(const std::string& noun, const std::set<std::int64_t>& numbers);

/// Whom `rank` waits for, in a wait of this muster_wait_kind_t.
std::string culprits(int kind, int rank, const std::set<std::int64_t>& late);

/// What the index of a muster_wait_kind_t counts, such as "barrier".
std::string noun(int kind);

/// Such as " (LsaBarrier on the LSA team)", or nothing.
std::string whereabouts(int kind, int team);

/// A caller's text in quotes, with escapes for what could break the line or steer a terminal.
std::string quote(std::string_view text);

/// ` of "attention"`, or nothing for no name.
std::string of_name(std::string_view name);

}  // namespace muster::host
