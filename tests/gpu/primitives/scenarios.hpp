// Running a test on rigs, and what every primitive is expected to do on one.
#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "rig.hpp"

namespace muster::test::primitives {

using Body = std::function<void(Rig&)>;

/// Runs `body` on `size` ranks, with the templates and then with the bitcode. Tests share the
/// communicator, which has two grid barriers.
void run_rigs(int size, const Body& body);
/// The same with the templates alone.
void run_templates(int size, const Body& body);
/// The same with the templates alone, on four ranks and a communicator of its own.
void run_apart(const Config& config, const Body& body);

/// With teams, only 4: every other size would cost a new network.
std::vector<int> job_sizes(const std::vector<int>& in_one_team);

/// Waits for this rank's launches, which must have made so many checks and found no fault.
void expect_right(const Rig& rig, std::uint32_t checks);
/// Waits for this rank's launch, in which every thread must have got this status.
void expect_status(const Rig& rig, Status status);
/// Launches on this rank alone. Every thread must be refused, and the host must hear why.
void expect_refused(const Rig& rig, Refusal cause, const std::string& text);

// The rest are collective.

/// The plan's rounds must be right, and leave the host no failure.
void expect_pass(Rig& rig);
/// What `enqueue` launches must be right in each replay of a graph. It returns its checks.
void expect_replays(Rig& rig, const std::function<std::uint32_t()>& enqueue);
/// With four ranks: one stays away from a round, and the others must name it. Returns that rank.
int expect_timeout(Rig& rig);
/// After that timeout the absent rank comes, and the others' next kernels wait for the same round.
void expect_timeout_and_resumption(Rig& rig);
/// A rank is very late, and the others wait again within their kernels until it has come.
void expect_retries(Rig& rig);
/// One kernel produces, and the next meets with no release and checks.
void expect_kernel_boundary(Rig& rig);

}  // namespace muster::test::primitives
