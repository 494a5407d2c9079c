#include "roll_call.hpp"

#include <gmock/gmock.h>

#include <memory>

namespace muster::host {
namespace {

using detail::Label;
using detail::WaitKind;
using testing::ElementsAre;

class RollCall : public testing::Test {
 protected:
  void post(Label label, int item, int late_rank, std::uint32_t ticks = 28'611) {
    *page_->entry(label, item) = {detail::StallEntry::make_key(label, late_rank),
                                  std::uint64_t{17} << 32 | ticks};
  }
  std::vector<muster_stall_t> stalls() const { return read_stalls(*page_, 0); }

 private:
  std::unique_ptr<detail::MonitorPage> page_ = std::make_unique<detail::MonitorPage>();
};

TEST_F(RollCall, AStallIsOneLine) {
  post({WaitKind::lsa, 0, 3}, 1, 2);
  EXPECT_THAT(
      describe(stalls()),
      ElementsAre("rank 0, barrier 3: waiting 30 s for rank 2 (LsaBarrier on the LSA team)"));
}

TEST_F(RollCall, BarriersThatLackTheSameRanksShareALine) {
  for (std::uint32_t index = 0; index < 64; ++index) {
    for (const int rank : {1, 2, 3, 6}) post({WaitKind::hierarchical, 0, index}, rank, rank);
  }
  post({WaitKind::gin, 4, 9}, 0, 5, 477);
  EXPECT_THAT(
      describe(stalls()),
      ElementsAre("rank 0, barrier 9: waiting 0.5 s for rank 5 (GinBarrier on declared team 1)",
                  "rank 0, barriers 0-63: waiting 30 s for ranks 1-3, 6 (Barrier on all ranks)"));
}

TEST_F(RollCall, ExtremeValuesSurviveAndContextsAreMerged) {
  const Label label{WaitKind::gin, Label::unnumbered, Label::max_index};
  post(label, 0, Status::max_ranks - 1);
  post(label, 1, Status::max_ranks - 1);
  ASSERT_EQ(stalls().size(), 1U);
  const muster_stall_t stall = stalls().front();
  EXPECT_EQ(std::tuple(stall.kind, stall.team, stall.index, stall.epoch, stall.late_rank),
            std::tuple(int{MUSTER_WAIT_GIN}, -1, Label::max_index, 17U, Status::max_ranks - 1));
}

TEST_F(RollCall, ASignalWithNoKnownSenderNamesNobody) {
  post({WaitKind::signal, 2, 7}, 0, -1);
  EXPECT_THAT(describe(stalls()), ElementsAre("rank 0, signal 7: waiting 30 s (GIN context 2)"));
  EXPECT_TRUE(find_absent(stalls()).empty());
}

TEST_F(RollCall, AGridBarrierSaysWhetherItLacksAPeerOrCtasOfItsOwn) {
  post({WaitKind::grid, 0, 0}, 0, 0);
  post({WaitKind::grid, 1, 2}, 3, 3);
  EXPECT_THAT(
      describe(stalls()),
      ElementsAre("rank 0, grid barrier 0: waiting 30 s for CTAs of its own, which are late "
                  "or never started: see resident_ctas (GridBarrier on all ranks)",
                  "rank 0, grid barrier 2: waiting 30 s for rank 3 (GridBarrier on declared "
                  "hierarchy 0)"));
}

TEST(FindAbsent, ARankThatLacksCtasOfItsOwnEndsTheChain) {
  const auto in_grid = [](int rank, int late_rank) {
    return muster_stall_t{.rank = rank, .late_rank = late_rank, .kind = MUSTER_WAIT_GRID};
  };
  EXPECT_THAT(find_absent(std::vector{in_grid(0, 1), in_grid(1, 3), in_grid(3, 3)}),
              ElementsAre(3));
  EXPECT_THAT(find_absent(std::vector{in_grid(2, 2)}), ElementsAre(2));
}

TEST(FindAbsent, FollowsTheChainToItsEnd) {
  const std::vector<muster_stall_t> stalls{
      {.rank = 0, .late_rank = 1}, {.rank = 1, .late_rank = 3}, {.rank = 2, .late_rank = 3}};
  EXPECT_THAT(find_absent(stalls), ElementsAre(3));
}

TEST(FindAbsent, NamesBothRanksThatWaitInDifferentBarriers) {
  const std::vector<muster_stall_t> stalls{{.rank = 0, .late_rank = 1, .index = 4},
                                           {.rank = 1, .late_rank = 0, .index = 5}};
  EXPECT_THAT(find_absent(stalls), ElementsAre(0, 1));
}

}  // namespace
}  // namespace muster::host
