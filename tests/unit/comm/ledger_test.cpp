// What the host makes of the pages that kernels write.
#include "ledger.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <set>
#include <vector>

#include "error.hpp"
#include "muster/detail/failure.hpp"
#include "roll_call.hpp"
#include "wording.hpp"

namespace muster::host {
namespace {

using detail::FailureEntry;
using detail::Label;
using detail::Refusal;
using detail::refuse;
using detail::WaitKind;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr Label third{WaitKind::lsa, 0, 3};

Subject subject(const char* name = "", std::uint32_t barriers = 64, bool final_timeouts = false) {
  return {1, name, barriers, 4, 2, 8, final_timeouts};
}

FailureEntry entry(Status status, Label label = third, std::uint32_t first = 0,
                   std::uint32_t second = 0, std::uint64_t time = 0) {
  return {FailureEntry::make_key(status, label), std::uint64_t{first} << 32 | second, time};
}

std::string message(const FailureEntry& failure, const Subject& about = subject()) {
  return explain(failure, about).message;
}

TEST(Report, EveryRefusalHasWordsOfItsOwnWithARemedy) {
  std::set<std::string> seen;
  for (int cause = MUSTER_REFUSAL_COOP; cause <= MUSTER_REFUSAL_SKIPPED; ++cause) {
    const Report report = explain(entry(refuse(static_cast<Refusal>(cause))), subject());
    EXPECT_EQ(report.numbers.cause, cause);
    EXPECT_EQ(report.numbers.status, Status(StatusCode::bad_argument).bits());
    EXPECT_EQ(report.numbers.late_rank, -1);
    EXPECT_THAT(report.message, AllOf(HasSubstr(". "), testing::Not(HasSubstr("Upgrade"))));
    EXPECT_TRUE(seen.insert(report.message).second) << report.message;
  }
}

TEST(Report, AnIndexBeyondTheLimitIsToldFromAnUnusableTeam) {
  const Status refused = refuse(Refusal::barrier);
  EXPECT_EQ(message(entry(refused, {WaitKind::lsa, 0, 64})),
            "rank 1, barrier 64 (LsaBarrier on the LSA team): refused: index 64 is beyond the "
            "limit of 64 barriers. Raise the setting 'barriers', or launch fewer CTAs");
  EXPECT_THAT(message(entry(refused, {WaitKind::lsa, 2, 63})), HasSubstr("team or context"));
  EXPECT_THAT(message(entry(refused), subject("mlp", 3)),
              AllOf(HasSubstr("barrier 3 of \"mlp\""), HasSubstr("limit of 3 barriers. Reserve")));
  EXPECT_THAT(message(entry(refused, {WaitKind::gin, Label::unnumbered, 99}), {}),
              HasSubstr("NCCL's handle lacks"));
  EXPECT_THAT(message(entry(refused, {WaitKind::gin, 0, ~0U})),
              HasSubstr("index 16777215 or more"));
}

TEST(Report, ItHasTheNumbersThatTheKernelLeft) {
  const Report tags = explain(entry(StatusCode::mismatch, third, 7, ~0U), subject());
  EXPECT_EQ(std::pair(tags.numbers.tag, tags.numbers.other_tag), std::pair(7U, ~0U));
  EXPECT_THAT(tags.message, HasSubstr("tag 7 and another has tag 4294967295"));
  EXPECT_THAT(message(entry({StatusCode::timed_out, 2})), HasSubstr("waiting for rank 2"));
  EXPECT_THAT(message(entry({StatusCode::broken, 0})), HasSubstr("failed on rank 0"));
  EXPECT_THAT(message(entry(refuse(Refusal::skipped), {WaitKind::stream, 0, 0}, 2)),
              HasSubstr("2 stream barriers were skipped"));
  EXPECT_THAT(message(entry(refuse(Refusal::peer), {WaitKind::transfer, 1, 0}, -5)),
              HasSubstr("(GIN context 1): refused: GIN does not reach peer -5"));
}

TEST(Report, ANameCannotBreakItsLine) {
  EXPECT_EQ(quote("a\n\x1b[2J\"\\\xc2\x9b\xc3\xa9%s"),
            "\"a\\x0a\\x1b[2J\\\"\\\\\\u009b\xc3\xa9%s\"");
}

class Pages : public testing::Test {
 protected:
  void add_all(bool final_timeouts = false) {
    ledger.add(pages[0], subject("", 64, final_timeouts));
    ledger.add(pages[1], subject("attention", 4, final_timeouts));
    ledger.add(pages[2], subject("mlp", 4, final_timeouts));
  }
  template <class Action>
  static long lines_of(Action action) {
    testing::internal::CaptureStderr();
    action();
    return std::ranges::count(testing::internal::GetCapturedStderr(), '\n');
  }
  int take() { return ledger.first_failure(Ledger::Then::forget).numbers.code; }

  std::vector<detail::MonitorPage> pages{3};
  Ledger ledger{true};
};

TEST_F(Pages, TheEarliestFailureStaysUntilClearedAndHidesNoRefusal) {
  add_all();
  pages[0].refusal = entry(refuse(Refusal::round_open), third, 0, 0, 20);
  pages[2].failed_wait = entry({StatusCode::timed_out, 2}, third, 0, 0, 10);
  EXPECT_EQ(ledger.first_failure(Ledger::Then::keep).name, "mlp");
  EXPECT_THAT((std::array{take(), take(), take()}),
              ElementsAre(MUSTER_STATUS_TIMED_OUT, MUSTER_STATUS_BAD_ARGUMENT, MUSTER_STATUS_OK));
}

TEST_F(Pages, RefusalsAndMismatchesPrintOnceAndTimeoutsThatCanBeRetriedNever) {
  add_all();
  pages[0].failed_wait = entry({StatusCode::timed_out, 2});
  EXPECT_EQ(lines_of([&] { ledger.print_failures(); }), 0);
  for (int again = 0; again < 2; ++again) {
    pages[1].refusal = entry(refuse(Refusal::order));
    pages[2].failed_wait = entry(StatusCode::mismatch, third, 1, 2);
    EXPECT_EQ(lines_of([&] { ledger.first_failure(Ledger::Then::keep); }), 2);
    EXPECT_EQ(lines_of([&] { ledger.wipe(); }), 0);
  }
  pages[1].refusal = entry(refuse(Refusal::order));
  EXPECT_EQ(lines_of([&] { ledger.close(); }), 1);
  EXPECT_EQ(pages[1].closed, 1U);
  EXPECT_EQ(pages[1].refusal.key, 0U);
}

TEST_F(Pages, AFinalFailureIsOneLineHoweverManyWaitsItBreaks) {
  add_all(true);
  pages[0].failed_wait = pages[2].failed_wait = entry({StatusCode::broken, 1});
  pages[1].failed_wait = entry({StatusCode::timed_out, 2});
  EXPECT_EQ(lines_of([&] { EXPECT_EQ(take(), MUSTER_STATUS_TIMED_OUT); }), 1);
}

TEST_F(Pages, AbortReachesEveryPageAndOnlyEarlierOnesAreLifted) {
  ledger.add(pages[0], subject());
  ledger.abort();
  ledger.add(pages[1], subject("late"));
  EXPECT_EQ(pages[1].abort, 1U);
  const unsigned calls = ledger.abort_calls();
  ledger.lift_abort(calls);
  EXPECT_EQ(pages[0].abort + pages[1].abort, 0U);
  ledger.abort();
  ledger.lift_abort(calls);
  EXPECT_EQ(pages[0].abort + pages[1].abort, 2U);
}

TEST_F(Pages, StallsOnOneIndexOfDifferentNamesStayApart) {
  add_all();
  for (auto& page : pages) *page.entry(third, 0) = {detail::StallEntry::make_key(third, 0), 28'611};
  std::vector<muster_stall_t> stalls = ledger.stalls();
  ASSERT_EQ(stalls.size(), 3U);
  EXPECT_THAT(ledger.describe(stalls),
              ElementsAre(HasSubstr("barrier 3: "), HasSubstr("barrier 3 of \"attention\": "),
                          HasSubstr("barrier 3 of \"mlp\": ")));
  EXPECT_THAT(ledger.barrier_name(stalls[2].index), testing::Pair(testing::StrEq("mlp"), 3U));
  std::swap(stalls[1].rank, stalls[1].late_rank);
  EXPECT_THAT(find_absent(stalls), ElementsAre(0, 1));
  ledger.wipe();
  EXPECT_TRUE(ledger.stalls().empty());
}

TEST_F(Pages, ANameCanBeUsedOnce) {
  add_all();
  ledger.require_room("other", 1);
  EXPECT_THAT([&] { ledger.require_room("mlp", 1); },
              testing::ThrowsMessage<Failure>(HasSubstr("\"mlp\" is reserved already")));
}

TEST(Ledger, ARetiredPageForgetsItsFailureAndServesOtherIsolatedBarriers) {
  std::vector<detail::MonitorPage> pages(3);
  Ledger ledger(false);
  Subject isolated = subject("sum", 4, true);
  isolated.isolated = true;
  ledger.add(pages[0], subject());
  ledger.add(pages[1], isolated);
  ledger.add(pages[2], isolated);
  EXPECT_NO_THROW(ledger.require_room("sum", 1));

  pages[1].failed_wait = entry({StatusCode::timed_out, 2});
  EXPECT_EQ(ledger.first_failure(Ledger::Then::keep).name, "sum");
  const char* name = ledger.barrier_name(Label::max_index + 1).first;
  ledger.retire(pages[1]);
  EXPECT_EQ(ledger.first_failure(Ledger::Then::keep).numbers.status, 0U);
  EXPECT_EQ(pages[1].closed, 1U);

  // Numbers go on rising, as they must on a rank that has not released the first yet.
  isolated.name = "max";
  ledger.add(pages[1], isolated);
  EXPECT_EQ(pages[1].closed, 0U);
  pages[1].entries[0].key = detail::StallEntry::make_key({WaitKind::flag, 0, 1}, 2);
  const std::vector<muster_stall_t> stalls = ledger.stalls();
  ASSERT_EQ(stalls.size(), 1U);
  EXPECT_EQ(stalls[0].index, Label::max_index + 1 + 8 + 1);
  EXPECT_THAT(ledger.describe(stalls), ElementsAre(HasSubstr("flag 1 of \"max\"")));
  EXPECT_STREQ(name, "sum");
  ledger.abort();
  EXPECT_EQ(pages[1].abort + pages[2].abort, 2U);
}

}  // namespace
}  // namespace muster::host
