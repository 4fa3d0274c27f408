"""Keeping the two splits of `stories` apart: one of them gives way wherever they share a story.

Rows that were only drawn for validation give way, in the step `Validation`. That leaves every shard
as it is, so a source that grows still rebuilds only its new shards. Training gives way to a named
validation split and for `clean.decontaminate`, through `LeakGuards`. The lexicon, and a mix's
tokenizer, are made without a guard, since validation would change with them.
"""

from __future__ import annotations

import logging
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from topk_assets.assets.source import CountedSource, OnlySource, SourceStep
from topk_assets.engine.errors import TopkError
from topk_assets.engine.graph import Build, Check, Step
from topk_assets.engine.manifest import Draft, fingerprint, seal
from topk_assets.engine.progress import track
from topk_assets.engine.story_files import StoryWriter, read_groups, read_story_ids, schema_of
from topk_assets.engine.texts import Array, hash_texts
from topk_assets.recipe import Recipe, SourceSpec
from topk_assets.sources.rows import RowRange
from topk_assets.stories.copies import Hashes, Seen, Similar, library_version, runs_of, sign_runs
from topk_assets.stories.documents import NOT_IN_EVERY_ARM, Drops
from topk_assets.stories.judge import Judge
from topk_assets.stories.leaks import (
    FEWEST_WORDS,
    IN_TRAINING,
    KNOWN_BYTES,
    LEAK_THRESHOLD,
    NEAR_TRAINING,
    Guard,
    KnownRuns,
    Leaks,
    Runs,
    StoryFile,
    find_leaks,
    runs_to_avoid,
    widened,
)
from topk_assets.stories.parking import HELD_BACK, SIGNED, passages_in, words_in
from topk_assets.vocabulary.rewriter import KEPT

if TYPE_CHECKING:
    from topk_assets.assets.stories import StoryFiles


log = logging.getLogger(__name__)

_VERSION = 2  # raise it when the same inputs can drop other stories
_ROWS_A_TASK = 10_000

LEAK_FIGURES = "shared_texts", "validation_with_near_copy"
_ALLOWED = (
    "The validation loss will look better than it is. "
    "Set `clean.decontaminate: true` (--decontaminate) to drop the copies from training."
)


class Validation(Step):
    """The validation files: what the shards held back, less the drawn rows that have leaked.

    Its fact `changes` says, by the name of each of its inputs, how their counts change.
    """

    name = "stories-validation"
    group = "corpus"

    def __init__(self, recipe: Recipe, parts: Sequence[StoryFiles]) -> None:
        self.recipe, self.inputs, self.place = recipe, parts, parts[0].place
        self.parts, self.checks = parts, leak_checks(recipe)
        self.settings = recipe.allows_leaks, library_version()

    def lost(self, build: Build) -> Sequence[int]:
        """In a study, the stories that have leaked in any arm."""
        return []

    def content(self, build: Build) -> object:
        return self.lost(build)

    def make(self, build: Build) -> Draft:
        owners = {path: part for part in self.parts for path in build.files([part])}
        tasks, folder, lost = [], build.store.scratch(), self.lost(build)
        for path, leaks in leaks_in(build, owners, self.recipe).items():
            is_named = owners[path].source.spec.has_own_validation
            tasks.append(_Task(path, leaks, not (is_named or self.recipe.allows_leaks), lost))
        written = build.workers.map(partial(_write, folder), tasks)
        figures, changes = Counter[str](), dict[str, Counter[str]]()
        for task, (own, change) in zip(tasks, written, strict=True):
            figures.update(own)
            if change:
                changes.setdefault(owners[task.held_back].name, Counter()).update(change)
        facts: dict[str, Any] = {name: dict(sorted(each.items())) for name, each in changes.items()}
        return seal(folder, {**figures, "changes": facts})


def leak_checks(recipe: Recipe) -> tuple[Check, Check]:
    blocking, advice = not recipe.allows_leaks, _ALLOWED if recipe.allows_leaks else ""
    return (
        Check(
            "splits_disjoint",
            "No rewritten text is in both train and validation.",
            ("shared_texts", "validation_stories"),
            lambda facts: facts["shared_texts"] == 0,
            blocking,
            advice,
        ),
        Check(
            "no_near_copies",
            "No validation story has a near copy in training.",
            ("validation_with_near_copy", "validation_stories"),
            lambda facts: facts["validation_with_near_copy"] == 0,
            blocking,
            advice,
        ),
    )


def leaks_in(build: Build, files: Iterable[Path], recipe: Recipe) -> Mapping[Path, Leaks]:
    """By file of held-back stories. `files` are all those of the steps that made stories."""
    files = list(files)
    signed = {path.stem: path for path in files if path.suffix == SIGNED}
    train = [path for path in files if path.parent.name == "data"]
    held_back = [path for path in files if path.suffix == HELD_BACK]

    def find_in(column: str) -> list[Leaks]:
        return find_leaks(
            build.workers,
            build.store.scratch(),
            [StoryFile(path, signed.get(path.stem), column) for path in train],
            [StoryFile(path, signed.get(path.stem), column) for path in held_back],
        )

    found = find_in("original")
    if recipe.retell:  # a model can retell two stories alike
        pairs = zip(found, find_in("text"), strict=True)
        found = [Leaks(old.is_equal, old.is_near | new.is_near) for old, new in pairs]
    return dict(zip(held_back, found, strict=True))


def lost_stories(held_back: Path, leaks: Leaks) -> list[int]:
    """The ids of those that have no row left."""
    ids = read_story_ids(held_back)
    return list(map(int, np.setdiff1d(ids, ids[~(leaks.is_equal | leaks.is_near)])))


class _Task(NamedTuple):
    held_back: Path
    leaks: Leaks
    drops_leaks: bool
    lost: Sequence[int]


def _write(folder: Path, task: _Task) -> tuple[dict[str, int], Counter[str]]:
    """Returns the figures of the checks, and the change in the counts."""
    ids, leaks = read_story_ids(task.held_back), task.leaks
    reasons = np.full(len(ids), KEPT, object)
    reasons[np.isin(ids, task.lost)] = NOT_IN_EVERY_ARM
    if task.drops_leaks:
        reasons[leaks.is_equal] = IN_TRAINING
        reasons[leaks.is_near] = NEAR_TRAINING
    is_kept, dropped, done = reasons == KEPT, list[pa.RecordBatch](), 0
    schema = schema_of(passages="part" in pq.read_schema(task.held_back).names)
    with StoryWriter(folder / "data" / f"{task.held_back.stem}.parquet", schema) as writer:
        for table in read_groups(task.held_back):
            [stories] = table.combine_chunks().to_batches()
            stays, done = is_kept[done : done + len(stories)], done + len(stories)
            writer.write(stories.filter(stays))
            dropped.append(stories.filter(~stays))
    figures = {
        "validation_stories": int(is_kept.sum()),
        "shared_texts": int(leaks.is_equal[is_kept].sum()),
        "validation_with_near_copy": len(np.unique(ids[is_kept & leaks.is_near])),
    }
    if is_kept.all():
        return figures, Counter()
    change, drops = _account(pa.concat_batches(dropped), reasons[~is_kept], ids[is_kept])
    drops.write(folder, task.held_back.stem.removeprefix("validation-") + "-validation")
    return figures, change


def _account(rows: pa.RecordBatch, reasons: Array, left: Array) -> tuple[Counter[str], Drops]:
    """`left` are the ids of the rows that stay. A story is dropped only if none of its does."""
    ids, change, drops = np.asarray(rows["id"]), Counter[str](), Drops()
    is_lost, is_first = ~np.isin(ids, left), np.diff(ids, prepend=-1) != 0
    change.subtract(words_in(rows, is_rewritten=not rows["original"].null_count))
    change.subtract(dict.fromkeys(("kept", "kept_validation"), int((is_lost & is_first).sum())))
    change.update(f"dropped_{why}" for why in reasons[is_lost & is_first])
    if "part" in rows.schema.names:
        change.subtract(passages_in(rows))
        change.update(f"passages_dropped_{why}" for why in reasons[~is_lost])
    texts = pc.coalesce(rows["original"], rows["text"])
    for why in set(reasons[is_lost & is_first]):
        mine = is_lost & is_first & (reasons == why)
        drops.note(why, ids[mine].tolist(), texts.filter(mine))
    return change, drops


class LeakGuards:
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


class AvoidedSource(CountedSource):
    description = "Texts that training stories must stay clear of, pinned like a source."

    def __init__(self, recipe: Recipe, spec: SourceSpec, number: int) -> None:
        super().__init__(recipe, spec, f"avoided_{number}")
        # Cleaned like the stories, so that their words agree, but never filtered like them.
        self.judge = replace(Judge.of(recipe, spec), filters=(), val_frac=0)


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
        texts = cleaned.texts.filter(cleaned.held_out[cleaned.is_kept])
        if len(texts):
            runs, final = runs_of(texts), judge.rewrite(texts)[1]["text"].cast(texts.type)
            notes.append(save_note(folder, sign_runs(runs), hash_texts(final), runs))
            if judge.retellings:
                runs = runs_of(final)
                notes.append(save_note(folder, sign_runs(runs), hash_texts(final[:0]), runs))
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
