"""Runs of words as single bits in a file, to rule out a near copy for less than a signature costs.

Runs that share a bit can only make a text look more familiar than it is, never less.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from topk_assets.selection.seen import mapped_zeros
from topk_assets.text.columns import Array, compiled
from topk_assets.text.runs import Hashes

_SLOT_BITS = 12  # for telling a text's own runs apart


@dataclass(frozen=True)
class KnownRuns:
    path: Path

    @classmethod
    def write(cls, path: Path, batches: Iterable[Hashes], least_bytes: int) -> Self:
        bits = mapped_zeros(path, np.uint8, (1, 1 << least_bytes.bit_length()))
        for runs in batches:
            _set(np.asarray(bits[0]), runs.values)
        bits.flush()
        return cls(path)

    def may_hold(self, runs: Hashes, share: float) -> Array:
        """For each text, whether at least this share of its distinct runs may be known."""
        return _may_hold(np.asarray(np.memmap(self.path, np.uint8, "c")), *runs, share)

    def holding(self, batches: Iterable[Hashes], share: float) -> Iterator[Hashes]:
        return (runs.filter(self.may_hold(runs, share)) for runs in batches)


@compiled
def _place(bits: Array, run: np.uint64) -> tuple[np.uint64, np.uint64]:
    return (run >> np.uint64(3)) & np.uint64(len(bits) - 1), run & np.uint64(7)


@compiled
def _set(bits: Array, runs: Array) -> None:
    for run in runs:
        byte, bit = _place(bits, run)
        bits[byte] |= np.uint64(1) << bit


@compiled
def _may_hold(bits: Array, runs: Array, offsets: Array, share: float) -> Array:
    """A run that comes again is not counted again, so a long refrain cannot hide a copy."""
    may_hold = np.ones(len(offsets) - 1, np.bool_)
    last_row = np.full(1 << _SLOT_BITS, -1, np.int32)
    for row in range(len(may_hold)):
        own = runs[offsets[row] : offsets[row + 1]]
        unknown, most = 0, math.ceil((1 - share) * len(own))
        for at in range(len(own)):
            byte, bit = _place(bits, own[at])
            slot = own[at] >> np.uint64(64 - _SLOT_BITS)
            unknown += ((bits[byte] >> bit) & np.uint64(1) == 0) & (last_row[slot] != row)
            last_row[slot] = row
            if unknown > most:
                may_hold[row] = False
                break
    return may_hold
