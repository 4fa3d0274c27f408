"""A batch of judged rows, and the account of those that were dropped.

Each row has a split and a reason, which is KEPT or says why it went. The reasons are counted, a few
texts of each are noted, and the commonest decides the advice when nothing is kept.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from topk_assets.engine.texts import Array, Texts
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.rewriter import KEPT, VERDICT_NAMES

FOLDER = "dropped"
EXAMPLES = 20  # of each reason, in each shard or each source of a mix
_CHARACTERS = 4000
_SYMBOL = "symbol "
_SYMBOLS_COUNTED, _SYMBOLS_SHOWN = 20, 5

NOT_DRAWN, NOT_IN_EVERY_ARM = "not_drawn", "not_in_every_arm"
DRAW_REASONS = {
    NOT_DRAWN: "The study needed fewer stories, and its random draw passed this one over.",
    NOT_IN_EVERY_ARM: "Another arm of the study lacks it, and all must have it or none.",
}


class Example(NamedTuple):
    id: int
    text: str
    symbols: str


@dataclass
class Drops:
    """The symbols to blame for dropped rows, and the first few texts of each reason."""

    symbols: dict[int, str] = field(default_factory=dict)  # by story id
    examples: dict[str, list[Example]] = field(default_factory=dict)  # by reason

    def note(self, reason: str, ids: list[int], texts: Texts) -> None:
        self.examples[reason] = [
            Example(id, text[:_CHARACTERS], self.symbols.get(id, ""))
            for id, text in zip(ids[:EXAMPLES], texts[:EXAMPLES].to_pylist(), strict=True)
        ]

    def add(self, later: "Drops", *, before: float = math.inf, shift: int = 0) -> None:
        """Those with an id below `before`, which is then moved by `shift`."""
        self.symbols |= {id + shift: each for id, each in later.symbols.items() if id < before}
        for reason, examples in later.examples.items():
            moved = [each._replace(id=each.id + shift) for each in examples if each.id < before]
            self.examples[reason] = [*self.examples.get(reason, ()), *moved][:EXAMPLES]

    def counts(self) -> dict[str, int]:
        """The rows that each of the commonest symbols dropped. A web corpus has thousands."""
        found = Counter(_SYMBOL + each for symbols in self.symbols.values() for each in symbols)
        return {_SYMBOL + each: rows for each, rows in _ranked(found)[:_SYMBOLS_COUNTED]}

    def write(self, folder: Path, key: str) -> None:
        rows = [
            {"reason": reason, **each._asdict()}
            for reason in sorted(self.examples)
            for each in self.examples[reason]
        ]
        if rows:
            (folder / FOLDER).mkdir(exist_ok=True)
            lines = (json.dumps(row) + "\n" for row in sorted(rows, key=lambda row: row["id"]))
            (folder / FOLDER / f"{key}.jsonl").write_text("".join(lines))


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


@dataclass(frozen=True)
class Draw:
    """The rows that one arm of a study looks at."""

    share: float = 1  # of the training rows: those whose lot is below this
    only: Array | None = None  # if it is given, the ids of all the rows that are wanted

    def narrow(self, documents: Documents, first_id: int) -> Documents:
        ids = first_id + np.flatnonzero(documents.is_kept)
        if self.only is not None:
            return documents.dropping(NOT_IN_EVERY_ARM, ~np.isin(ids, self.only))
        is_training = ~documents.held_out[documents.is_kept]
        return documents.dropping(NOT_DRAWN, is_training & (lots_of(ids) >= self.share))


def lots_of(ids: Array) -> Array:
    """For each id a number from 0 to 1, by SplitMix64, which shows no trace of its position."""
    mixed = (ids.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray(((mixed ^ mixed >> np.uint64(31)) >> np.uint64(11)) / 2**53)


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


def describe_passages(counts: Mapping[str, Any]) -> str:
    rows = counts["passages_train"] + counts["passages_validation"]
    return (
        f"{counts['passages_starting_late'] / rows:.0%} start in mid-story, "
        f"{counts['passages_ending_early'] / rows:.0%} stop before its end, and "
        f"{counts['passages_leaning'] / rows:.0%} open on a pronoun or a conjunction"
    )


def describe_symbols(counts: Mapping[str, Any]) -> str:
    """
    >>> describe_symbols({"symbol #": 2, "symbol \\u200d": 30})
    'U+200D (30), # (2)'
    """
    return ", ".join(
        f"{each if each.isprintable() else f'U+{ord(each):04X}'} ({count:,})"
        for each, count in _ranked(counts)[:_SYMBOLS_SHOWN]
    )


def _ranked(counts: Mapping[str, Any]) -> list[tuple[str, int]]:
    found = [(k.removeprefix(_SYMBOL), n) for k, n in counts.items() if k.startswith(_SYMBOL)]
    return sorted(found, key=lambda pair: (-pair[1], pair[0]))


_COLUMN = "Check that the source's `column` (--column) is the one with the stories."
_ADVICE = {
    "empty": _COLUMN,
    "no_words": f"{_COLUMN} For another script than Latin, use --no-vocabulary.",
    "reserved_token": (
        "The texts hold <|endoftext|> or placeholders already. If that token divides stories, give "
        "them as a text file. If they have been rewritten before, use --no-vocabulary."
    ),
    "invalid": "Use `rules: careful`, which can rewrite any word.",
    "too_short": "Lower `clean.min_chars`, or the source's own `min_chars`.",
    "too_long": "Raise `clean.max_chars`, or the source's own `max_chars`.",
    "language": "Check `clean.language`, or leave it out.",
    "near_duplicate": "Raise `clean.near_duplicates`, or leave it out.",
    "near_validation": "The training stories copy the held-out ones. Hold out other stories.",
    "in_validation": "The training stories copy the held-out ones. Hold out other stories.",
    "avoided": "Check that `clean.decontaminate` does not name the source itself.",
    "too_many_placeholders": "Lower `vocabulary.max_unk`, or train a tokenizer for these stories.",
}


def why_nothing_is_kept(counts: Mapping[str, int], spec: VocabularySpec | None) -> str:
    """Every row is accounted for, and the advice is about the commonest reason."""
    read, held_out, drops = counts["read"], counts["kept_validation"], dropped_by_reason(counts)
    facts = f"Of {read:,} rows, {read - held_out:,} were dropped ({describe_drops(counts)})"
    facts += f" and {held_out:,} went to validation." if held_out else "."
    if not read:
        return "The source has no rows.\nCheck its `path`, `split` and `rows`."
    if held_out > max(drops.values()):
        return f"{facts}\nLower `val_frac` (--val-frac), or read more stories."
    return f"{facts}\n{_advice(max(drops, key=drops.__getitem__), counts, spec)}"


def _advice(reason: str, counts: Mapping[str, int], spec: VocabularySpec | None) -> str:
    if reason == "symbol":
        return (
            f"The symbols that dropped most are {describe_symbols(counts)}. Allow them with "
            "`vocabulary.symbols` (--symbols), or keep every word with --no-vocabulary."
        )
    if reason in ("too_many_unk", "no_passage") and spec:
        cap = "max_unk" if spec.max_unk_share is None else "max_unk_share"
        last = "read more stories" if spec.keep == "stories" else "lower vocabulary.min_words"
        more_words = "" if spec.lexicon else f"vocabulary.k (--k, now {spec.k}) or "
        return (
            f"Raise {more_words}vocabulary.{cap} (--{cap.replace('_', '-')}, "
            f"now {getattr(spec, cap)}), or {last}."
        )
    if reason.startswith("filter_"):
        return f"Loosen the source's filter on `{reason.removeprefix('filter_')}`."
    return _ADVICE.get(reason, "Check the source's `column` and `format`, and `clean`.")
