// The kernels that use the templates.
#pragma once

#include <array>

#include "muster/device_comm.hpp"
#include "plan.h"

namespace muster::test::primitives {

/// A kernel's one parameter. Those in C take only the plan.
struct Scene {
  Plan plan;
  DeviceComm comm;
  Symmetric<char> arena;  ///< the plan's window
};

using Kernel = void (*)(Scene);

inline constexpr std::array<std::uint32_t, 5> packet_words{1, 3, 4, 5, 25};

/// Each is null for a plan that no kernel plays.
Kernel barrier_kernel(const Plan& plan);
Kernel data_kernel(const Plan& plan);

/// A helper's rounds on an LsaBarrier, where TMA stores carry up to `bulk_words` words.
Kernel bulk_kernel();
constexpr std::uint32_t bulk_words = 2048;

enum class Mistake {
  worker_waits_first,
  worker_arrives_twice,
  worker_takes_the_cue,
  helper_arrives,
  helper_replies_first,
  wrong_cue,
  global_mbarrier,
};

/// For a CTA of two warps. The one that makes the mistake concludes.
__global__ void misuse_helper(Scene scene, Mistake mistake);

}  // namespace muster::test::primitives
