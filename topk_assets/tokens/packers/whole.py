"""Whole documents in each block, and padding after them. Every token is in one block.

A document longer than a block is cut into full blocks and a tail. Any other is one piece. The plan
(`patterns.py`) names no document: it says "the 7th piece of 180 tokens". So it is small whatever
the corpus, and `take` finds those pieces in one pass over the documents' lengths.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from topk_assets.text.columns import Array, compiled
from topk_assets.tokens.packers import patterns
from topk_assets.tokens.tokenized import TokenFile, offsets_of


class WholePacker:
    layout = "packed whole into seq_len blocks, with padding from `length` on"

    def __init__(self, files: Sequence[TokenFile], seq_len: int) -> None:
        self._files, self._seq_len = files, seq_len
        self._counts = np.zeros(seq_len + 1, np.int64)  # of the pieces of each length
        for file in files:
            full, tails = np.divmod(file.lengths(), seq_len)
            self._counts += np.bincount(tails[tails > 0], minlength=seq_len + 1)
            self._counts[seq_len] += full.sum()
        self._follow(patterns.fit(self._counts))

    def __len__(self) -> int:
        return int(self._first_blocks[-1])

    def spread(self, blocks: int) -> None:
        self._follow(patterns.spread(self._plan, blocks))

    def lengths(self, numbers: Array) -> Array:
        filled: Array = np.diff(offsets_of(self._slot_lengths)[self._first_slots])
        return filled[self._patterns_of(numbers)]

    def take(self, numbers: Array) -> Array:
        """One file is mapped at a time."""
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
            if len(mine):
                ids = np.asarray(np.memmap(file.path, file.dtype, "r"))
                _copy(ids, starts[mine] - low, lengths[mine], out.ravel(), targets[mine])
        return out

    def _follow(self, plan: list[patterns.Pattern]) -> None:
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


@compiled
def _copy(ids: Array, starts: Array, lengths: Array, out: Array, targets: Array) -> None:
    for piece in range(len(starts)):
        start, target, length = starts[piece], targets[piece], lengths[piece]
        out[target : target + length] = ids[start : start + length]
