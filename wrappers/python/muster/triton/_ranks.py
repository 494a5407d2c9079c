"""Keeps ranks in step through work that may fail on only some of them."""

import contextlib
import hashlib
from collections.abc import Iterator

from muster._comm import Comm
from muster._errors import MismatchError, PeerError


class Ranks:
    """The ranks of `comm`, in one collective call. `action` completes "cannot ..."."""

    def __init__(self, comm: Comm, action: str) -> None:
        self.comm = comm
        self.action = action
        self._failure: Exception | None = None

    @contextlib.contextmanager
    def deferring(self) -> Iterator[None]:
        """Holds an exception back until the next `gather`, where the peers hear of it too."""
        try:
            yield
        except Exception as failure:
            self._failure = self._failure or failure

    def gather(self, *values: int) -> list[tuple[int, ...]]:
        """For each value, every rank's."""
        failed, *columns = zip(*self.comm._gather([bool(self._failure), *values]), strict=True)
        if self._failure:
            raise self._failure
        if any(failed):
            raise PeerError(
                f"cannot {self.action}: it failed on rank {failed.index(1)}, whose error gives "
                "the cause"
            )
        return columns

    def agree(self, what: str, text: str, value: int) -> int | None:
        """Raises unless `text` is equal on all ranks. Returns `value` if that is too."""
        digest = int.from_bytes(hashlib.sha256(text.encode()).digest()[:7], "little")
        digests, values = self.gather(digest, value)
        for rank, theirs in enumerate(digests):
            if theirs != digest:
                raise MismatchError(
                    f"cannot {self.action}: {what} must be equal on all ranks, but rank "
                    f"{self.comm.rank} has {text} and rank {rank} does not"
                )
        return value if len(set(values)) == 1 else None
