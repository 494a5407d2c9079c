// Kernels for check_efa.py. They are compiled, never run.
#include "muster/muster.cuh"

using namespace muster;

#define KERNEL(name)                                                                            \
  extern "C" __global__ void name(const __grid_constant__ DeviceComm comm, Symmetric<int> data, \
                                  Timeout timeout, Status* out)

KERNEL(put) { *out = Gin(Thread{}, comm).put(0, data, data, 1); }
KERNEL(put_signal) { *out = Gin(Thread{}, comm).put_signal(0, data, data, 1, 0); }
KERNEL(raise_signal) { *out = Gin(Thread{}, comm).signal(0, 0); }
KERNEL(flush) { *out = Gin(Thread{}, comm).flush(timeout); }
KERNEL(put_fence) { *out = GinBarrier(Thread{}, comm, 0).arrive(Order::release, Fence::put); }
KERNEL(get_fence) {
  *out = GinBarrier(Thread{}, comm, 0).sync(Order::acq_rel, Fence::get, timeout);
}
