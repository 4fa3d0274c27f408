"""Sentences on disk, and their seeded shuffle into one token stream.

Each sentence's place in the stream is worked out from the lengths alone. The stream is then filled
a window at a time, by reading through the pieces. The window grows with the number of sentences,
so the number of passes depends on their mean length and not on the size of the corpus.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from topk_assets.perturbation.sentences import Sentences
from topk_assets.text.columns import Array, compiled

_LENGTH = np.dtype(np.uint32)
_WINDOW_TOKENS_A_SENTENCE = 4
_SMALLEST_WINDOW = 1 << 24


@dataclass(frozen=True)
class Piece:
    """A file of bare ids, with a file of sentence lengths beside it."""

    path: Path
    dtype: np.dtype[Any]
    sentences: int
    tokens: int

    def open(self) -> Sentences:
        """The ids are mapped, not read."""
        if not self.tokens:  # an empty file cannot be mapped
            return Sentences(np.zeros(0, self.dtype), self.lengths())
        ids = np.memmap(self.path, self.dtype, "r", shape=self.tokens)
        return Sentences(np.asarray(ids), self.lengths())

    def lengths(self) -> Array:
        return np.fromfile(_lengths_path(self.path), _LENGTH).astype(np.int64)


def write_piece(path: Path, batches: Iterable[Sentences], dtype: np.dtype[Any]) -> Piece:
    sentences = tokens = 0
    with path.open("wb") as ids, _lengths_path(path).open("wb") as lengths:
        for batch in batches:
            ids.write(batch.ids.astype(dtype, casting="safe", copy=False).data)
            lengths.write(batch.lengths.astype(_LENGTH).data)
            sentences, tokens = sentences + len(batch), tokens + len(batch.ids)
    return Piece(path, dtype, sentences, tokens)


def pack(pieces: Sequence[Piece], path: Path, *, seed: int, end_id: int) -> int:
    """Writes the shuffled sentences as bare ids, each with `end_id` after it. Returns how many.

    The order is what `default_rng(seed).shuffle` gives for the list of all the sentences.
    """
    total = sum(piece.tokens + piece.sentences for piece in pieces)
    with path.open("wb") as file:
        if total:
            targets = _targets(pieces, seed)
            firsts = np.cumsum([piece.sentences for piece in pieces[:-1]], dtype=np.int64)
            size = max(_WINDOW_TOKENS_A_SENTENCE * len(targets), _SMALLEST_WINDOW)
            for low in range(0, total, size):
                window = np.full(min(size, total - low), end_id, pieces[0].dtype)
                for piece, places in zip(pieces, np.split(targets, firsts), strict=True):
                    sentences = piece.open()
                    _scatter(sentences.ids, sentences.lengths, places, window, low)
                file.write(window.data)
    return total


def _lengths_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.lengths")


def _targets(pieces: Sequence[Piece], seed: int) -> Array:
    """Where each sentence starts in the stream."""
    sizes = np.concatenate([piece.lengths() + 1 for piece in pieces])
    _sizes_to_starts(sizes, np.random.default_rng(seed).permutation(len(sizes)))
    return sizes


@compiled
def _sizes_to_starts(sizes: Array, order: Array) -> None:
    start = 0
    for sentence in order:
        sizes[sentence], start = start, start + sizes[sentence]


@compiled
def _scatter(ids: Array, lengths: Array, targets: Array, window: Array, low: int) -> None:
    start = 0
    for row in range(len(lengths)):
        target = targets[row] - low
        for at in range(max(-target, 0), min(lengths[row], len(window) - target)):
            window[target + at] = ids[start + at]
        start += lengths[row]
