# cmake -DMODULE=<file.ll> -P strip_module.cmake
#
# Removes what clang adds for a whole program and a library must not impose on one. No LLVM tool
# can: module flags, which clash with the kernel's own (Triton exits on nvvm-reflect-ftz);
# llvm.compiler.used, which would keep unused code alive; and the architecture, which is the kernel's.
file(READ ${MODULE} text)
string(REGEX REPLACE "\n(!llvm\\.module\\.flags|@llvm\\.compiler\\.used) = [^\n]*" "" text "${text}")
string(REGEX REPLACE " \"(target-cpu|target-features|frame-pointer)\"=\"[^\"]*\"" "" text "${text}")
file(WRITE ${MODULE} "${text}")
