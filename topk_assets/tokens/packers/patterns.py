"""Bin packing from counts alone: which lengths share a block, and how many such blocks there are.

A block starts with the longest piece left, and takes the longest that still fits. If that would
leave more than a tolerance empty, it looks for two shorter pieces that fill more. The pattern is
then repeated, so the work grows with the number of different lengths and hardly with the corpus.

Short pieces are what fills gaps, and a low tolerance can use them up too early. So several
tolerances are tried; the last is plain best fit, which the result is therefore never worse than.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from topk_assets.text.columns import Array, compiled

_TOLERANCES = (*(n / 32 for n in range(9)), 1)  # as shares of a block
_FULL_ENOUGH = 0.995


class Pattern(NamedTuple):
    lengths: tuple[int, ...]
    blocks: int


def fit(counts: Array) -> list[Pattern]:
    """`counts[n]` pieces have n tokens. Its last index is the length of a block.

    >>> fit(np.array([0, 0, 4, 4, 0, 1]))
    [Pattern(lengths=(5,), blocks=1), Pattern(lengths=(3, 2), blocks=4)]
    """
    seq_len, tokens = len(counts) - 1, int(counts @ np.arange(len(counts)))
    tries = []
    for share in _TOLERANCES:
        tries.append(_fit(counts.copy(), int(share * seq_len)))
        if tokens >= _FULL_ENOUGH * seq_len * count_blocks(tries[-1]):
            break
    return min(tries, key=count_blocks)


def spread(patterns: list[Pattern], blocks: int) -> list[Pattern]:
    """Halves crowded blocks until there are that many, or until every piece is alone.

    >>> spread([Pattern((3, 2, 1), 4)], 5)
    [Pattern(lengths=(3, 2, 1), blocks=3), Pattern(lengths=(3, 1), blocks=1), \
Pattern(lengths=(2,), blocks=1)]
    """
    patterns = patterns.copy()
    while patterns and (missing := blocks - count_blocks(patterns)) > 0:
        crowded = max(patterns, key=lambda pattern: len(pattern.lengths))
        if len(lengths := crowded.lengths) == 1:
            break
        patterns.remove(crowded)
        if (halved := min(missing, crowded.blocks)) < crowded.blocks:
            patterns.append(Pattern(lengths, crowded.blocks - halved))
        patterns += Pattern(lengths[::2], halved), Pattern(lengths[1::2], halved)
    return patterns


def count_blocks(patterns: list[Pattern]) -> int:
    return sum(pattern.blocks for pattern in patterns)


def _fit(left: Array, tolerance: int) -> list[Pattern]:
    patterns, longest, block = [], len(left) - 1, np.empty_like(left)
    while size := _fill_block(left, longest, tolerance, block):
        lengths = block[:size].tolist()
        uses = Counter(lengths)
        more = min(int(left[length]) // times for length, times in uses.items())
        for length, times in uses.items():
            left[length] -= more * times
        patterns.append(Pattern(tuple(lengths), 1 + more))
        longest = lengths[0]
    return patterns


@compiled
def _fill_block(left: Array, longest: int, tolerance: int, block: Array) -> int:
    """Moves pieces from `left` into `block`, and returns how many."""
    size, room = 0, len(left) - 1
    while True:
        length = longest = _longest_within(left, min(room, longest))
        if not length:
            return size
        if size and tolerance < room - longest <= longest:
            length = _longer_of_best_pair(left, room, longest)
        block[size] = length
        left[length] -= 1
        size, room = size + 1, room - length


@compiled
def _longest_within(left: Array, most: int) -> int:
    while most and not left[most]:
        most -= 1
    return most


@compiled
def _longer_of_best_pair(left: Array, room: int, longest: int) -> int:
    """Of equally full pairs, the most plentiful. `longest` if no pair fills more than it does."""
    chosen, longer, most_filled, most_stock = longest, longest, longest, 0
    for shorter in range(1, room // 2 + 1):
        if left[shorter]:
            longer = _longest_within(left, min(longer, room - shorter))
            if longer == shorter and left[shorter] == 1:
                break
            filled, stock = shorter + longer, min(left[shorter], left[longer])
            if filled > most_filled or (filled == most_filled and stock > most_stock):
                chosen, most_filled, most_stock = longer, filled, stock
    return chosen
