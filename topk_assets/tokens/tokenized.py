"""Documents as token ids: a batch in memory, and a file of them on disk."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np

from topk_assets.text.columns import Array

_LENGTH = np.dtype(np.uint32)


@dataclass(frozen=True)
class Tokenized:
    ids: Array  # end to end, with any end tokens
    lengths: Array  # int64

    def take(self, rows: Array) -> "Tokenized":
        # Slices, because Arrow's `take` and NumPy's indexing hold 8 bytes a token besides.
        offsets = offsets_of(self.lengths)
        spans = map(slice, offsets[rows].tolist(), offsets[rows + 1].tolist())
        return Tokenized(np.concatenate([self.ids[span] for span in spans]), self.lengths[rows])

    def cut(self, rows: Array) -> Iterator["Tokenized"]:
        """The runs between these ascending row numbers, without a copy."""
        offsets = offsets_of(self.lengths)
        for start, stop in pairwise(rows):
            yield Tokenized(self.ids[offsets[start] : offsets[stop]], self.lengths[start:stop])


@dataclass(frozen=True)
class TokenFile:
    """A file of bare ids, with a file of the documents' lengths beside it."""

    path: Path
    dtype: np.dtype[Any]

    @property
    def lengths_path(self) -> Path:
        return self.path.with_name(f"{self.path.name}.lengths")

    @property
    def tokens(self) -> int:
        return self.path.stat().st_size // self.dtype.itemsize

    @property
    def documents(self) -> int:
        return self.lengths_path.stat().st_size // _LENGTH.itemsize

    def lengths(self) -> Array:
        return np.fromfile(self.lengths_path, _LENGTH).astype(np.int64)

    def open(self) -> Tokenized:
        """The ids are mapped, not read."""
        if not self.tokens:  # an empty file cannot be mapped
            return Tokenized(np.zeros(0, self.dtype), self.lengths())
        return Tokenized(np.asarray(np.memmap(self.path, self.dtype, "r")), self.lengths())

    def batches(self, tokens_at_once: int) -> Iterator[Tokenized]:
        """The documents, in batches of about this size."""
        lengths = self.lengths()
        batch_numbers = offsets_of(lengths)[:-1] // tokens_at_once
        firsts = np.flatnonzero(np.diff(batch_numbers, prepend=-1))
        with self.path.open("rb") as file:
            for start, stop in pairwise([*firsts, len(lengths)]):
                batch = lengths[start:stop]
                yield Tokenized(np.fromfile(file, self.dtype, batch.sum()), batch)

    def write(self, batches: Iterable[Tokenized], *, append: bool = False) -> Self:
        mode = "ab" if append else "wb"
        with self.path.open(mode) as ids, self.lengths_path.open(mode) as lengths:
            for batch in batches:
                ids.write(np.ascontiguousarray(batch.ids, self.dtype).data)
                lengths.write(batch.lengths.astype(_LENGTH).data)
        return self

    def delete(self) -> None:
        self.path.unlink()
        self.lengths_path.unlink()


def offsets_of(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
