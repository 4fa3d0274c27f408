"""A remote file as a seekable stream, fetched in ranges that grow while it is read in order."""

import io
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

READ_AHEAD_BYTES = 1 << 20
MAX_READ_AHEAD_BYTES = 32 << 20


def open_ranges(size: int, fetch: Callable[[int, int], bytes]) -> BinaryIO:
    """`fetch(offset, size)` returns exactly that many bytes."""
    return io.BufferedReader(_RangeReader(size, fetch), READ_AHEAD_BYTES)


class _RangeReader(io.RawIOBase):
    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._size = size
        self._fetch = fetch
        self._position = 0
        self._held = memoryview(b"")  # the last range fetched
        self._held_from = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer).cast("B")
        if not view or self._position >= self._size:
            return 0
        if not 0 <= self._position - self._held_from < len(self._held):
            self._fetch_ahead(len(view))
        part = self._held[self._position - self._held_from :][: len(view)]
        view[: len(part)] = part
        self._position += len(part)
        return len(part)

    def _fetch_ahead(self, wanted: int) -> None:
        """Doubling keeps a short read cheap, and a long one under a server's request quota."""
        # A short skip, such as over a table's other columns, still counts as reading in order.
        doubled = 2 * len(self._held)
        is_in_order = 0 <= self._position - self._held_from <= doubled
        ahead = min(doubled, MAX_READ_AHEAD_BYTES) if is_in_order else 0
        size = min(max(wanted, ahead), self._size - self._position)
        self._held = memoryview(self._fetch(self._position, size))
        self._held_from = self._position

    def readall(self) -> bytes:
        # The inherited one would start with a range of 8 KB.
        return b"".join(iter(lambda: self.read(max(self._size - self._position, 0)), b""))
