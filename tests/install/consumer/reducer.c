/* Calls the all-reduce library in a way that needs no GPU. */
#include <muster/all_reduce.h>
#include <stdio.h>
#include <string.h>

int main(void) {
  int nccl = 0;
  if (ncclGetVersion(&nccl) != ncclSuccess) return 1;
  const muster_all_reduce_options_t options = MUSTER_ALL_REDUCE_OPTIONS_INITIALIZER;
  muster_all_reduce_t* all_reduce = NULL;
  if (muster_all_reduce_create(NULL, &options, &all_reduce) != MUSTER_ERROR_INVALID_ARGUMENT)
    return 1;
  printf("Muster %s\n", muster_version());
  return strstr(muster_all_reduce_last_error(), "'comm' is null") != NULL ? 0 : 1;
}
