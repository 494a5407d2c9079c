// The test kernels. Each takes a Script.
#pragma once

#include "script.hpp"

namespace muster::test {

enum class Kind { lsa, gin, hierarchical };

enum class Interface {
  templates,     ///< on Muster's communicator, with AnyCoop
  typed_coops,   ///< the same with each coop's own type; LSA only
  bitcode,       ///< the C ABI
  nccl_handles,  ///< the templates on the user's own ncclDevComm
  nccl_session,  ///< NCCL's own session on that communicator, with a CTA; not hierarchical
};

struct Subject {
  Kind kind;
  Interface interface;
};

/// For cudaLaunchKernel.
const void* lsa_kernel(Interface interface, CoopKind coop);
const void* network_kernel(Subject subject);
const void* bitcode_kernel(Kind kind);

/// These take a Script and an epoch, and move the barriers of a new communicator to that epoch.
const void* preset_lsa_kernel(Kind kind);
const void* preset_gin_kernel();

}  // namespace muster::test
