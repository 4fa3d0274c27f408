"""A remote file as a seekable stream, in which each read fetches one range."""

import io
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

READ_AHEAD_BYTES = 1 << 20


def open_ranges(size: int, fetch: Callable[[int, int], bytes]) -> BinaryIO:
    """`fetch(offset, size)` returns exactly that many bytes."""
    return io.BufferedReader(_RangeReader(size, fetch), READ_AHEAD_BYTES)


class _RangeReader(io.RawIOBase):
    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._size = size
        self._fetch = fetch
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer).cast("B")
        size = min(len(view), self._size - self._position)
        if size <= 0:
            return 0
        view[:size] = self._fetch(self._position, size)
        self._position += size
        return size

    def readall(self) -> bytes:
        # The inherited one would fetch 8 KB at a time.
        return self.read(max(self._size - self._position, 0))
