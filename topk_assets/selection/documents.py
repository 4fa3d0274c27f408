"""Judged documents: for each row, its split and the reason for which it is dropped, if any."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from topk_assets.text.columns import Array, Texts
from topk_assets.vocabulary.rewriter import KEPT

_SYMBOL = "symbol "
_SYMBOLS_COUNTED, _SYMBOLS_SHOWN = 20, 5


@dataclass(frozen=True)
class Documents:
    reasons: Array  # for each row, KEPT or a reason's name
    held_out: Array  # for each row
    kept: pa.RecordBatch  # the rows that are kept: `text`, and a story's columns once rewritten
    symbols: Mapping[int, str] = field(default_factory=dict)  # by row, those that dropped it

    @property
    def is_kept(self) -> Array:
        return np.asarray(self.reasons == KEPT)

    @property
    def texts(self) -> Texts:
        return self.kept["text"].cast(pa.large_string())

    def dropping(self, reason: str, unfit: Array) -> Self:
        """`unfit` has an entry for each row that is still kept."""
        if not unfit.any():
            return self
        reasons = self.reasons.copy()
        reasons[np.flatnonzero(self.is_kept)[unfit]] = reason
        return replace(self, reasons=reasons, kept=self.kept.filter(~unfit))


def tally(possible: Iterable[str], reasons: Array, held_out: Array) -> Counter[str]:
    """Every count, zeros included. Add them up with `update`, which keeps the zeros."""
    found, validation = Counter(reasons.tolist()), Counter(reasons[held_out].tolist())
    counts = Counter(read=len(reasons), kept=found[KEPT])
    counts["read_train"] = len(reasons) - validation.total()
    counts["kept_train"] = found[KEPT] - validation[KEPT]
    counts["read_validation"], counts["kept_validation"] = validation.total(), validation[KEPT]
    for reason in dict.fromkeys([*possible, *found]):
        if reason != KEPT:
            counts[f"dropped_{reason}"] = found[reason]
    return counts


def tally_symbols(symbols: Mapping[int, str], rows: float = math.inf) -> Counter[str]:
    """For each symbol, the documents among the first `rows` that were dropped for it."""
    return Counter(_SYMBOL + each for row in symbols if row < rows for each in symbols[row])


def with_commonest_symbols(counts: Counter[str]) -> dict[str, int]:
    """The counts, less those of the rarer symbols, of which a web corpus has thousands."""
    rare = {_SYMBOL + each for each, _ in commonest_symbols(counts)[_SYMBOLS_COUNTED:]}
    return {name: count for name, count in counts.items() if name not in rare}


def commonest_symbols(counts: Mapping[str, Any]) -> list[tuple[str, int]]:
    found = [(k.removeprefix(_SYMBOL), n) for k, n in counts.items() if k.startswith(_SYMBOL)]
    return sorted(found, key=lambda pair: (-pair[1], pair[0]))


def describe_symbols(counts: Mapping[str, Any]) -> str:
    """
    >>> describe_symbols({"symbol #": 2, "symbol \\u200d": 30})
    'U+200D (30), # (2)'
    """
    return ", ".join(
        f"{each if each.isprintable() else f'U+{ord(each):04X}'} ({count:,})"
        for each, count in commonest_symbols(counts)[:_SYMBOLS_SHOWN]
    )


def zero_counts(possible: Iterable[str]) -> Counter[str]:
    return tally(possible, np.zeros(0, object), np.zeros(0, np.bool_))


def dropped_by_reason(counts: Mapping[str, Any]) -> dict[str, int]:
    return {k.removeprefix("dropped_"): n for k, n in counts.items() if k.startswith("dropped_")}


def describe_drops(counts: Mapping[str, Any]) -> str:
    return ", ".join(f"{n:,} {why}" for why, n in dropped_by_reason(counts).items() if n) or "none"
