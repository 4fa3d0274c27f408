"""`clean.decontaminate`: read the validation stories and the sources to avoid, for a `Guard`.

The lexicon, and a mix's tokenizer, are made without it, since validation would change with them.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from topk_assets.errors import TopkError
from topk_assets.graph import Build
from topk_assets.progress import track
from topk_assets.recipe import Recipe, SourceSpec
from topk_assets.selection.guard import (
    FEWEST_WORDS,
    LEAK_THRESHOLD,
    Guard,
    Runs,
    runs_to_avoid,
    widened,
)
from topk_assets.selection.judge import Judge
from topk_assets.selection.seen import Seen
from topk_assets.selection.similar import NO_SIGNATURES, Similar, library_version, sign
from topk_assets.sources import RowRange
from topk_assets.steps.source import CountedSource, OnlySource, SourceStep
from topk_assets.store import fingerprint
from topk_assets.text.columns import Array

log = logging.getLogger(__name__)

_VERSION = 1  # raise it when the same inputs can drop other stories
_ROWS_A_TASK = 10_000


class AvoidedSource(CountedSource):
    description = "Texts that training stories must stay clear of, pinned like a source."

    def __init__(self, recipe: Recipe, spec: SourceSpec, number: int) -> None:
        super().__init__(recipe, spec, f"avoided_{number}")
        # Cleaned like the stories, so that their words agree, but never filtered like them.
        self.judge = replace(Judge.of(recipe, spec), filters=(), val_frac=0)


class Guarding:
    """For a step that drops what `clean.decontaminate` asks for. If that is off, it does nothing.

    The step lists `avoided` among its `sources`, and has `content` in its own.
    """

    def __init__(self, recipe: Recipe) -> None:
        self.is_on, specs = recipe.clean.decontaminate is not None, recipe.clean.decontaminate or ()
        self.avoided = [AvoidedSource(recipe, spec, n) for n, spec in enumerate(specs, 1)]
        self._contents: dict[OnlySource | None, str] = {}
        self._guards: dict[OnlySource, Guard] = {}

    def content(self, build: Build, source: OnlySource | None = None) -> list[str]:
        """A digest of all that it reads, or nothing. A mix adds its own sources to that."""
        if self.is_on and source not in self._contents:
            shards = [rows.fingerprint for rows in source.shards(build).values()] if source else []
            avoided = [
                (each.judge.settings, [rows.fingerprint for rows in each.snapshot(build).splits])
                for each in self.avoided
            ]
            versions = _VERSION, SourceStep.version, library_version()
            self._contents[source] = fingerprint(versions, shards, avoided)
        return [self._contents[source]] if self.is_on else []

    def guarded(self, build: Build, judge: Judge, source: OnlySource) -> Judge:
        """`judge`, clear of every held-out row of the source, whatever a rewrite makes of that."""
        if not self.is_on:
            return judge
        if source not in self._guards:
            shards = [rows for rows in source.shards(build).values() if rows.held_out is not False]
            cleaning = Judge.of(source.recipe, source.spec)
            signed = build.workers.map(partial(_sign_held_out, cleaning), shards)
            sizes = (rows.count for rows in shards)
            signed = track(signed, "finding validation stories", sizes, "rows")
            self._guards[source] = self.guard(build, signed)
        return replace(judge, guard=self._guards[source])

    def guard(self, build: Build, validation: Iterable[Array]) -> Guard:
        """Given the signatures of the validation stories."""
        index = Similar(build.store.scratch(), LEAK_THRESHOLD)
        for signatures in validation:
            index.add(signatures)
        return Guard(index.shared(), _read_runs(build, self.avoided) if self.avoided else None)


def _sign_held_out(judge: Judge, rows: RowRange) -> Array:
    cleaned = (judge.clean(batch, rows.held_out) for batch in rows.read(judge.batch_size))
    signed = (sign(each.texts.filter(each.held_out[each.is_kept])) for each in cleaned)
    return np.concatenate([NO_SIGNATURES, *signed])


def _read_runs(build: Build, sources: Sequence[AvoidedSource]) -> Runs:
    seen, lengths = Seen(build.store.scratch()), set[int]()
    for source in sources:
        splits, texts, short = source.snapshot(build).splits, 0, 0
        tasks = [task for rows in splits for task in rows.divide(_ROWS_A_TASK)]
        found = build.workers.map(partial(_runs_of, source.judge), tasks)
        sizes = (rows.count for rows in tasks)
        for batches in track(found, f"reading {source.spec.label}", sizes, "rows"):
            for hashes, own in batches:
                seen.add(widened(hashes))
                lengths.update(own.tolist())
                texts, short = texts + len(own), short + int((own == 0).sum())
        name = f"{source.spec.shown_path}, in clean.decontaminate,"
        if short == texts:
            raise TopkError(
                f"{name} has no text of {FEWEST_WORDS} words or more, so nothing would be "
                "avoided.\nSet its `column` to the one with the texts, and check its `filters`."
            )
        if short:
            log.warning(
                f"{name} has {short:,} text(s) of fewer than {FEWEST_WORDS} words. "
                f"Only the other {texts - short:,} are avoided."
            )
    return Runs(seen.shared(), tuple(sorted(lengths - {0})))


def _runs_of(judge: Judge, rows: RowRange) -> list[tuple[Array, Array]]:
    return [runs_to_avoid(judge.clean(each, False).texts) for each in rows.read(judge.batch_size)]
