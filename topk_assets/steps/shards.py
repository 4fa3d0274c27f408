"""The stories of one source: each range of its rows is a shard, and a partition of `stories`."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, Self

import pyarrow as pa

from topk_assets.graph import Build
from topk_assets.progress import track
from topk_assets.recipe import Recipe
from topk_assets.selection.documents import tally, zero_counts
from topk_assets.selection.drops import Drops
from topk_assets.selection.judge import Judge
from topk_assets.selection.parking import Chosen, park, remember_files, with_split, write_shard
from topk_assets.sources import RowRange
from topk_assets.steps.lexicon import LexiconStep
from topk_assets.steps.origin import Origin
from topk_assets.steps.source import OnlySource
from topk_assets.steps.stories import INSIDE_VOCABULARY, Stories, StoryFiles, columns_of
from topk_assets.store import Draft, fingerprint, seal

log = logging.getLogger(__name__)

_MOST_PARKED = 128  # shards


class ShardedStories(Stories):
    version = StoryFiles.version
    kinds = StoryFiles.kinds
    partition_keys: Sequence[str] | None = ()

    def __init__(
        self, recipe: Recipe, origin: Origin, source: OnlySource, lexicon: LexiconStep | None
    ) -> None:
        self.recipe, self.origin, self.source, self.lexicon = recipe, origin, source, lexicon
        self.guarding = origin.given.guarding
        self.sources, self.inputs = [source, *self.guarding.avoided], [lexicon] if lexicon else []
        self.cleaning = replace(Judge.of(recipe, source.spec), holds_back=True)
        self.of_each_shard = (
            self.cleaning.settings,
            lexicon and lexicon.spec.rewrite_settings,
            self.cleaning.draws_validation,
            *self.cleaning.guard_reasons,
        )
        self.settings, self.indirect_settings = (
            (self.of_each_shard, recipe.shard_size),
            recipe.limit,
        )
        self.columns = columns_of(recipe)
        self.checks = [INSIDE_VOCABULARY] if lexicon else []
        self.description = (
            f"Stories, {'rewritten into the lexicon' if lexicon else 'cleaned'}, one partition "
            f"for each {recipe.shard_size:,} source stories."
        )
        self.shard_type = Shard
        self._shards: list[Shard] = []
        self._partitions: dict[str, list[Shard]] = {}

    def story_steps(self, build: Build) -> list["Shard"]:
        if not self._shards:
            earlier = None  # what is a copy depends on every shard before
            for key, rows in self.source.shards(build).items():
                self._shards.append(self.shard_type(self, key, rows, earlier))
                if self.cleaning.drops_copies:
                    earlier = fingerprint(earlier, rows.fingerprint)
        return self._shards

    def partitions(self, build: Build) -> Mapping[str, Sequence["Shard"]]:
        if not self._partitions:
            self._partitions = {shard.number: [shard] for shard in self.story_steps(build)}
        return self._partitions


class Task(NamedTuple):
    key: str
    rows: RowRange
    folder: Path
    chosen: tuple[Chosen, Counter[str], Drops] | None = None  # with its counts, if it was parked


class Shard(StoryFiles):
    def __init__(
        self, whole: ShardedStories, key: str, rows: RowRange, earlier: str | None
    ) -> None:
        self.whole, self.number, self.rows, self._earlier = whole, key, rows, earlier
        self.name, self.source, self.settings = f"stories-{key}", whole.source, whole.of_each_shard
        self.place = whole.place
        self.sources, self.inputs, self.checks = whole.sources, whole.inputs, whole.checks

    def content(self, build: Build) -> object:
        given = self.whole.origin.given
        placeholders, tables = given.placeholders, given.tables_digest
        guard = self.whole.guarding.content(build, self.whole.source)
        rows = self.rows.fingerprint, self.source.val_frac(build)
        return self.source.version, rows, self._earlier, placeholders, tables, *guard

    def judge(self, build: Build) -> Judge:
        lexicon, judge = self.whole.lexicon, self.source.drawing(build, self.whole.cleaning)
        placeholders = self.whole.origin.given.placeholders
        return lexicon.rewriting(build, judge, placeholders) if lexicon else judge

    @classmethod
    def make_all(cls, build: Build, steps: Sequence[Self]) -> Iterator[Draft]:
        """Each shard is committed as it ends, so a run that dies keeps the finished ones."""
        whole, kept = steps[0].whole, 0
        judge = whole.guarding.guarded(build, steps[0].judge(build), whole.source)
        if judge.drops_copies:
            groups = _without_copies(build, judge, steps)
        else:
            groups = iter([[Task(s.number, s.rows, build.store.scratch()) for s in steps]])
        write = partial(write_task, judge)
        drafts = (draft for tasks in groups for draft in build.workers.map(write, tasks))
        sizes = [shard.rows.count for shard in steps]
        for draft in track(drafts, "making stories", sizes, "rows"):
            yield draft
            kept += draft.facts["kept"]
        log.info(f"stories: kept {kept:,} of {sum(sizes):,} in {len(steps):,} new shard(s)")


def _without_copies(build: Build, judge: Judge, shards: Sequence[Shard]) -> Iterator[list[Task]]:
    """A run of consecutive shards at a time. Their parked stories go when the next is asked for."""
    every, passed = shards[0].whole.story_steps(build), 0
    order = judge.in_order(build.store.scratch)
    runs = groupby(enumerate(shards), lambda at: (int(at[1].number) - at[0], at[0] // _MOST_PARKED))
    for run in ([shard for _, shard in pairs] for _, pairs in runs):
        build.ensure(*(earlier := every[passed : int(run[0].number)]))
        remember_files(order, build.workers, [*build.files(earlier)])
        passed, scratch, tasks = int(run[-1].number) + 1, build.store.scratch(), []
        places = [(shard.rows, scratch / shard.number) for shard in run]
        results = build.workers.map(partial(park, judge, None), places)
        results = track(results, "judging", (shard.rows.count for shard in run), "rows")
        for shard, parked in zip(run, results, strict=True):
            choice = order.choose(parked.candidates)
            counts, drops = zero_counts(judge.reasons), Drops()
            parked.account(choice, counts, drops)
            chosen = parked.chosen(choice), counts, drops
            order.save_signatures(folder := build.store.scratch(), shard.number)
            tasks.append(Task(shard.number, shard.rows, folder, chosen))
        yield tasks
        shutil.rmtree(scratch)


def write_task(judge: Judge, task: Task) -> Draft:
    chosen, counts, drops = task.chosen or (None, zero_counts(judge.reasons), Drops())

    def judged_now() -> Iterator[pa.RecordBatch]:
        for documents in judge.stories(task.rows):
            counts.update(tally((), documents.reasons, documents.held_out, documents.parts))
            drops.add(documents.drops)
            yield with_split(judge, documents)

    written = write_shard(judge, task.folder, task.key, chosen.read() if chosen else judged_now())
    drops.write(task.folder, task.key)
    return seal(task.folder, {**counts, **drops.counts(), **written})
