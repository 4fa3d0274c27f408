"""The texts seen so far, as a table of 128-bit hashes in a memory-mapped file.

It takes 32 to 64 bytes of disk a text, and no memory that the system cannot take back.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np

from topk_assets.text.columns import Array, compiled

_FIRST_SLOTS = 1 << 12
_BYTES_A_WRITE = 1 << 16


class Seen:
    def __init__(self, folder: Path) -> None:
        self._path, self._count = folder / "seen", 0
        self._table = self._allocate(_FIRST_SLOTS)

    def find_copies(self, hashes: Array) -> Array:
        """Which hashes were added before, or come earlier in this array. Adds none."""
        own = np.zeros((_slots_for(len(hashes)), 2), np.uint64)
        return np.asarray(_probe(self._table, hashes, False) | _probe(own, hashes, True))

    def add(self, hashes: Array) -> None:
        if (slots := _slots_for(self._count + len(hashes))) > len(old := self._table):
            self._table = self._allocate(slots)
            for start in range(0, len(old), 1 << 20):
                part = old[start : start + (1 << 20)]
                _probe(self._table, part[part[:, 1] > 0], True)
        self._count += int((~_probe(self._table, hashes, True)).sum())

    def shared(self) -> Path:
        """The table, for `are_in` in any process. Nothing may be added afterwards."""
        self._mapped.flush()
        return self._path

    def _allocate(self, slots: int) -> Array:
        self._mapped = mapped_zeros(self._path, np.uint64, (slots, 2))
        return np.asarray(self._mapped)


def are_in(table: Path, hashes: Array) -> Array:
    return _probe(np.asarray(np.memmap(table, np.uint64, "c")).reshape(-1, 2), hashes, False)


def mapped_zeros(path: Path, kind: type, shape: tuple[int, int]) -> "np.memmap[Any, Any]":
    size = math.prod(shape) * np.dtype(kind).itemsize
    path.unlink(missing_ok=True)  # an old table lives on for as long as it is mapped
    with path.open("wb") as file:  # in full: a sparse file on a full disk kills the process
        for start in range(0, size, _BYTES_A_WRITE):
            file.write(bytes(min(_BYTES_A_WRITE, size - start)))
    return np.memmap(path, kind, "r+", shape=shape)


def _slots_for(count: int) -> int:
    return 1 << (2 * count).bit_length()


@compiled
def _probe(table: Array, hashes: Array, insert: bool) -> Array:
    found = np.zeros(len(hashes), np.bool_)
    mask = len(table) - 1
    for row in range(len(hashes)):
        first, second = hashes[row, 0], hashes[row, 1]
        slot = np.int64(first >> np.uint64(1)) & mask
        while table[slot, 1] != 0 and not found[row]:
            found[row] = table[slot, 0] == first and table[slot, 1] == second
            slot = (slot + 1) & mask
        if insert and not found[row]:
            table[slot, 0], table[slot, 1] = first, second
    return found
