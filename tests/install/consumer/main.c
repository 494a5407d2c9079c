/* Calls the library in a way that needs no GPU. */
#include <muster/muster.h>
#include <stdio.h>

extern const unsigned long long c_kernel[];

int main(void) {
#ifdef HAVE_C_KERNEL
  if (c_kernel[0] == 0) return 1;
#endif
  /* As in any real program, a call to NCCL makes the linker record which one to load. */
  int nccl = 0;
  if (ncclGetVersion(&nccl) != ncclSuccess || nccl < muster_built_with_nccl()) return 1;
  muster_comm_t* comm = NULL;
  printf("Muster %s\n", muster_version());
  return muster_comm_attach(NULL, NULL, &comm) == MUSTER_ERROR_INVALID_ARGUMENT ? 0 : 1;
}
