// NCCL's device API, checked for age, with its warnings kept out of the user's build.
#pragma once
#pragma GCC system_header

#include <nccl.h>

#if NCCL_VERSION_CODE < NCCL_VERSION(2, 30, 7)
#error "Muster needs NCCL 2.30.7 or later. Name its include folder with -I, ahead of CUDA's."
#endif

#include <nccl_device.h>
