// The benchmark's own kernels: its data, the check of a result, and a norm by itself.
#pragma once

#include "call.hpp"
#include "support/job.hpp"

namespace muster::bench {

/// Spoils the outputs, and fills the inputs with numbers that differ by rank and seed. They are so
/// small and whole that their sum is exact in any order.
void prepare(const Job& job, const Operands& operands, int rows, unsigned seed);

/// Waits for the stream, and says whether the outputs follow from what prepare() gave the ranks.
bool is_right(const Job& job, const Operands& operands, int rows, unsigned seed);

/// Adds the residual to the sums in the output, and normalises them there.
void add_and_normalize(const Job& job, const Operands& operands, int rows);

}  // namespace muster::bench
