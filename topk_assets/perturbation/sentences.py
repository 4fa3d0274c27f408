"""Sentences as token ids, and the little that this part needs from a tokenizer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from topk_assets.text.columns import Array, Texts


class TextEncoder(Protocol):
    def encode(self, texts: Texts) -> tuple[Array, Array]:
        """All the ids, and how many each text has."""

    @property
    def dtype(self) -> np.dtype[Any]: ...


@dataclass(frozen=True)
class Sentences:
    ids: Array  # of all sentences, end to end
    lengths: Array

    @classmethod
    def joined(cls, parts: Sequence["Sentences"]) -> Self:
        return cls(
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.lengths for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def ends(self) -> Array:
        return np.cumsum(self.lengths, dtype=np.int64)

    @property
    def starts(self) -> Array:
        return np.asarray(self.ends - self.lengths)

    def owners(self, positions: Array) -> Array:
        """The sentence that each position in `ids` lies in."""
        return np.searchsorted(self.ends, positions, side="right")

    def filter(self, keep: Array) -> "Sentences":
        return Sentences(self.ids[np.repeat(keep, self.lengths)], self.lengths[keep])

    def insert(self, owners: Array, places: Array, ids: Array) -> "Sentences":
        """With each id put into its owner's sentence, after that many of the present tokens."""
        return Sentences(
            np.insert(self.ids, self.starts[owners] + places, ids),
            self.lengths + np.bincount(owners, minlength=len(self)),
        )
