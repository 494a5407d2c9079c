// How the caller learns that an operation is over.
#pragma once

#include <cstdint>
#include <list>
#include <memory>

namespace muster::transport {

class Communicator;
struct Context;

struct Request {
  Context* context = nullptr;
  std::list<Request>::iterator position;  ///< in its context
  bool is_done = false;
  std::uint64_t tested_at_step = 0;
};

/// NCCL's group of GIN contexts. They all share the links, so this only owns their requests.
struct Context {
  Communicator* communicator = nullptr;
  int count = 0;
  std::list<Request> requests;
};

struct CompleteRequest {
  void operator()(Request* request) const { request->is_done = true; }
};

/// Completes the request when it goes, so dropped work cannot leave NCCL waiting.
using Completion = std::unique_ptr<Request, CompleteRequest>;

}  // namespace muster::transport
