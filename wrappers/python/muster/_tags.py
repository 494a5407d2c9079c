"""What the kernel languages share about tags.

A tag is any integer from -2^31 to 2^32 - 1, and -1 equals 2^32 - 1. A call with a longer one does
nothing and returns BAD_ARGUMENT; in Triton, a longer constant is a compile error.
"""

LOWEST = -(2**31)
HIGHEST = 2**32 - 1
"""A tag is 32 bits, read as signed or as unsigned."""

REFUSED = 1 << 31
"""Added to a call's order when its tag does not fit, for the library to refuse the call and tell
the host. Python's integers often reach a kernel as 64 bits, so their type cannot decide. The
order's own bits stay constant, and so do the fences that follow from them."""
