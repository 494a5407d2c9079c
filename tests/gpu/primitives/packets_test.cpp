// Mailboxes for values of any size.
#include "scenarios.hpp"

namespace muster::test::primitives {
namespace {

void choose_packets(Rig& rig) {
  rig.plan.primitive = primitive_packets;
  rig.spread({3});
  rig.block = 43;  // an odd count, which leaves half of a row's last piece empty
  rig.plan.count = 3 * 43;
}

/// Calls `body` for each size of packet that the interface has, on zeroed storage.
void run_packets(int size, const Body& body) {
  run_rigs(size, [&](Rig& rig) {
    choose_packets(rig);
    for (const std::uint32_t words : packet_words) {
      if (rig.interface == Interface::bitcode && words == packet_words.back()) continue;
      SCOPED_TRACE(std::to_string(4 * words) + " bytes");
      rig.plan.words = words;
      body(rig);
      rig.reset();
    }
  });
}

TEST(Packets, AnyBitsReachEveryRankWhole) {
  for (const int size : job_sizes({1, 2, 3, 4, 5, 8})) {
    run_packets(size, [](Rig& rig) {
      rig.plan.rounds = 9;
      for (const int form : {0, 1, 2, 3}) {
        rig.plan.each = form % 2;
        rig.plan.split = form / 2;
        expect_pass(rig);
      }
    });
  }
}

TEST(Packets, ATimeoutNamesTheLateRankAndALaterKernelReceives) {
  run_packets(4, [](Rig& rig) {
    rig.plan.each = 1;
    expect_timeout_and_resumption(rig);
    expect_pass(rig);
  });
}

TEST(Packets, AReceiveThatIsRepeatedVisitsEachRankOnce) { run_packets(4, expect_retries); }

TEST(Packets, AGraphReplays) {
  run_packets(4, [](Rig& rig) {
    rig.plan.rounds = 3;  // odd, so that replays start on either set of packets
    expect_replays(rig, [&] { return rig.start(); });
  });
}

TEST(Packets, BadCallsAreRefused) {
  run_rigs(4, [](Rig& rig) {
    choose_packets(rig);
    rig.plan.words = 4;
    rig.plan.steps = step_wait;
    expect_refused(rig, Refusal::no_round, "no round to wait for");
    rig.plan.steps = step_arrive;
    expect_refused(rig, Refusal::round_open, "a round is still open");
    rig.plan.count = 0;
    expect_refused(rig, Refusal::mailbox, "beyond the limit of 0 mailboxes");
    if (rig.interface != Interface::bitcode) return;
    rig.plan.words = 13;
    expect_refused(rig, Refusal::count, "is 52, and may be at most 48");
  });
}

}  // namespace
}  // namespace muster::test::primitives
