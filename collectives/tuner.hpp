// Measuring where each algorithm gives way to the next.
#pragma once

#include "launcher.hpp"

namespace muster::collectives {

/// As muster_all_reduce_tune. Precondition: the all-reduce's device is current.
void tune(muster_all_reduce& all_reduce, cudaStream_t stream);

}  // namespace muster::collectives
