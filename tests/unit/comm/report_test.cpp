// What the host says about a kernel's failure.
#include "report.hpp"

#include <gmock/gmock.h>

#include "muster/detail/failure.hpp"

namespace muster::host {
namespace {

using detail::Label;
using detail::Refusal;
using detail::refuse;
using detail::WaitKind;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr Label flag{WaitKind::flag, 0, 7};
constexpr Label grid{WaitKind::grid, 0, 1};

Report report(Status status, Label label, std::uint32_t first = 0, std::uint32_t second = 0,
              const char* name = "") {
  return explain(
      {detail::FailureEntry::make_key(status, label), std::uint64_t{first} << 32 | second},
      {.rank = 2, .name = name, .barriers = 1, .ranks = 4, .grid_barriers = 2});
}

TEST(Report, AGridBarriersTimeoutBlamesAPeerOrTheRanksOwnCtas) {
  const Report peer = report({StatusCode::timed_out, 3}, grid);
  EXPECT_EQ(peer.numbers.kind, MUSTER_WAIT_GRID);
  EXPECT_THAT(peer.message, StartsWith("rank 2, grid barrier 1 (GridBarrier on all ranks): timed "
                                       "out waiting for rank 3."));
  const Report own = report({StatusCode::timed_out, 2}, {WaitKind::grid, 2, 0}, 0, 0, "moe");
  EXPECT_EQ(own.numbers.late_rank, 2);
  EXPECT_THAT(own.message, AllOf(HasSubstr("of \"moe\""), HasSubstr("on declared hierarchy 1"),
                                 HasSubstr("CTAs of its own"), HasSubstr("resident_ctas")));
  EXPECT_THAT(report({StatusCode::timed_out, 2}, flag).message, HasSubstr("waiting for rank 2"));
}

TEST(Report, AGridBarrierOfTheLsaTeamSaysSo) {
  EXPECT_THAT(report(StatusCode::aborted, {WaitKind::grid, MUSTER_HIERARCHY_LSA, 0}).message,
              HasSubstr("(GridBarrier on the LSA team)"));
}

TEST(Report, AGridBarriersIndexIsMeasuredAgainstItsOwnLimit) {
  EXPECT_THAT(report(refuse(Refusal::barrier), {WaitKind::grid, 0, 2}).message,
              AllOf(HasSubstr("index 2 is beyond the limit of 2"), HasSubstr("'grid_barriers'")));
  EXPECT_THAT(report(refuse(Refusal::barrier), grid).message,
              AllOf(HasSubstr("team or context is unusable"), Not(HasSubstr("limit"))));
}

TEST(Report, AnIndexThatTheCompactLayoutLacksIsExplained) {
  const auto message = [](int team, bool compact) {
    const Label label{WaitKind::gin, static_cast<std::uint32_t>(team), 1};
    return explain({detail::FailureEntry::make_key(refuse(Refusal::barrier), label)},
                   {.barriers = 4, .gin_compact = compact})
        .message;
  };
  EXPECT_THAT(message(MUSTER_TEAM_WORLD, true), HasSubstr("only index 0"));
  EXPECT_THAT(message(MUSTER_TEAM_DECLARED, true), HasSubstr("a Muster that has that setting"));
  EXPECT_THAT(message(MUSTER_TEAM_WORLD, false), Not(HasSubstr("gin_compact")));
}

TEST(Report, ARefusalHasItsCauseAndItsNumbers) {
  const auto expect = [](Refusal cause, int number, std::uint32_t first, const char* text) {
    const Report found = report(refuse(cause), flag, first, 8);
    EXPECT_EQ(found.numbers.code, MUSTER_STATUS_BAD_ARGUMENT);
    EXPECT_EQ(found.numbers.cause, number);
    EXPECT_THAT(found.message, HasSubstr(text));
  };
  expect(Refusal::grid, MUSTER_REFUSAL_GRID, 9, "has 9 CTAs, and may have 8");
  expect(Refusal::grid, MUSTER_REFUSAL_GRID, UINT32_MAX, "4294967295 or more CTAs");
  expect(Refusal::role, MUSTER_REFUSAL_ROLE, 0, "flag 7: refused: the tile flags are not open");
  expect(Refusal::epoch, MUSTER_REFUSAL_EPOCH, 0, "must open them once");
  expect(Refusal::flag, MUSTER_REFUSAL_FLAG, 9, "tile flag 9 is beyond the limit of 8");
  expect(Refusal::count, MUSTER_REFUSAL_COUNT, 9, "is 9, and may be at most 8");
  expect(Refusal::lsa_peer, MUSTER_REFUSAL_LSA_PEER, -2U, "peer -2 is not one of the LSA team's 8");
  expect(Refusal::helper, MUSTER_REFUSAL_HELPER, 0, "rank 2: refused: a helper warp's call");
}

TEST(Report, AMismatchIsOfEpochsForTileFlagsAndOfTagsForBarriers) {
  EXPECT_THAT(report(StatusCode::mismatch, flag, 5, 7).message,
              HasSubstr("has epoch 5 and a producer is at epoch 7"));
  EXPECT_THAT(report(StatusCode::mismatch, {WaitKind::lsa, 0, 0}, 5, 7).message,
              HasSubstr("has tag 5 and another has tag 7"));
}

TEST(Report, AMismatchOnIsolatedBarriersIsOfCallsThatDifferOrOverlap) {
  const auto message = [](Status status, std::uint64_t mine, std::uint64_t other) {
    return explain({detail::FailureEntry::make_key(status, flag), mine << 32 | other},
                   {.name = "sum", .final_timeouts = true, .isolated = true})
        .message;
  };
  EXPECT_THAT(message(StatusCode::mismatch, 5, 7),
              AllOf(HasSubstr("of \"sum\""), HasSubstr("calls differ"), Not(HasSubstr("epoch"))));
  EXPECT_THAT(message(StatusCode::mismatch, 5, 5), HasSubstr("at the same time as another"));
  EXPECT_THAT(message({StatusCode::broken, 3}, 0, 0),
              AllOf(HasSubstr("in \"sum\""), HasSubstr("Timeouts are final")));
}

}  // namespace
}  // namespace muster::host
