#include "nccl.hpp"

#include <chrono>
#include <string_view>
#include <thread>

#include "backend.hpp"
#include "error.hpp"
#include "transport.hpp"

namespace muster::host {
namespace {

constexpr std::chrono::microseconds poll_period(50);
// A reset is a few short exchanges, and sleeping would take most of its time.
constexpr std::chrono::milliseconds eager_time(2);

/// NCCL's last warning, unless that is the one that require_no_group draws.
std::string_view last_warning() {
  const std::string_view text = ncclGetLastError(nullptr);
  return text.starts_with("ncclSimInfo_t") ? "" : text;
}

}  // namespace

void require_nccl_version(int version, const char* built_thing) {
  int loaded = 0;
  ncclGetVersion(&loaded);
  if (version < oldest_nccl) {
    throw Failure(MUSTER_ERROR_VERSION, built_thing, " was built against NCCL ", dotted(version),
                  ", and Muster needs ", dotted(oldest_nccl), " or later: rebuild it");
  }
  if (loaded < version) {
    throw Failure(MUSTER_ERROR_VERSION, built_thing, " was built against NCCL ", dotted(version),
                  ", but this process has loaded NCCL ", dotted(loaded), ": run it with NCCL ",
                  dotted(version), " or later",
                  loaded < oldest_nccl ? "" : ", or rebuild it against the older one");
  }
}

void require_no_group(const char* action) {
  // NCCL does not tell its depth, but only the outermost end of a group looks at its argument.
  ncclSimInfo_t invalid = NCCL_SIM_INFO_INITIALIZER;
  invalid.magic = 0;
  ncclGroupStart();
  require(ncclGroupSimulateEnd(&invalid) != ncclSuccess, "cannot ", action,
          " between ncclGroupStart and ncclGroupEnd. For one thread to serve several ranks, call "
          "attach_all or allocate_all outside the group");
}

Nccl::Nccl(ncclComm_t comm) : comm_(comm) {
  require(comm != nullptr, "the NCCL communicator is null");
  check(ncclCommQueryProperties(comm, &properties_), "query the NCCL communicator");
  if (properties_.deviceApiSupport) return;
  if (properties_.nLsaTeams > 1 && properties_.railedGinType == NCCL_GIN_TYPE_NONE) {
    throw Failure(MUSTER_ERROR_UNSUPPORTED,
                  "NCCL has turned its device API off, because the ranks form ",
                  properties_.nLsaTeams, " LSA teams and it has no GIN between them. ",
                  transport_advice(properties_.cudaDev));
  }
  throw Failure(MUSTER_ERROR_UNSUPPORTED,
                "NCCL has turned its device API off for this communicator. It needs peer access "
                "between the GPUs of a host, and NCCL_CUMEM_ENABLE and NCCL_WIN_ENABLE left on; "
                "NCCL_DEBUG=INFO says which is missing");
}

void Nccl::decline_to(State state) {
  for (State seen = state_; seen < state && !state_.compare_exchange_weak(seen, state);) {
  }
}

Position Nccl::position(int gin) const {
  const bool full = properties_.ginType != NCCL_GIN_TYPE_NONE;
  const bool rail = properties_.railedGinType != NCCL_GIN_TYPE_NONE;
  if (gin == MUSTER_GIN_AUTOMATIC) {
    gin = properties_.nLsaTeams == 1 ? MUSTER_GIN_NONE : full ? MUSTER_GIN_FULL : MUSTER_GIN_RAIL;
  }
  if (gin != MUSTER_GIN_NONE && !rail) {
    throw Failure(MUSTER_ERROR_UNSUPPORTED, "GIN was asked for, but NCCL has none. ",
                  transport_advice(properties_.cudaDev));
  }
  if (gin == MUSTER_GIN_FULL && !full) {
    throw Failure(MUSTER_ERROR_UNSUPPORTED,
                  "full GIN connections were asked for, but this network joins only rails: ask for "
                  "rail connections");
  }
  return {properties_.rank, properties_.nRanks, ncclTeamLsa(comm_).nRanks,
          static_cast<muster_gin_connections_t>(gin)};
}

void Nccl::check(ncclResult_t result, const std::string& action) const {
  if (result != ncclSuccess) {
    throw Failure(MUSTER_ERROR_NCCL, "cannot ", action, ": ", ncclGetErrorString(result), ". ",
                  last_warning());
  }
}

void Nccl::finish(ncclResult_t result, const std::string& action,
                  const std::function<bool()>& done) {
  const auto eager_until = std::chrono::steady_clock::now() + eager_time;
  // Some calls on a non-blocking communicator report success while they are still in progress.
  while (result == ncclSuccess || result == ncclInProgress) {
    if (const ncclResult_t query = ncclCommGetAsyncError(comm_, &result); query != ncclSuccess)
      result = query;
    if (result == ncclSuccess && done()) break;
    if (std::chrono::steady_clock::now() < eager_until) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(poll_period);
    }
  }
  if (result != ncclSuccess) decline_to(State::out_of_step);
  if (interrupted_) throw Failure(MUSTER_ERROR_ABORTED, "cannot ", action, ": it was aborted");
  check(result, action);
}

void Nccl::interrupt() {
  interrupted_ = true;
  decline_to(State::out_of_step);
  // This raises NCCL's abort flag until its kernels have ended, and then refuses the empty list.
  // ncclCommAbort would free the caller's communicator, and ncclCommRevoke waits for live peers.
  int nobody = 0;
  ncclComm_t none = nullptr;
  ncclCommShrink(comm_, &nobody, 0, &none, nullptr, NCCL_SHRINK_ABORT);
}

NcclDeviceComm::NcclDeviceComm(Nccl& nccl, int version, const muster_config_t& config,
                               muster_gin_connections_t gin, int signals, bool multimem)
    : nccl_(nccl) {
  ncclDevCommRequirements requirements = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
  requirements.version = version;
  requirements.lsaMultimem = multimem;
  requirements.ginContextCount = config.gin_contexts;
  requirements.ginStrongSignalsRequired = config.gin_strong_signals != 0;
  // A backend without strong signals has none in windows either.
  requirements.ginVaSignalsRequired = requirements.ginStrongSignalsRequired;
  if (gin != MUSTER_GIN_NONE) {
    requirements.ginSignalCount = signals;
    requirements.ginConnectionType =
        gin == MUSTER_GIN_FULL ? NCCL_GIN_CONNECTION_FULL : NCCL_GIN_CONNECTION_RAIL;
  }
  try {
    nccl.finish(ncclDevCommCreate(nccl.comm(), &requirements, get()),
                "create NCCL's device communicator");
  } catch (const Failure& failure) {
    if (gin == MUSTER_GIN_NONE || failure.result != MUSTER_ERROR_NCCL) throw;
    // A plugin may lack what its type of backend usually has.
    const bool weak =
        std::string_view(failure.what()).find("signals are required") != std::string_view::npos;
    const Backend& backend =
        Backend::known_to("libmuster", NCCL_VERSION_CODE, nccl.properties().railedGinType);
    throw Failure(failure.result, failure.what(),
                  weak ? " Turn gin_strong_signals off" : backend.shortage);
  }
}

NcclDeviceComm::~NcclDeviceComm() {
  if (nccl_.may_be_called()) ncclDevCommDestroy(nccl_.comm(), get());
}

}  // namespace muster::host
