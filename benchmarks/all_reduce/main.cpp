// Times Muster's all-reduce beside NCCL's, FlashInfer's and vLLM's. docs/performance.md gives the
// method. FlashInfer runs through its own launcher, with dependent launch and sums in float32, and
// has no use for a symmetric buffer. vLLM runs on the grids that it gives its kernels, and first
// copies an ordinary input to a registered buffer. `--only algorithms` times each of Muster's.
#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "kernels.hpp"
#include "muster/all_reduce.hpp"
#include "peers.hpp"
#include "support/nccl_peer.hpp"
#include "support/run.hpp"
#include "watchdog.hpp"

namespace muster::bench {
namespace {

using Contenders = std::vector<Contender>;

constexpr int rows_in_mib = (1 << 20) / row_bytes;

std::string in_units(int rows) {
  return rows >= rows_in_mib ? std::to_string(rows / rows_in_mib) + " MiB"
                             : std::to_string(rows * row_bytes / 1024) + " KiB";
}

void append(Contenders& list, const Contenders& more) {
  list.insert(list.end(), more.begin(), more.end());
}

std::unique_ptr<Element, decltype(&cudaFree)> allocate_ordinary(std::size_t count) {
  void* data = nullptr;
  check(cudaMalloc(&data, count * sizeof(Element)));
  return {static_cast<Element*>(data), cudaFree};
}

class Benchmark {
 public:
  Benchmark(const Job& job, Report& report)
      : job_(job),
        report_(report),
        comm_(job.nccl, {.multimem = true}),
        reduce_(comm_, {.timeout = Timeout::seconds(5)}),
        buffer_(comm_.allocate<Element>(2 * most_elements)),
        memory_(allocate_ordinary(4 * most_elements + hidden_size)),
        symmetric_{buffer_.data(), buffer_.data() + most_elements},
        ordinary_{memory_.get(), memory_.get() + most_elements} {
#ifdef MUSTER_BENCHMARK_PEERS
    if (has_teams()) return;
    peers_ = flashinfer_kernels(job, comm_, {ordinary_, with_norm(ordinary_)});
    append(peers_, vllm_kernels(job, comm_, buffer_, {symmetric_, ordinary_}));
#endif
  }

  bool has_teams() const { return comm_.lsa_size() != comm_.size(); }

  void symmetric(const std::string& group) {
    // FlashInfer has no use for a symmetric buffer, so it is timed once for both groups.
    Contenders rivals = peers("FlashInfer", ordinary_);
    append(rivals, peers("vLLM", symmetric_));
    append(rivals, nccl());
    contest(group, muster("Muster", symmetric_), rivals);
  }

  void ordinary(const std::string& group) {
    contest(group, muster("Muster", ordinary_), peers("", ordinary_));
  }

  void fused(const std::string& group) {
    const Operands operands = with_norm(ordinary_);
    const auto two_kernels = [this, operands](int rows) {
      reduce_(job_.stream, operands.input, operands.output, std::size_t{hidden_size} * rows);
      add_and_normalize(job_, operands, rows);
    };
    contest(group, muster("Muster", operands), peers("", operands));
    measure(group, {"Muster, two kernels", operands, two_kernels});
    measure(group, muster("Muster, symmetric", with_norm(symmetric_)));
    report_.compare({"fused, two kernels", group, "Muster", {"Muster, two kernels"}});
  }

  void teams(const std::string& group) { contest(group, muster("Muster", symmetric_), nccl()); }

  /// Each by itself, to show where one should give way to the next.
  void algorithms(const std::string& group) {
    std::vector<std::tuple<std::string, Algorithm, Operands>> all{
        {"one-shot", Algorithm::one_shot, ordinary_},
        {"two-shot", Algorithm::two_shot, ordinary_},
        {"staged", Algorithm::staged, ordinary_},
        {"pull-one-shot", Algorithm::pull_one_shot, symmetric_},
        {"pull-two-shot", Algorithm::pull_two_shot, symmetric_},
        {"direct", Algorithm::direct, symmetric_}};
    if (comm_.device().has_multimem())
      all.emplace_back("multimem", Algorithm::multimem, symmetric_);
    for (const auto& [name, algorithm, operands] : all) {
      measure(group, muster(name, operands, algorithm));
      measure(group + ", fused", muster(name, with_norm(operands), algorithm));
      // A CTA for each 4 KiB, on half of the SMs at most.
      const auto narrow = [&](int rows) {
        call(operands, rows, {algorithm, std::max(1, std::min(2 * rows, job_.sms / 2))});
      };
      measure(group + ", fewer CTAs", {name + ", few", operands, narrow, 1, 2 * rows_in_mib});
    }
  }

 private:
  Operands with_norm(Operands operands) const {
    operands.residual = memory_.get() + 2 * most_elements;
    operands.residual_output = operands.residual + most_elements;
    operands.weight = operands.residual_output + most_elements;
    return operands;
  }

  void call(const Operands& operands, int rows, AllReduceChoice choice) const {
    const std::size_t count = std::size_t{hidden_size} * rows;
    if (!operands.has_norm())
      return reduce_(job_.stream, operands.input, operands.output, count, Op::sum, choice);
    const RmsNorm<Element> norm{hidden_size, operands.residual, operands.residual_output,
                                operands.weight, epsilon};
    reduce_(job_.stream, operands.input, operands.output, count, norm, choice);
  }

  Contender muster(const std::string& variant, const Operands& operands,
                   Algorithm algorithm = Algorithm::automatic) const {
    return {variant, operands, [=, this](int rows) { call(operands, rows, {algorithm}); }};
  }

  Contenders peers(const std::string& prefix, const Operands& operands) const {
    Contenders chosen = peers_;
    std::erase_if(chosen, [&](const Contender& peer) {
      return !peer.variant.starts_with(prefix) || peer.operands != operands;
    });
    return chosen;
  }

  Contenders nccl() const {
    Contenders both;
    for (const bool graph_mixing : {true, false}) {
      const auto peer = std::make_shared<NcclPeer>(job_, buffer_.data(), buffer_.size(),
                                                   NcclPeer::Settings{graph_mixing});
      const auto enqueue = [peer](int rows) { peer->enqueue(std::size_t{hidden_size} * rows); };
      both.push_back({peer->variant("NCCL"), symmetric_, enqueue});
      if (has_teams()) continue;
      job_.time([&] { enqueue(most_rows); });
      if (peer->inspect(most_elements) > job_.sms) fail("NCCL takes more than its share of SMs");
    }
    return both;
  }

  void contest(const std::string& group, const Contender& own, const Contenders& rivals) {
    Comparison comparison{group, group, own.variant};
    measure(group, own);
    for (const Contender& rival : rivals) {
      measure(group, rival);
      comparison.rivals.push_back(rival.variant);
    }
    report_.compare(std::move(comparison));
  }

  void measure(const std::string& group, const Contender& contender) {
    for (int rows = contender.fewest_rows; rows <= contender.row_limit; rows *= 2) {
      const auto [entry, is_new] =
          timed_.try_emplace({contender.variant, contender.operands, rows});
      if (is_new) entry->second = time(group, contender, rows);
      if (entry->second.empty()) continue;
      const auto bytes = static_cast<double>(rows * row_bytes);
      report_.add({group, in_units(rows), contender.variant, "us", bytes}, entry->second);
    }
  }

  /// Times it on fresh data. Gives no samples if its last call left a wrong result on any rank.
  std::vector<double> time(const std::string& group, const Contender& contender, int rows) {
    const std::string what = group + ": " + contender.variant + " on " + in_units(rows);
    const Watchdog watchdog(what, std::chrono::seconds(10 + job_.options.samples));
    const int calls = (rows <= rows_in_mib / 2   ? 100
                       : rows <= 2 * rows_in_mib ? 50
                                                 : 20) /
                      (has_teams() ? 5 : 1);
    prepare(job_, contender.operands, rows, ++seed_);
    std::vector<double> samples;
    try {
      samples = job_.time_in_graph(calls, [&] { contender.enqueue(rows); });
    } catch (const Error& error) {
      fail(what + ": " + error.what());
    }
    if (!reduce_.status()) fail(what + ": " + comm_.status().message);
    if (Job::largest(is_right(job_, contender.operands, rows, seed_) ? 0 : 1) == 0) return samples;
    report_.reject(what + " gave a wrong result");
    return {};
  }

  const Job& job_;
  Report& report_;
  Comm comm_;
  AllReduce reduce_;
  Buffer<Element> buffer_;
  std::unique_ptr<Element, decltype(&cudaFree)> memory_;
  Operands symmetric_;
  Operands ordinary_;
  Contenders peers_;
  std::map<std::tuple<std::string, Operands, int>, std::vector<double>> timed_;
  unsigned seed_ = 0;
};

void run_groups(const Job& job, Report& report) {
  using Groups = std::vector<std::pair<std::string, void (Benchmark::*)(const std::string&)>>;
  Benchmark benchmark(job, report);
  Groups groups{{"symmetric", &Benchmark::symmetric},
                {"ordinary", &Benchmark::ordinary},
                {"fused", &Benchmark::fused}};
  if (!job.options.only.empty()) groups.emplace_back("algorithms", &Benchmark::algorithms);
  if (benchmark.has_teams()) groups = {{"teams", &Benchmark::teams}};
  for (const std::string& name : job.options.only) {
    if (std::ranges::count(groups, name, &Groups::value_type::first) == 0)
      fail("no group '" + name + "' runs on these LSA teams: see --help");
  }
  for (const auto& [name, measure] : groups) {
    if (job.wants(name)) (benchmark.*measure)(name);
  }
  Job::rendezvous();
}

}  // namespace
}  // namespace muster::bench

int main(int argc, char** argv) {
  const char* description =
      "Times all-reduces of bfloat16. Groups on one LSA team: 'symmetric', 'ordinary', 'fused', "
      "and 'algorithms' if --only names it. On several: 'teams'.";
  return muster::bench::run(argc, argv, "all_reduce", description, muster::bench::run_groups);
}
