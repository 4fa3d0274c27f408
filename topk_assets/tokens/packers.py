"""Packers: each turns a split's tokenized documents into numbered blocks of one length."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from topk_assets.engine.texts import Array, compiled
from topk_assets.tokens.tokenized import TokenFile, offsets_of

_TOLERANCES = (*(n / 32 for n in range(9)), 1)  # as shares of a block
_FULL_ENOUGH = 0.995


class Packer(Protocol):
    """It is sent to the workers, so it holds paths and positions, and no ids."""

    layout: str  # for meta.json, such as "cut into seq_len blocks"

    def __len__(self) -> int:
        """The number of blocks."""

    def take(self, numbers: Array) -> Array:
        """The blocks with these numbers, in this order, one a row."""


@runtime_checkable
class PaddingPacker(Packer, Protocol):
    """Its blocks need not be full. What `take` has after a block's length becomes padding."""

    def lengths(self, numbers: Array) -> Array:
        """How many tokens each of these blocks holds."""

    def spread(self, blocks: int) -> None:
        """Use more blocks for the same documents: that many, or as near to it as they allow."""


class StreamPacker:
    """The documents end to end, cut every `seq_len` tokens. The last partial block is dropped."""

    layout = "cut into seq_len blocks"

    def __init__(self, files: Sequence[TokenFile], seq_len: int) -> None:
        self._files, self._seq_len = files, seq_len
        self._sizes = [file.tokens for file in files]

    def __len__(self) -> int:
        return sum(self._sizes) // self._seq_len

    def take(self, numbers: Array) -> Array:
        seq_len, dtype = self._seq_len, self._files[0].dtype
        out, rows = np.empty((len(numbers), seq_len), dtype), np.argsort(numbers)
        starts, low = numbers[rows] * seq_len, 0
        for file, size in zip(self._files, self._sizes, strict=True):
            mine = slice(*starts.searchsorted([low - seq_len + 1, low + size]))
            # The part of each block that is in this file.
            firsts = np.maximum(starts[mine], low)
            lengths = np.minimum(starts[mine] + seq_len, low + size) - firsts
            targets = rows[mine] * seq_len + firsts - starts[mine]
            file.read_into(out, targets, firsts - low, lengths)
            low += size
        return out


class Pattern(NamedTuple):
    lengths: tuple[int, ...]
    blocks: int


class WholePacker:
    """Whole documents in each block, and padding after them. Every token is in one block.

    A document longer than a block is cut into full blocks and a tail. Any other is one piece. The
    plan names no document: it says "the 7th piece of 180 tokens". So it is small whatever the
    corpus, and `take` finds those pieces in one pass over the documents' lengths.
    """

    layout = "packed whole into seq_len blocks, with padding from `length` on"

    def __init__(self, files: Sequence[TokenFile], seq_len: int) -> None:
        self._files, self._seq_len = files, seq_len
        self._counts = np.zeros(seq_len + 1, np.int64)  # of the pieces of each length
        for file in files:
            full, tails = np.divmod(file.lengths(), seq_len)
            self._counts += np.bincount(tails[tails > 0], minlength=seq_len + 1)
            self._counts[seq_len] += full.sum()
        self._follow(fit(self._counts))

    def __len__(self) -> int:
        return int(self._first_blocks[-1])

    def spread(self, blocks: int) -> None:
        self._follow(spread(self._plan, blocks))

    def lengths(self, numbers: Array) -> Array:
        filled: Array = np.diff(offsets_of(self._slot_lengths)[self._first_slots])
        return filled[self._patterns_of(numbers)]

    def take(self, numbers: Array) -> Array:
        rows, lengths, pieces = self._pieces_in(numbers)
        starts, is_tail = self._locate(pieces)
        # A tail goes first, or it would look like a story that starts in mid-sentence.
        order = np.lexsort((starts, ~is_tail, rows))
        rows, lengths, starts = rows[order], lengths[order], starts[order]
        before = offsets_of(lengths)[:-1]
        targets = rows * self._seq_len + before - before[rows.searchsorted(rows)]

        out = np.zeros((len(numbers), self._seq_len), self._files[0].dtype)
        edges = offsets_of(np.array([file.tokens for file in self._files]))
        order = np.argsort(starts)
        by_file = np.split(order, starts[order].searchsorted(edges[1:-1]))
        for file, low, mine in zip(self._files, edges[:-1], by_file, strict=True):
            file.read_into(out, targets[mine], starts[mine] - low, lengths[mine])
        return out

    def _follow(self, plan: list[Pattern]) -> None:
        """A slot is one length of one pattern. Its blocks get pieces of consecutive numbers."""
        self._plan = plan
        blocks = np.array([pattern.blocks for pattern in plan], np.int64)
        slots = np.array([len(pattern.lengths) for pattern in plan], np.int64)
        self._first_blocks, self._first_slots = offsets_of(blocks), offsets_of(slots)
        self._slot_lengths = np.fromiter(chain.from_iterable(p.lengths for p in plan), np.int64)
        # Pieces are numbered by length, and then in reading order.
        by_length = np.argsort(self._slot_lengths, kind="stable")
        self._first_pieces = np.empty_like(by_length)
        self._first_pieces[by_length] = offsets_of(blocks.repeat(slots)[by_length])[:-1]

    def _patterns_of(self, numbers: Array) -> Array:
        return self._first_blocks.searchsorted(numbers, side="right") - 1

    def _pieces_in(self, numbers: Array) -> tuple[Array, Array, Array]:
        """For each piece of these blocks: its row among them, its length and its number."""
        chosen = self._patterns_of(numbers)
        sizes = np.diff(self._first_slots)[chosen]
        rows = np.arange(len(numbers)).repeat(sizes)
        slots = np.arange(len(rows)) + (self._first_slots[chosen] - offsets_of(sizes)[:-1])[rows]
        repeats = numbers - self._first_blocks[chosen]
        return rows, self._slot_lengths[slots], self._first_pieces[slots] + repeats[rows]

    def _locate(self, pieces: Array) -> tuple[Array, Array]:
        """Where each starts in the files end to end, and whether its document starts earlier."""
        wanted, back = np.unique(pieces, return_inverse=True)
        starts, is_tail = np.empty_like(wanted), np.empty(len(wanted), np.bool_)
        upcoming = offsets_of(self._counts)[:-1]
        cursors, wanted, start = wanted.searchsorted(upcoming), np.append(wanted, -1), 0
        for file in self._files:
            start = _scan(file.lengths(), start, upcoming, cursors, wanted, starts, is_tail)
        return starts[back], is_tail[back]


# By the name that `blocks.packing` gives. Each takes the files, in order, and the block length.
PACKERS: dict[str, Callable[[Sequence[TokenFile], int], Packer]] = {
    "stream": StreamPacker,
    "whole": WholePacker,
}


@compiled
def _scan(
    lengths: Array,
    start: int,
    upcoming: Array,
    cursors: Array,
    wanted: Array,
    starts: Array,
    is_tail: Array,
) -> int:
    """By length, `upcoming` has its next piece's number, and `cursors` its next in `wanted`."""
    seq_len = len(upcoming) - 1
    for whole in lengths:
        for done in range(0, whole, seq_len):
            length = min(whole - done, seq_len)
            at = cursors[length]
            if wanted[at] == upcoming[length]:
                starts[at], is_tail[at] = start + done, done > 0
                cursors[length] += 1
            upcoming[length] += 1
        start += whole
    return start


def fit(counts: Array) -> list[Pattern]:
    """`counts[n]` pieces have n tokens. Its last index is the length of a block.

    A block starts with the longest piece left, and takes the longest that still fits. If that would
    leave more than a tolerance empty, it looks for two shorter pieces that fill more. The pattern
    is then repeated, so the work grows with the number of different lengths, not with the corpus.

    Short pieces are what fills gaps, and a low tolerance can use them up too early. So several are
    tried; the last is plain best fit, which the result is therefore never worse than.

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
    missing = blocks - count_blocks(patterns)
    while patterns and missing > 0:
        crowded = max(patterns, key=lambda pattern: len(pattern.lengths))
        lengths, halved = crowded.lengths, min(missing, crowded.blocks)
        if len(lengths) == 1:
            break
        patterns.remove(crowded)
        missing -= halved
        if halved < crowded.blocks:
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
