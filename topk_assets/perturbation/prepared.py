"""What the languages of one family share for one shard, and its scratch file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from topk_assets.perturbation.sentences import Sentences
from topk_assets.text.columns import Array

Family = Literal["shuffle", "reverse", "hop"]

# The last two count the tokens of its sentence that come before the marker.
VERB = np.dtype(
    [("sentence", "i8"), ("is_plural", "u1"), ("after_verb", "i4"), ("after_words", "i4")]
)


@dataclass(frozen=True)
class Prepared:
    family: Family
    sentences: Sentences  # those that stay, without markers
    markers: Array  # the ids of the family's markers
    verbs: Array  # of VERB, in reading order; only hop has any

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            np.savez(
                file,
                family=self.family,
                ids=self.sentences.ids,
                lengths=self.sentences.lengths,
                markers=self.markers,
                verbs=self.verbs,
            )

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as saved:
            sentences = Sentences(saved["ids"], saved["lengths"])
            return cls(saved["family"].item(), sentences, saved["markers"], saved["verbs"])


def saved_lengths(path: Path) -> Array:
    """The sentence lengths in a saved file, without reading its tokens."""
    with np.load(path) as saved:
        return np.asarray(saved["lengths"])
