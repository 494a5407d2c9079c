#include "kernels/flag_in_data.cuh"
#include "kernels/hierarchical.cuh"
#include "kernels/kernels.hpp"
#include "kernels/multimem.cuh"
#include "kernels/one_shot.cuh"
#include "kernels/two_shot.cuh"

namespace all_reduce {
namespace {

using Entry = void (*)(Call, muster::DeviceComm);

template <class T>
Entry find(Kernel kernel) {
  if (kernel == Kernel::flag_in_data) return flag_in_data<T>;
  if (kernel == Kernel::one_shot) return one_shot<T>;
  if (kernel == Kernel::two_shot) return two_shot<T>;
  if (kernel == Kernel::multimem) return multimem<T>;
  return hierarchical;
}

Entry find(Kernel kernel, Type type) {
  if (type == Type::float32) return find<float>(kernel);
  if (type == Type::float16) return find<__half>(kernel);
  if (type == Type::bfloat16) return find<__nv_bfloat16>(kernel);
  return find<std::int32_t>(kernel);
}

}  // namespace

const void* find_kernel(Kernel kernel, Type type) {
  return reinterpret_cast<const void*>(find(kernel, type));
}

}  // namespace all_reduce
