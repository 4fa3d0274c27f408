"""What training stories must stay clear of, in files that workers share."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from topk_assets.selection.known_runs import KnownRuns
from topk_assets.selection.seen import are_in
from topk_assets.selection.similar import SharedSimilar, runs_of, sign, sign_runs
from topk_assets.text.columns import Array, Texts, hash_texts
from topk_assets.text.runs import Hashes

# Below the usual 0.8, which a story of 40 words misses if one of them is changed.
LEAK_THRESHOLD = 0.6
# Stories open alike: with the usual 13 words, 1,000 real ones would rule out 15% of all others.
RUN_WORDS, FEWEST_WORDS = 20, 5
# The leak check's table is never smaller, so it compares no story that a guard passed over.
KNOWN_BYTES = (1 << 21) - 1

NEAR_VALIDATION, AVOIDED, LATE_VALIDATION = "near_validation", "avoided", "late_validation"
IN_VALIDATION = "in_validation"
MEANINGS = {
    IN_VALIDATION: "It is a training story with the same final text as a held-out one.",
    NEAR_VALIDATION: "It is a training story that nearly copies a held-out one.",
    AVOIDED: (
        f"It is a training story that shares {RUN_WORDS} words in a row, or the whole of a shorter "
        "text, with a source in clean.decontaminate."
    ),
    LATE_VALIDATION: (
        "It would be held out, but was read only to make up for stories that clean.decontaminate "
        "dropped, and that leaves validation as it is."
    ),
}


@dataclass(frozen=True)
class Runs:
    """The runs of words of the sources to avoid."""

    table: Path  # of a `Seen`
    lengths: tuple[int, ...]

    def are_shared_by(self, texts: Texts) -> Array:
        words, found = Hashes.of_words(texts), np.zeros(len(texts), np.bool_)
        for length in self.lengths:
            runs = words.runs(length)
            shared = np.flatnonzero(are_in(self.table, widened(runs.values)))
            found[np.searchsorted(runs.offsets, shared, side="right") - 1] = True
        return found


@dataclass(frozen=True)
class Guard:
    validation: SharedSimilar
    final_texts: Path  # a `Seen` of the held-out rows, once rewritten
    known: KnownRuns | None = None  # of the held-out stories. It spares most stories a signature.
    avoided: Runs | None = None
    is_closed: bool = False  # to held-out stories that `validation` lacks

    def __call__(self, texts: Texts, signatures: Array | None, held_out: Array) -> dict[str, Array]:
        """For each reason, which of the texts it drops. The first that applies counts."""
        unfit = {NEAR_VALIDATION: ~held_out & self._are_near(texts, signatures)}
        if self.avoided:
            unfit[AVOIDED] = ~held_out & self.avoided.are_shared_by(texts)
        if self.is_closed:
            late = unfit[LATE_VALIDATION] = held_out.copy()
            late[held_out] = ~self.validation.holds_same(sign(texts.filter(held_out)))
        return unfit

    def are_held_out(self, final_texts: Texts) -> Array:
        return are_in(self.final_texts, hash_texts(final_texts))

    def _are_near(self, texts: Texts, signatures: Array | None) -> Array:
        if signatures is not None or not self.known:
            return self.validation.holds_near(sign(texts) if signatures is None else signatures)
        runs = runs_of(texts)
        is_near = self.known.may_hold(runs, LEAK_THRESHOLD)
        is_near[is_near.copy()] = self.validation.holds_near(sign_runs(runs.filter(is_near)))
        return is_near


def runs_to_avoid(texts: Texts) -> tuple[Array, Array]:
    """The hashes of the runs, and for each text their length, which is 0 if it is too short."""
    words = Hashes.of_words(texts)
    lengths = np.minimum(words.counts, RUN_WORDS) * (words.counts >= FEWEST_WORDS)
    runs = words.runs(RUN_WORDS)
    return runs.values[np.repeat(lengths > 0, runs.counts)], lengths


def widened(hashes: Array) -> Array:
    """As `Seen` takes them."""
    return np.column_stack([hashes, np.ones_like(hashes)])
