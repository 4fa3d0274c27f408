"""Read the validation stories and the sources to avoid, for a `Guard`.

The lexicon, and a mix's tokenizer, are made without it, since validation would change with them.
"""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from topk_assets.errors import TopkError
from topk_assets.graph import Build
from topk_assets.progress import track
from topk_assets.recipe import Recipe, SourceSpec
from topk_assets.selection.guard import (
    FEWEST_WORDS,
    KNOWN_BYTES,
    LEAK_THRESHOLD,
    Guard,
    Runs,
    runs_to_avoid,
    widened,
)
from topk_assets.selection.judge import Judge
from topk_assets.selection.known_runs import KnownRuns
from topk_assets.selection.seen import Seen
from topk_assets.selection.similar import Similar, library_version, runs_of, sign_runs
from topk_assets.sources import RowRange
from topk_assets.steps.source import CountedSource, OnlySource, SourceStep
from topk_assets.store import fingerprint
from topk_assets.text.columns import Array, hash_texts
from topk_assets.text.runs import Hashes

log = logging.getLogger(__name__)

_VERSION = 2  # raise it when the same inputs can drop other stories
_ROWS_A_TASK = 10_000


class AvoidedSource(CountedSource):
    description = "Texts that training stories must stay clear of, pinned like a source."

    def __init__(self, recipe: Recipe, spec: SourceSpec, number: int) -> None:
        super().__init__(recipe, spec, f"avoided_{number}")
        # Cleaned like the stories, so that their words agree, but never filtered like them.
        self.judge = replace(Judge.of(recipe, spec), filters=(), val_frac=0)


class Guarding:
    """For a step whose training stories give way to validation. In any other, it does nothing.

    The step lists `avoided` among its `sources`, and has `content` in its own.
    """

    def __init__(self, recipe: Recipe) -> None:
        self.is_on, specs = recipe.guards_training, recipe.clean.decontaminate or ()
        self.avoided = [AvoidedSource(recipe, spec, n) for n, spec in enumerate(specs, 1)]
        self._contents: dict[OnlySource | None, str] = {}
        self._guards: dict[tuple[OnlySource, str | None], Guard] = {}

    def content(self, build: Build, source: OnlySource | None = None) -> list[str]:
        """A digest of all that it reads, or nothing. A mix adds its own sources to that."""
        if self.is_on and source not in self._contents:
            shards = [rows.fingerprint for rows in _holding_out(build, source)] if source else []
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
        key = source, judge.lexicon
        if key not in self._guards:
            shards = _holding_out(build, source)
            note = partial(_note_held_out, judge, build.store.scratch())
            sizes = (rows.count for rows in shards)
            noted = track(
                build.workers.map(note, shards), "finding validation stories", sizes, "rows"
            )
            self._guards[key] = self.guard(build, [path for paths in noted for path in paths])
        return replace(judge, guard=self._guards[key])

    def guard(self, build: Build, notes: Sequence[Path]) -> Guard:
        """Given what `save_note` has saved of the validation stories."""
        # In a worker, which has loaded Numba already.
        [guard] = build.workers.map(partial(_index, build.store.scratch()), [notes])
        return replace(guard, avoided=_read_runs(build, self.avoided) if self.avoided else None)


def save_note(folder: Path, signatures: Array, hashes: Array, runs: Hashes | None = None) -> Path:
    """Of some validation stories: their signatures, the hashes of their rows, and their runs."""
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        np.savez(file, signatures=signatures, hashes=hashes, **(runs._asdict() if runs else {}))
    return Path(file.name)


def _holding_out(build: Build, source: OnlySource) -> list[RowRange]:
    return [rows for rows in source.shards(build).values() if rows.held_out is not False]


def _note_held_out(judge: Judge, folder: Path, rows: RowRange) -> list[Path]:
    notes = []
    for batch in rows.read(judge.batch_size):
        cleaned = judge.clean(batch, rows.held_out)
        if len(texts := cleaned.texts.filter(cleaned.held_out[cleaned.is_kept])):
            runs, final = runs_of(texts), judge.rewrite(texts)[1]["text"].cast(texts.type)
            notes.append(save_note(folder, sign_runs(runs), hash_texts(final), runs))
    return notes


def _index(scratch: Path, notes: Sequence[Path]) -> Guard:
    folder = Path(tempfile.mkdtemp(dir=scratch))  # it may run twice
    similar, seen, with_runs = Similar(folder, LEAK_THRESHOLD), Seen(folder), []
    for path in notes:
        with np.load(path) as note:
            similar.add(note["signatures"])
            seen.add(note["hashes"])
            if "values" in note:
                with_runs.append(path)
    known = None
    if with_runs:
        known = KnownRuns.write(folder / "runs", map(_runs_in, with_runs), KNOWN_BYTES)
    return Guard(similar.shared(), seen.shared(), known)


def _runs_in(path: Path) -> Hashes:
    with np.load(path) as note:
        return Hashes(note["values"], note["offsets"])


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
