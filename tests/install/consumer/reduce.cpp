#include <muster/all_reduce.hpp>

void reduce(const muster::AllReduce& all_reduce, cudaStream_t stream, __half* data) {
  all_reduce(stream, data, data, 1);
}
