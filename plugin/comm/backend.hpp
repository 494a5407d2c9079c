// What each of NCCL's GIN backends can serve.
#pragma once

#include <string_view>

namespace muster::host {

struct Backend {
  /// `type` is an ncclGinType_t. Throws unless Muster knows it, and `built_thing`, which was built
  /// against that NCCL `version`, has its device code.
  static const Backend& known_to(const char* built_thing, int version, int type);

  /// Throws if `wanted` and the backend has none.
  void require_strong_signals(bool wanted) const;

  /// One without strong signals does: its flush lands the puts, and Muster's kernels use that.
  bool serves_put_fence(bool strong_signals_wanted) const {
    return strong_signals_wanted || !strong_signals;
  }

  /// How many signals a context can have, in kernels built against that NCCL.
  int most_signals(int version) const;

  int type;
  std::string_view name;
  int first_nccl;  ///< whose headers have it
  bool strong_signals;
  std::string_view shortage;  ///< ends the message when NCCL cannot make its contexts
};

/// For an attach that stalls or fails in NCCL: a remark on rails, if they may be the cause.
/// `crosses_rails` is whether NCCL believes that every rank can reach every other.
const char* rail_advice(int ranks, int lsa_teams, bool crosses_rails);

}  // namespace muster::host
