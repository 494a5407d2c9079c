#include <muster/muster.cuh>

__global__ void meet(muster::DeviceComm comm) { muster::LsaBarrier(muster::Cta{}, comm, 0).sync(); }
