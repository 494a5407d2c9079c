; A load of global memory that no kernel changes. C++ has no way to say this to clang.
target datalayout = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64"
target triple = "nvptx64-nvidia-cuda"

define linkonce_odr i32 @constant_load(ptr %address) alwaysinline nounwind willreturn {
  %global = addrspacecast ptr %address to ptr addrspace(1)
  %value = load i32, ptr addrspace(1) %global, align 4, !invariant.load !0
  ret i32 %value
}

!0 = !{}
