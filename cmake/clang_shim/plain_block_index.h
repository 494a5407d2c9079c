/* For clang-tidy. clang makes blockIdx.x a property, and then cannot deduce a class template's
 * arguments from a constructor call that has it, as nvcc can. */
#define blockIdx (static_cast<uint3>(blockIdx))
