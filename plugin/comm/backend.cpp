#include "backend.hpp"

#include <algorithm>
#include <array>

#include "error.hpp"
#include "versions.hpp"

namespace muster::host {
namespace {

// The oldest headers lack some of these names.
enum : int { proxy = 2, gdaki = 3, gpi = 4, efa_gda = 5 };

constexpr std::array<Backend, 4> backends{{
    {proxy, "proxy", oldest_nccl, true},
    {gdaki, "GDAKI", oldest_nccl, true},
    {gpi, "GPI", oldest_nccl, true},
    {efa_gda, "EFA GDA", NCCL_VERSION(2, 31, 0), false,
     " An EFA device has 512 signals, for all GIN contexts of all communicators: ask for fewer "
     "barriers or contexts, or set NCCL_GIN_TYPE=2 for NCCL's proxy"},
}};

constexpr const char* use_the_proxy =
    "set NCCL_GIN_TYPE=2 before the first NCCL communicator is made, for NCCL's proxy";

}  // namespace

const Backend& Backend::known_to(const char* built_thing, int version, int type) {
  const auto* backend = std::ranges::find(backends, type, &Backend::type);
  if (backend == backends.end()) {
    throw Failure(MUSTER_ERROR_UNSUPPORTED, "NCCL has chosen GIN backend ", type,
                  ", which this Muster does not know: upgrade Muster, or ", use_the_proxy);
  }
  if (version < backend->first_nccl) {
    throw Failure(MUSTER_ERROR_UNSUPPORTED, "NCCL has chosen its ", backend->name,
                  " backend for GIN, but ", built_thing, " was built against NCCL ",
                  dotted(version), ", which has no device code for it: rebuild it against ",
                  dotted(backend->first_nccl), " or later, or ", use_the_proxy);
  }
  return *backend;
}

void Backend::require_strong_signals(bool wanted) const {
  if (!wanted || strong_signals) return;
  throw Failure(MUSTER_ERROR_UNSUPPORTED, "NCCL's ", name,
                " backend for GIN has no strong signals. Turn gin_strong_signals off: Muster's Put "
                "fence and signals then flush first, but your kernels must not use NCCL's strong "
                "signals. Or ",
                use_the_proxy);
}

int Backend::most_signals(int version) const {
  if (type == efa_gda) return 512;
  // A larger number would be cut short, and raise another signal.
  if (type == gpi && version < NCCL_VERSION(2, 32, 7)) return 1 << 16;
  return 1 << 24;  // the proxy's, and more than a plan ever has
}

const char* rail_advice(int ranks, int lsa_teams, bool crosses_rails) {
  if (!crosses_rails || lsa_teams == 1 || lsa_teams == ranks) return "";
  // Whichever connections are asked for, NCCL first joins all ranks in one ring.
  return " (if the network's rails are isolated from each other, set NCCL_CROSS_NIC=0 before the "
         "first NCCL communicator is made)";
}

}  // namespace muster::host
