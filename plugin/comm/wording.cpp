#include "wording.hpp"

#include <array>
#include <iomanip>
#include <iterator>
#include <sstream>

#include "error.hpp"

namespace muster::host {

std::string list(const std::string& noun, const std::set<std::int64_t>& numbers) {
  std::string text = noun + (numbers.size() > 1 ? "s " : " ");
  for (auto run = numbers.begin(); run != numbers.end();) {
    auto last = run;
    while (numbers.contains(*last + 1)) ++last;
    text += join(run == numbers.begin() ? "" : ", ", *run);
    if (last != run) text += join("-", *last);
    run = std::next(last);
  }
  return text;
}

std::string culprits(int kind, int rank, const std::set<std::int64_t>& late) {
  if (kind != MUSTER_WAIT_GRID || !late.contains(rank)) return list("rank", late);
  return "CTAs of its own, which are late or never started: see resident_ctas";
}

std::string noun(int kind) {
  if (kind == MUSTER_WAIT_GRID) return "grid barrier";
  if (kind == MUSTER_WAIT_SIGNAL) return "signal";
  if (kind == MUSTER_WAIT_FLAG) return "flag";
  return kind == MUSTER_WAIT_STREAM ? "stream barrier" : "barrier";
}

std::string whereabouts(int kind, int team) {
  if (kind == MUSTER_WAIT_STREAM || kind == MUSTER_WAIT_FLAG) return "";
  if (kind == MUSTER_WAIT_SIGNAL || kind == MUSTER_WAIT_TRANSFER)
    return team < 0 ? "" : join(" (GIN context ", team, ")");
  const std::array kinds{"LsaBarrier", "GinBarrier", "Barrier"};
  const std::array teams{"the LSA team", "the rail", "all ranks"};
  std::string where = "NCCL's handle";
  if (kind == MUSTER_WAIT_GRID && team == MUSTER_HIERARCHY_LSA) {
    where = teams.front();
  } else if (team >= 0 && (kind == MUSTER_WAIT_HIERARCHICAL || kind == MUSTER_WAIT_GRID)) {
    where = team == 0 ? "all ranks" : join("declared hierarchy ", team - MUSTER_HIERARCHY_DECLARED);
  } else if (team >= 0) {
    where = team < MUSTER_TEAM_DECLARED ? teams.at(team)
                                        : join("declared team ", team - MUSTER_TEAM_DECLARED);
  }
  return join(" (", kind == MUSTER_WAIT_GRID ? "GridBarrier" : kinds.at(kind), " on ", where, ")");
}

std::string quote(std::string_view text) {
  std::ostringstream out;
  out << '"' << std::hex << std::setfill('0');
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = [&](std::size_t at) {
      return at < text.size() ? static_cast<unsigned char>(text[at]) : 0;
    };
    if (byte(i) == 0xC2 && byte(i + 1) >= 0x80 && byte(i + 1) < 0xA0) {
      out << "\\u00" << byte(++i);  // UTF-8 has control characters of its own
    } else if (byte(i) < ' ' || byte(i) == 0x7F) {
      out << "\\x" << std::setw(2) << byte(i);
    } else {
      out << (text[i] == '"' || text[i] == '\\' ? "\\" : "") << text[i];
    }
  }
  return out.str() + '"';
}

std::string of_name(std::string_view name) { return name.empty() ? "" : " of " + quote(name); }

}  // namespace muster::host
