"""Documents as token ids: a batch in memory, a spool on disk, and a shuffle of spools."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from topk_assets.text.columns import Array

TOKENS_AT_ONCE = 1 << 23


@dataclass(frozen=True)
class Documents:
    ids: Array  # end to end, with any end tokens
    lengths: Array  # int64

    def take(self, rows: Array) -> "Documents":
        # Slices, because Arrow's `take` and NumPy's indexing hold 8 bytes a token besides.
        offsets = _offsets(self.lengths)
        spans = map(slice, offsets[rows].tolist(), offsets[rows + 1].tolist())
        return Documents(np.concatenate([self.ids[span] for span in spans]), self.lengths[rows])

    def cut(self, rows: Array) -> Iterator["Documents"]:
        """The pieces between these ascending row numbers, without a copy."""
        offsets = _offsets(self.lengths)
        for start, stop in pairwise(rows):
            yield Documents(self.ids[offsets[start] : offsets[stop]], self.lengths[start:stop])


@dataclass(frozen=True)
class Spool:
    """Documents waiting in two scratch files."""

    path: Path
    dtype: np.dtype[Any]

    @property
    def tokens(self) -> int:
        return self.path.stat().st_size // self.dtype.itemsize

    @property
    def _lengths_path(self) -> Path:
        return self.path.with_suffix(".lengths")

    def clear(self) -> None:
        self.path.write_bytes(b"")
        self._lengths_path.write_bytes(b"")

    def append(self, documents: Documents) -> None:
        with self.path.open("ab") as ids, self._lengths_path.open("ab") as lengths:
            ids.write(np.ascontiguousarray(documents.ids, self.dtype).data)
            lengths.write(np.ascontiguousarray(documents.lengths, np.int64).data)

    def drain(self, tokens_at_once: int) -> Iterator[Documents]:
        """The documents, in batches of about this size. The files are then deleted."""
        lengths = np.fromfile(self._lengths_path, np.int64)
        batch_numbers = _offsets(lengths)[:-1] // tokens_at_once
        firsts = np.flatnonzero(np.diff(batch_numbers, prepend=-1))
        with self.path.open("rb") as file:
            for start, stop in pairwise([*firsts, len(lengths)]):
                batch = lengths[start:stop]
                yield Documents(np.fromfile(file, self.dtype, batch.sum()), batch)
        self.path.unlink()
        self._lengths_path.unlink()


def in_order(spools: Iterable[Spool]) -> Iterator[Documents]:
    for spool in spools:
        yield from spool.drain(TOKENS_AT_ONCE)


def shuffled(spools: Sequence[Spool], seed: int, scratch: Path) -> Iterator[Documents]:
    """A uniform shuffle in two passes: deal into random piles on disk, then shuffle each pile."""
    random = np.random.default_rng(seed)
    count = -(-sum(spool.tokens for spool in spools) // TOKENS_AT_ONCE)
    piles = [Spool(scratch / f"pile-{number}.ids", spools[0].dtype) for number in range(count)]
    for pile in piles:
        pile.clear()
    for documents in in_order(spools):
        chosen = random.integers(count, size=len(documents.lengths))
        by_pile = documents.take(np.argsort(chosen, kind="stable"))
        edges = _offsets(np.bincount(chosen, minlength=count))
        for pile, piece in zip(piles, by_pile.cut(edges), strict=True):
            pile.append(piece)
    for pile in piles:
        for whole in pile.drain(pile.tokens + 1):
            yield whole.take(random.permutation(len(whole.lengths)))


def _offsets(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
