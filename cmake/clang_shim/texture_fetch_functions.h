/* clang's CUDA wrapper includes this file, which CUDA 13 no longer has. */
