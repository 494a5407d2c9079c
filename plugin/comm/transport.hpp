// Switching the transport plugin on, and looking for the reason that NCCL has no GIN.
#pragma once

#include <string>

namespace muster::host {

void enable_transport();

/// What to do about a communicator without GIN, given its GPU and what this process has tried.
std::string transport_advice(int device);

}  // namespace muster::host
