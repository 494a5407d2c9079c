/* A place in a kernel that ptx.py can find. */
#define MARK(name) __asm__ volatile("// mark: " name ::: "memory")
