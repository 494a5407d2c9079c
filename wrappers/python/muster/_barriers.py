"""Named barriers."""

import contextlib
from collections.abc import Callable

from muster._errors import InvalidArgumentError
from muster._monitor import Monitored


def encode_name(name: str) -> bytes:
    if isinstance(name, str) and name and "\0" not in name:
        with contextlib.suppress(UnicodeEncodeError):
            return name.encode()
    raise InvalidArgumentError(f"the name is {name!r}, but must be text with no null character")


class Barriers:
    """The indices 0 to `size` - 1 of each kind of barrier on each team, which nothing else uses.

    They come from `Comm.reserve`, and last until the Comm is closed.
    """

    def __init__(
        self, comm: Monitored, device_handle: int, name: str, size: int, lend: Callable[[], int]
    ) -> None:
        self.name = name
        self.size = size
        self._comm = comm
        self._device_handle = device_handle
        self._lend = lend

    @property
    def device_handle(self) -> int:
        """Kernels take it in place of the Comm's."""
        self._require_open()
        return self._device_handle

    def lend(self) -> int:
        """What a C++ extension passes to `muster::borrow_barriers`."""
        self._require_open()
        return self._lend()

    def _require_open(self) -> None:
        if self._comm.closed:
            raise InvalidArgumentError(f"the Comm of the barriers {self.name!r} is closed")
