// Switching the transport plugin on, and explaining why NCCL has no GIN.
#pragma once

#include <string>

namespace muster::host {

void enable_transport();

/// What to do about a communicator without GIN, given what this process has tried.
std::string transport_advice();

}  // namespace muster::host
