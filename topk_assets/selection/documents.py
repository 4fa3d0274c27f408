"""Judged documents: for each row, its split and the reason for which it is dropped, if any."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from topk_assets.selection.drops import Drops
from topk_assets.text.columns import Array, Texts
from topk_assets.vocabulary.rewriter import KEPT, VERDICT_NAMES


@dataclass(frozen=True)
class Documents:
    reasons: Array  # for each row, KEPT or a reason's name
    held_out: Array  # for each row
    kept: pa.RecordBatch  # the rows that are kept: `text`, and a story's columns once rewritten
    parts: Array  # for each row, 0. But a story's passages have a row each, numbered from 0.
    drops: Drops = field(default_factory=Drops)
    signatures: Array | None = None  # a line for each story, if near copies are looked for

    @property
    def is_kept(self) -> Array:
        return np.asarray(self.reasons == KEPT)

    @property
    def texts(self) -> Texts:
        return self.kept["text"].cast(pa.large_string())

    @property
    def stories(self) -> Array:
        return stories_of(self.parts)

    def rewritten(self, verdicts: Array, stories: pa.RecordBatch, rows: Array) -> "Documents":
        """Given what a rewriter made of the kept texts."""
        reasons, places = self.reasons.copy(), np.flatnonzero(self.is_kept)
        reasons[places] = VERDICT_NAMES[verdicts]
        copies = np.maximum(np.bincount(places[rows], minlength=len(reasons)), 1)
        story = np.repeat(np.arange(len(reasons)), copies)
        parts = np.arange(len(story)) - np.searchsorted(story, story)
        return Documents(reasons[story], self.held_out[story], stories, parts)

    def dropping(self, reason: str, unfit: Array) -> Self:
        """`unfit` has an entry for each row that is still kept."""
        if not unfit.any():
            return self
        reasons = self.reasons.copy()
        reasons[np.flatnonzero(self.is_kept)[unfit]] = reason
        return replace(self, reasons=reasons, kept=self.kept.filter(~unfit))


def stories_of(parts: Array) -> Array:
    """For each row, the number of its story."""
    return np.asarray(np.cumsum(parts == 0) - 1)


def tally(
    possible: Iterable[str], reasons: Array, held_out: Array, parts: Array | None = None
) -> Counter[str]:
    """Every count, zeros included. Add them up with `update`, which keeps the zeros.

    The counts are of stories. One that was cut into `parts` is kept if any of them is.
    """
    counts = Counter[str]()
    if parts is not None and parts.any():
        story, is_kept = stories_of(parts), reasons == KEPT
        has_kept = np.bincount(story, is_kept) > 0
        counts.update(f"passages_dropped_{why}" for why in reasons[has_kept[story] & ~is_kept])
        reasons, held_out = np.where(has_kept, KEPT, reasons[parts == 0]), held_out[parts == 0]
    found, validation = Counter(reasons.tolist()), Counter(reasons[held_out].tolist())
    counts.update(read=len(reasons), kept=found[KEPT])
    counts["read_train"] = len(reasons) - validation.total()
    counts["kept_train"] = found[KEPT] - validation[KEPT]
    counts["read_validation"], counts["kept_validation"] = validation.total(), validation[KEPT]
    for reason in dict.fromkeys([*possible, *found]):
        if reason != KEPT:
            counts[f"dropped_{reason}"] = found[reason]
    return counts


def zero_counts(possible: Iterable[str]) -> Counter[str]:
    return tally(possible, np.zeros(0, object), np.zeros(0, np.bool_))


def dropped_by_reason(counts: Mapping[str, Any]) -> dict[str, int]:
    return {k.removeprefix("dropped_"): n for k, n in counts.items() if k.startswith("dropped_")}


def describe_drops(counts: Mapping[str, Any]) -> str:
    return ", ".join(f"{n:,} {why}" for why, n in dropped_by_reason(counts).items() if n) or "none"
