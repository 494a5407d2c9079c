// What the barrier benchmarks share: both libraries' communicators, and a way to time a kernel.
#pragma once

#include <array>
#include <vector>

#include "loop.h"
#include "muster/muster.hpp"
#include "support/report.hpp"

namespace muster::bench {

struct Shape {
  int threads;
  int ctas = 1;
};

/// The two forms of a kernel (see struct Loop). `checked` is null where the order promises no data.
struct Kernels {
  template <class Signature>
  Kernels(Signature* timed_form, std::type_identity_t<Signature*> checked_form)
      : timed(reinterpret_cast<const void*>(timed_form)),
        checked(reinterpret_cast<const void*>(checked_form)) {}

  const void* timed;
  const void* checked;
};

class Rig {
 public:
  static constexpr int barriers = 64;

  Rig(const Job& job, Report& report);
  ~Rig();
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;

  /// Checks and times a kernel that takes a Loop and `argument`, and reports the time per round.
  template <class Argument>
  void measure(Figure figure, Kernels kernels, Shape shape, Argument argument) {
    measure_untyped(std::move(figure), kernels, shape, &argument);
  }

  const Job& job;
  Report& report;
  Comm comm;
  ncclDevComm nccl{};  ///< with NCCL's own barriers
  Loop loop{};

 private:
  void measure_untyped(Figure figure, Kernels kernels, Shape shape, void* argument);

  Buffer<std::uint32_t> words_;
};

void measure_lsa(Rig& rig);
void measure_bitcode(Rig& rig);
void measure_network(Rig& rig);
void measure_stream(Rig& rig);

/// The templates' row of the bitcode table.
void measure_templates(Rig& rig, Figure figure, Shape shape);

}  // namespace muster::bench
