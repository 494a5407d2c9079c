#pragma once

#include <functional>

#include "support/ranks.hpp"

namespace muster::test {

/// What `enqueue` adds to a rank's stream, as a CUDA graph. Making and destroying are collective.
class Graph {
 public:
  Graph(const Rank& rank, const std::function<void()>& enqueue) : rank_(rank) {
    cudaGraph_t graph = nullptr;
    check(cudaStreamBeginCapture(rank.stream, cudaStreamCaptureModeThreadLocal));
    enqueue();
    check(cudaStreamEndCapture(rank.stream, &graph));
    check(cudaGraphInstantiate(&graph_, graph));
    check(cudaGraphDestroy(graph));
    check(cudaGraphUpload(graph_, rank.stream));
    rank.finish();
  }
  ~Graph() {
    rank_.finish();
    check(cudaGraphExecDestroy(graph_));
    rank_.rendezvous();
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  void launch() const { check(cudaGraphLaunch(graph_, rank_.stream)); }

 private:
  const Rank& rank_;
  cudaGraphExec_t graph_ = nullptr;
};

}  // namespace muster::test
