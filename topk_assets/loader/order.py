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
    # Each round's function, as a table over all that a half can be: about the root of `total`.
    halves = np.arange(1 << half_bits, dtype=np.uint64)
    mixed = (halves + keys[:, None]) * 0xBF58476D1CE4E5B9  # SplitMix64's multipliers
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB
    rounds = (mixed >> (64 - half_bits)).astype(np.int64)
    numbers = _permute(positions, half_bits, rounds)
    outside = np.flatnonzero(numbers >= total)
    while len(outside):
        numbers[outside] = again = _permute(numbers[outside], half_bits, rounds)
        outside = outside[again >= total]
    return numbers


def _permute(
    numbers: NDArray[np.int64], half_bits: int, rounds: NDArray[np.int64]
) -> NDArray[np.int64]:
    left, right = numbers >> half_bits, numbers & ((1 << half_bits) - 1)
    for table in rounds:
        left, right = right, left ^ table[right]
    return (left << half_bits) | right
