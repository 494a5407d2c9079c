// What the barrier benchmarks share: both libraries' communicators, and a way to time a kernel.
#pragma once

#include <functional>
#include <vector>

#include "loop.h"
#include "muster/muster.hpp"
#include "support/report.hpp"

namespace muster::bench {

struct Shape {
  int threads;
  int ctas = 1;
  int cluster = 0;  ///< CTAs in each, or 0 for a launch with none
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

  /// Checks a kernel that takes a Loop and `argument`, and adds it to those that time_all() times.
  template <class Argument>
  void add(Figure figure, Kernels kernels, Shape shape, Argument argument) {
    auto run = [this, shape, argument, rounds = loop](const void* kernel) mutable {
      return time(kernel, shape, rounds, &argument);
    };
    add_case({std::move(figure), kernels, run});
  }

  /// Reports the time per round of each kernel that was added. They take turns, so that whatever
  /// disturbs the machine for a while disturbs them all.
  void time_all();

  const Job& job;
  Report& report;
  Comm comm;
  ncclDevComm nccl{};  ///< with NCCL's own barriers
  Loop loop{};

 private:
  struct Case {
    Figure figure;
    Kernels kernels;
    std::function<double(const void*)> run;
    std::vector<double> samples = {};
  };

  void add_case(const Case& added);
  void add_with_statistics(const Case& plain, const char* title);
  double time(const void* kernel, Shape shape, Loop rounds, void* argument) const;
  void require_no_faults(const Figure& figure) const;

  std::vector<Case> cases_;
  Buffer<std::uint32_t> words_;
};

void measure_lsa(Rig& rig);
void measure_bitcode(Rig& rig);
void measure_network(Rig& rig);
void measure_stream(Rig& rig);
void measure_grid(Rig& rig);
void measure_cluster(Rig& rig);
void measure_helper(Rig& rig);
void measure_packets(Rig& rig);

/// The templates' row of the bitcode table.
void add_templates(Rig& rig, Figure figure, Shape shape);

}  // namespace muster::bench
