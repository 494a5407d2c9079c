// NCCL's declarations of its wrapper functions, so that the compiler holds Muster's to them.
#pragma once

#include "muster/detail/nccl_headers.hpp"

// Only the wrapper gets C linkage. The rest of NCCL's API, included above, stays inline, so this
// library needs nothing from NCCL's bitcode.
#undef NCCL_IR_EXTERN_C
#define NCCL_IR_EXTERN_C extern "C"
#include <nccl_device_wrapper.h>
