#include "report.hpp"

#include "error.hpp"
#include "wording.hpp"

namespace muster::host {
namespace {

using detail::Label;
using detail::Refusal;

static_assert(static_cast<int>(Refusal::skipped) == MUSTER_REFUSAL_SKIPPED &&
              static_cast<int>(Refusal::helper) == MUSTER_REFUSAL_HELPER);

constexpr const char* reset_all = "call reset() on every rank";

/// A failure, taken apart.
struct Facts {
  const muster_status_report_t& report;
  std::uint32_t first;
  std::uint32_t second;
  const Subject& subject;
};

const char* further_needs_of_gin(const Facts& facts) {
  if (facts.report.kind == MUSTER_WAIT_LSA) return "";
  if (facts.report.team < 0) {
    return ". On NCCL's handles, the kernel's NCCL headers must know the GIN backend, and on EFA "
           "from NCCL 2.32.6 on a handle has too few signals: attach a Comm";
  }
  return facts.subject.gin_compact
             ? ". With 'gin_compact', build the kernel against a Muster that has that setting"
             : "";
}

std::string unusable_barrier(const Facts& facts) {
  const auto& [report, first, second, subject] = facts;
  if (report.team < 0 && subject.barriers == 0) {
    return "NCCL's handle lacks this index, or its team or GIN context is unusable. Check the "
           "counts and teams that the ncclDevComm was made with" +
           std::string(further_needs_of_gin(facts));
  }
  if (report.kind == MUSTER_WAIT_GRID && subject.isolated)
    return "isolated barriers have no grid barriers. Use the communicator's, or a reservation's";
  if (report.kind == MUSTER_WAIT_GRID && report.index >= subject.grid_barriers) {
    return join("index ", report.index, " is beyond the limit of ", subject.grid_barriers,
                " grid barriers. Raise the setting 'grid_barriers'");
  }
  if (report.kind != MUSTER_WAIT_GRID && report.team >= 0 && subject.barriers > 0 &&
      report.index >= subject.barriers) {
    const bool saturated = report.index == Label::max_index;
    return join("index ", report.index, saturated ? " or more" : "", " is beyond the limit of ",
                subject.barriers, " barriers. ",
                subject.name.empty() ? "Raise the setting 'barriers'" : "Reserve more",
                ", or launch fewer CTAs");
  }
  const bool has_one_index = report.team >= 0 && report.team < MUSTER_TEAM_DECLARED &&
                             !(subject.isolated && report.team == MUSTER_TEAM_RAIL);
  if (subject.gin_compact && report.kind == MUSTER_WAIT_GIN && has_one_index && report.index > 0) {
    return "with the setting 'gin_compact', a built-in team has only index 0 of GinBarrier. Use a "
           "Barrier, or declare the team";
  }
  const char* needs = report.kind == MUSTER_WAIT_LSA
                          ? "lie within one LSA team (across them, use a Barrier)"
                          : "be connected by GIN where it needs the network (see the setting "
                            "'gin'), with a context "
                            "below 'gin_contexts'";
  return join(report.team < 0 ? "its handle lacks this index, or " : "",
              "its team or context is unusable. The team must have been declared, hold this rank, "
              "and ",
              needs, ". With multimem, compile for sm_90 or later", further_needs_of_gin(facts));
}

std::string unusable_signal(const Facts& facts) {
  if (facts.first >= static_cast<std::uint32_t>(facts.subject.gin_signals)) {
    return join("signal ", facts.first, " is beyond the limit of ", facts.subject.gin_signals,
                " signals. Raise the setting 'gin_signals'");
  }
  return "raising a signal needs strong signals: turn the setting 'gin_strong_signals' on. On EFA "
         "it needs none, but a value below 2^30";
}

std::string why_refused(const Facts& facts) {
  const auto& [report, first, second, subject] = facts;
  switch (static_cast<Refusal>(report.cause)) {
    case Refusal::none:
      break;
    case Refusal::coop:
      return "the coop is not valid. It must hold the calling thread, lie within the CTA, and have "
             "a hardware barrier that exists";
    case Refusal::partial_coop:
      return "some of the coop's threads have exited or are elsewhere. Make the call in all of "
             "them, or use a smaller coop";
    case Refusal::barrier:
      return unusable_barrier(facts);
    case Refusal::order:
      return "its order is not relaxed, acquire, release or acq_rel, or its tag does not fit in 32 "
             "bits. Pass a named order, and a smaller tag";
    case Refusal::fence:
      return "this barrier cannot serve that fence. Pass a valid one; the Put fence needs "
             "'gin_strong_signals', and signals from every rank that can put";
    case Refusal::round_open:
      return report.kind == MUSTER_WAIT_STREAM
                 ? join(
                       "it was skipped, because an earlier one has timed out and is still open. "
                       "Finish such a one with 'retry' before enqueuing another, or ",
                       reset_all)
                 : join(
                       "a round is still open, as after a timeout or with two coops on one index. "
                       "Finish it by waiting again, or ",
                       reset_all);
    case Refusal::no_round:
      return report.kind == MUSTER_WAIT_STREAM
                 ? "no stream barrier has timed out. Pass 'retry' only after one has"
                 : "there is no round to wait for. Start one first, and check that call's status";
    case Refusal::tag:
      return "a round's arrive and wait must have the same tag, or none. NCCL's handles take none";
    case Refusal::sender:
      return join("sender ", static_cast<int>(first), " is not one of the ", subject.ranks,
                  " ranks. Pass a world rank, or -1");
    case Refusal::label:
      return join("its label is too large. Pass one up to ", Label::max_index);
    case Refusal::address:
      return "an address is null or misaligned. Align a flag to 4 bytes, an mbarrier in shared "
             "memory to 8, and mailboxes and flag sets to 16";
    case Refusal::mailbox:
      return join("mailbox ", first, " is beyond the limit of ", second,
                  " mailboxes. Make more of them");
    case Refusal::context:
      return subject.gin_contexts == 0
                 ? "this communicator has no GIN. Ask for it with the setting 'gin'"
                 : join("the context is beyond the limit of ", subject.gin_contexts,
                        " contexts. Raise the setting 'gin_contexts'");
    case Refusal::peer:
      return join("GIN does not reach peer ", static_cast<int>(first), ". Pass a world rank below ",
                  subject.ranks, "; off this rank's rail, it needs full connections");
    case Refusal::signal:
      return unusable_signal(facts);
    case Refusal::bounds:
      return join("the transfer ends at byte ", first, first == UINT32_MAX ? " or later" : "",
                  ", and its buffer at byte ", second, second == UINT32_MAX ? " or later" : "",
                  ". Check its offset and count");
    case Refusal::closed_comm:
      return "its communicator has been closed. Keep that alive for as long as kernels use it";
    case Refusal::closed_buffer:
      return "its buffer has been freed. Keep that alive for as long as kernels use it";
    case Refusal::skipped:
      return join(first, first == 1 ? " stream barrier was" : " stream barriers were",
                  " skipped behind the one that timed out, so a retry would leave this rank out of "
                  "step. To go on, ",
                  reset_all);
    case Refusal::grid:
      return join("its grid has ", first, first == UINT32_MAX ? " or more" : "",
                  " CTAs, and may have ", second, ". Give each CTA more of the work");
    case Refusal::role:
      return "the tile flags are not open in a role that allows this. Open them as a producer to "
             "set or add, as a consumer to wait, or as both";
    case Refusal::epoch:
      return join(
          "the tile flags have lost count of the launches. Every CTA of a launch must open "
          "them once, before it returns, and the role 'both' needs as many earlier "
          "launches to have produced as consumed. To go on, zero their storage on every rank");
    case Refusal::flag:
      return join("tile flag ", first, " is beyond the limit of ", second,
                  " flags. Make more of them");
    case Refusal::count:
      return join("a count or a size is ", first, ", and may be at most ", second,
                  ". A packet's size must also be a multiple of 4 bytes, and not 0");
    case Refusal::lsa_peer:
      return join("peer ", static_cast<int>(first), " is not one of the LSA team's ", second,
                  " ranks. Pass an LSA rank, or every_peer");
    case Refusal::helper:
      return "a helper warp's call does not fit its roles. The helper and the workers must be "
             "different warps of the CTA, with two span ids, and each makes only its own calls, "
             "for the cue that was chosen";
  }
  return join("the cause has the number ", report.cause, ". Upgrade libmuster to have it named");
}

/// Tile flags and report_mismatch both fail under a flag's label. Only the second can have equal
/// numbers, and it is what libraries with isolated barriers call.
std::string flag_mismatch(const Facts& facts) {
  const muster_status_report_t& report = facts.report;
  if (report.tag == report.other_tag) {
    return join("a call with tag ", report.tag,
                " ran at the same time as another on this rank. Order them, as one stream does");
  }
  if (facts.subject.isolated) {
    return join("this rank's call has tag ", report.tag, " and another rank's has tag ",
                report.other_tag,
                ", so their calls differ. Make the same ones, in the same order, on every rank");
  }
  return join("this launch has epoch ", report.tag, " and a producer is at epoch ",
              report.other_tag,
              ", so it may have overwritten the data (or, from report_mismatch, two ranks have "
              "those tags). Put a barrier between launches, or make the ranks' calls equal");
}

std::string what_happened(const Facts& facts) {
  const muster_status_report_t& report = facts.report;
  const std::string final = join(". Timeouts are final: ", reset_all);
  const bool is_final = facts.subject.final_timeouts;
  switch (report.code) {
    case MUSTER_STATUS_TIMED_OUT:
      return join("timed out",
                  report.late_rank < 0
                      ? ""
                      : " waiting for " + culprits(report.kind, report.rank, {report.late_rank}),
                  is_final ? final : ". Wait again, or give up");
    case MUSTER_STATUS_ABORTED:
      return join("aborted by the host. To go on, ", reset_all);
    case MUSTER_STATUS_BAD_ARGUMENT:
      return join("refused: ", why_refused(facts), is_final ? final : "");
    case MUSTER_STATUS_BROKEN:
      return join("stopped, because a call failed on rank ", report.late_rank, final);
    case MUSTER_STATUS_MISMATCH:
      if (report.kind == MUSTER_WAIT_FLAG) return join(flag_mismatch(facts), ", and ", reset_all);
      return join("this rank has tag ", report.tag, " and another has tag ", report.other_tag,
                  ". One has skipped a round, or was given other arguments: ", reset_all);
    default:
      return join("failed with status code ", report.code, ". Upgrade libmuster to have it named");
  }
}

std::string place(const muster_status_report_t& report, const Subject& subject) {
  // check_peers and helper warps have no label of their own.
  if ((report.code == MUSTER_STATUS_BROKEN && report.kind == MUSTER_WAIT_FLAG) ||
      report.cause == MUSTER_REFUSAL_HELPER) {
    return subject.isolated ? ", in " + quote(subject.name) : "";
  }
  const std::string what = report.kind == MUSTER_WAIT_TRANSFER
                               ? "a GIN operation"
                               : join(noun(report.kind), " ", report.index);
  const bool is_barrier =
      report.kind <= MUSTER_WAIT_HIERARCHICAL || report.kind == MUSTER_WAIT_GRID;
  return join(", ", what, is_barrier || subject.isolated ? of_name(subject.name) : "",
              whereabouts(report.kind, report.team));
}

}  // namespace

muster_status_report_t Report::plain() const {
  muster_status_report_t result = numbers;
  result.name = name.c_str();
  result.message = message.c_str();
  return result;
}

Report explain(const detail::FailureEntry& entry, const Subject& subject) {
  Report result;
  muster_status_report_t& report = result.numbers;
  report.rank = subject.rank;
  report.late_rank = -1;
  if (entry.key == 0) return result;

  const bool refused = entry.status().code() == StatusCode::bad_argument;
  const Status status = refused ? StatusCode::bad_argument : entry.status();
  const Label label = entry.label();
  const Facts facts{report, static_cast<std::uint32_t>(entry.numbers >> 32),
                    static_cast<std::uint32_t>(entry.numbers), subject};
  report.status = status.bits();
  report.code = static_cast<int>(status.code());
  report.cause = static_cast<int>(refused ? entry.refusal() : Refusal::none);
  report.kind = static_cast<int>(label.kind);
  report.team = label.team == Label::unnumbered ? -1 : static_cast<int>(label.team);
  report.index = label.index;
  report.late_rank = status.late_rank();
  if (status.code() == StatusCode::mismatch) {
    report.tag = facts.first;
    report.other_tag = facts.second;
  }
  result.name = subject.name;
  result.message = join("rank ", subject.rank, place(report, subject), ": ", what_happened(facts));
  return result;
}

}  // namespace muster::host
