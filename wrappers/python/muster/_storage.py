"""How much of a buffer the primitives take whose storage is the caller's.

The bytes start at a multiple of 16 and are zero before their first use, as a new `Buffer` is. Call
`Buffer.clear_on_reset` too.
"""

from muster._arguments import UINT32, integer
from muster._errors import InvalidArgumentError
from muster._generated.constants import MUSTER_MAX_PACKET_BYTES

_LSA_SIZES = range(1, 2**31)
_FLAG_SET_HEADER = 2176


def flag_set_bytes(count: int) -> int:
    """For `count` tile flags."""
    return _FLAG_SET_HEADER + 16 * integer("count", count, UINT32)


def mailbox_bytes(count: int, lsa_size: int) -> int:
    """For `count` mailboxes of 8 bytes."""
    return packets_bytes(count, lsa_size, 8)


def packets_bytes(count: int, lsa_size: int, bytes: int) -> int:
    """For `count` mailboxes whose values have `bytes` bytes."""
    count = integer("count", count, UINT32)
    lsa_size = integer("lsa_size", lsa_size, _LSA_SIZES)
    size = integer("bytes", bytes, range(4, MUSTER_MAX_PACKET_BYTES + 1))
    if size % 4 != 0:
        raise InvalidArgumentError(f"bytes is {size}, but must be a multiple of 4")
    # A packet carries 12 bytes. Where 4 are left over, two mailboxes share one.
    packets = count * ((size + 4) // 12) + ((count + 1) // 2 if size % 12 == 4 else 0)
    return 32 * lsa_size * packets + 4 * count
