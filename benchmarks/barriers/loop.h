/* What every timed kernel takes. Shared by C and CUDA C++. */
#ifndef MUSTER_BENCHMARKS_LOOP_H
#define MUSTER_BENCHMARKS_LOOP_H

#include <stdint.h>

/* Each kernel comes in two forms. The timed one only meets, `rounds` times. The checked one also
 * writes each round's number to the next rank of the LSA team before it meets, and afterwards
 * counts a fault unless the previous rank's number is here. A CTA has two words, for even and odd
 * rounds. */
struct Loop {
  uint32_t rounds;
  uint32_t work; /* steps of arithmetic, in the kernels that do any */
  uint32_t* outgoing;
  uint32_t* incoming;
  uint32_t* faults;
};

#endif
