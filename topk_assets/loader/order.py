"""An epoch's order as a function of position, so that it is never held in memory.

A Feistel network permutes the numbers below a power of four. A result beyond the last block goes
through again until it is inside (cycle walking): under four passes on average. It uses none of
NumPy's generators, whose streams may change between versions, so a saved state stays exact.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

_LEAST_HALF_BITS = 4  # narrower networks favour some orders


def shuffled(positions: NDArray[np.int64], total: int, seed: int, epoch: int) -> NDArray[np.int64]:
    """The blocks, out of `total`, that stand at `positions` in this epoch's order.

    >>> shuffled(np.arange(8), 8, seed=0, epoch=0).tolist()
    [1, 7, 3, 4, 2, 5, 6, 0]
    """
    keys = np.frombuffer(hashlib.sha512(f"{seed} {epoch}".encode()).digest(), "<u8")
    half_bits = max(((total - 1).bit_length() + 1) // 2, _LEAST_HALF_BITS)
    numbers = _permute(positions.astype(np.uint64), half_bits, keys)
    outside = np.flatnonzero(numbers >= total)
    while len(outside):
        numbers[outside] = _permute(numbers[outside], half_bits, keys)
        outside = outside[numbers[outside] >= total]
    return numbers.astype(np.int64)


def _permute(
    numbers: NDArray[np.uint64], half_bits: int, keys: NDArray[np.uint64]
) -> NDArray[np.uint64]:
    left, right = numbers >> half_bits, numbers & ((1 << half_bits) - 1)
    for key in keys:
        mixed = (right + key) * 0xBF58476D1CE4E5B9  # SplitMix64's multipliers
        mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB
        left, right = right, left ^ (mixed >> (64 - half_bits))
    return ((left << half_bits) | right).astype(np.uint64, copy=False)
