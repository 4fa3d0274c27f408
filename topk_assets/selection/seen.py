"""The texts seen so far, as a table of 128-bit hashes in a memory-mapped file.

It takes 32 to 64 bytes of disk a text, and no memory that the system cannot take back.
"""

from pathlib import Path

import numpy as np

from topk_assets.text.columns import Array, compiled

_FIRST_SLOTS = 1 << 12


class Seen:
    def __init__(self, folder: Path) -> None:
        self._folder, self._count = folder, 0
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

    def _allocate(self, slots: int) -> Array:
        path = self._folder / "seen"
        path.unlink(missing_ok=True)  # the old table lives on for as long as it is mapped
        with path.open("wb") as file:  # in full: a sparse file on a full disk kills the process
            for _ in range(slots // _FIRST_SLOTS):
                file.write(bytes(16 * _FIRST_SLOTS))
        return np.asarray(np.memmap(path, np.uint64, "r+", shape=(slots, 2)))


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
