"""`stories`: the source's rows, cleaned, filtered and rewritten into the lexicon, in `data/`.

The files are made in parts: for one source a `Shard` for each range of rows, which is also a
partition, and for a mix a share of each source (`mix.py`). A last part then writes the validation
files (`leaks.py`). The asset itself adds up their counts, as `stats.json` and the folder's card.
"""

from __future__ import annotations

import json
import logging
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import pyarrow.parquet as pq

from topk_assets.assets.leaks import Validation, leak_checks
from topk_assets.assets.lexicon import LexiconStep
from topk_assets.assets.recipe_inputs import AllSources
from topk_assets.assets.retellings import Retellings
from topk_assets.assets.source import OnlySource, SourceStep
from topk_assets.engine.errors import TopkError
from topk_assets.engine.graph import Build, Check, Facts, Markdown, Metadata, Step
from topk_assets.engine.manifest import Draft, fingerprint, seal
from topk_assets.engine.markdown import code_cell, table
from topk_assets.engine.progress import track
from topk_assets.engine.story_files import MEANINGS, SPLITS, schema_of
from topk_assets.publish.cards import stories_card
from topk_assets.recipe import Recipe
from topk_assets.report.show import marked_examples
from topk_assets.sources.rows import RowRange
from topk_assets.stories.documents import (
    describe_drops,
    describe_passages,
    describe_symbols,
    dropped_by_reason,
    why_nothing_is_kept,
)
from topk_assets.stories.judge import Judge
from topk_assets.stories.parking import (
    ShardTask,
    choose_in_order,
    make_shard,
    park_all,
    remember_files,
)

log = logging.getLogger(__name__)

INSIDE_VOCABULARY = Check(
    "inside_vocabulary",
    "The first row group of each stored file, read back, holds nothing outside the lexicon.",
    ("checked", "outside_vocabulary"),
    lambda facts: facts["outside_vocabulary"] == 0,
)
# How the facts that add up begin.
_COUNTS = ("read", "kept", "dropped_", "words_", "passages_", "symbol ", *INSIDE_VOCABULARY.figures)

_MOST_PARKED = 128  # shards


class Stories(Step):
    """The asset, whichever parts its files are made in."""

    name = "stories"
    group = "corpus"
    recipe: Recipe
    all_sources: AllSources
    lexicon: LexiconStep | None
    retellings: Retellings | None = None
    _validation: Validation | None = None

    def stamp(self) -> object:
        return self.all_sources.given.tables_digest

    def story_steps(self, build: Build) -> Sequence[StoryFiles]:
        raise NotImplementedError

    @property
    def leak_checks(self) -> Sequence[Check]:
        return leak_checks(self.recipe)

    def validation(self, build: Build) -> Validation:
        self._validation = self._validation or Validation(self.recipe, self.story_steps(build))
        return self._validation

    def closing_parts(self, build: Build) -> list[Validation]:
        return [self.validation(build)]

    def file_steps(self, build: Build) -> list[Step]:
        """All that have story files in `data`."""
        return [*self.story_steps(build), self.validation(build)]

    def counts_of(self, build: Build, step: StoryFiles) -> Facts:
        """Its facts, once the validation rows that have leaked are gone."""
        facts, change = build.facts(step), build.facts(self.validation(build))["changes"]
        return facts | {k: facts.get(k, 0) + n for k, n in change.get(step.name, {}).items()}

    def story_files(self, build: Build, split: str) -> dict[Path, str]:
        """In reading order, each with its SHA-256."""
        return build.files(self.file_steps(build), f"data/{split}-")

    def files_with_rows(self, build: Build, split: str) -> list[Path]:
        """For work that an empty file adds nothing to. Small shards leave many."""
        return [path for path in self.story_files(build, split) if pq.read_metadata(path).num_rows]

    def by_source(self, build: Build) -> dict[str, Any]:
        """What `stats.json` says of each source of a mix."""
        return {}

    def source_lines(self, build: Build) -> Iterable[str]:
        return [self.all_sources.summary(build)]

    def _totals(self, build: Build) -> dict[str, int]:
        return add_up(self.counts_of(build, step) for step in self.story_steps(build))

    def make(self, build: Build) -> Draft:
        totals = self._totals(build)
        if not totals["kept_train"]:
            why = why_nothing_is_kept(totals, self.recipe.vocabulary)
            raise TopkError(f"No training story was kept. {why}")
        return seal(build.store.scratch(), totals)

    def labels(self, build: Build, folder: Path) -> dict[str, bytes]:
        totals, spec = self._totals(build), self.recipe.vocabulary
        lexicon = self.lexicon and build.facts(self.lexicon)
        stats: dict[str, Any] = {
            split: {"source_stories": totals[f"read_{split}"], "kept": totals[f"kept_{split}"]}
            for split in SPLITS
        }
        stats |= {
            "k": self.lexicon and self.lexicon.k(build),
            "max_unk": spec and spec.unk_cap,
            "source": self.recipe.source_label,
            "invalid_dropped": totals["dropped_invalid"],
            "lexicon": lexicon and {name: lexicon[name] for name in ("lemmas", "forms", "names")},
            "rules": spec and spec.rules,
            "max_unk_share": spec and spec.max_unk_share,
            "source_revision": self.all_sources.revision(build),
            "dropped": dropped_by_reason(totals),
        }
        if spec and spec.keep != "stories":
            for split, rows in rows_in(totals).items():
                stats[split]["passages"] = rows
            stats["passages_dropped"] = _dropped_passages(totals)
            for what in ("leaning", "starting_late", "ending_early"):
                stats[f"passages_{what}"] = totals[f"passages_{what}"]
        if self.retellings:
            stats["retellings"] = build.facts(self.retellings) | {
                "stories": totals["kept_retold"],
                "words": totals["words_retold"],
                "share_of_words": round(totals["words_retold"] / totals["words_left"], 4),
            }
        if sources := self.by_source(build):
            stats["sources"] = sources
        only = {}  # the files with rows, of each split that also has empty ones
        for split in SPLITS:
            files = self.files_with_rows(build, split)
            if files != list(self.story_files(build, split)):
                only[split] = [f"data/{file.name}" for file in files]
        card = stories_card(
            self.recipe, self.all_sources.provenance(build), stats, "path/to/this/folder", only
        )
        return {"stats.json": json.dumps(stats, indent=1).encode(), "README.md": card.encode()}

    def summary(self, build: Build) -> Iterator[str]:
        totals = build.facts(self)
        yield from self.source_lines(build)
        if self.lexicon:
            yield from self.lexicon.summary(build)
        kept = f"kept {totals['kept']:,} of {totals['read']:,}"
        if self.retellings:
            yield from self.retellings.summary(build)
            kept += f", of which {totals['kept_retold']:,} are retold"
        yield f"  stories     {kept}; dropped: {describe_drops(totals)}"
        if symbols := describe_symbols(totals):
            yield f"  symbols     dropped most: {symbols}; --symbols allows them"
        if "passages_train" in totals:
            rows, dropped = sum(rows_in(totals).values()), _dropped_passages(totals)
            more = "".join(f"; {count:,} more dropped as {why}" for why, count in dropped.items())
            yield f"  passages    {rows:,}, of which {describe_passages(totals)}{more}"
        if self.lexicon:
            left, substituted = totals["words_left"], totals.get("words_substituted")
            yield (
                f"  words       {left:,}, of which {totals['words_hidden'] / max(left, 1):.1%} are "
                f"placeholders; {totals['words_deleted']:,} more were deleted"
            ) + (f", and {substituted:,} got a substitute" if substituted else "")

    def metadata(self, build: Build) -> Metadata:
        totals, meanings = build.facts(self), dict[str, str]()
        for step in {step.source: step for step in self.story_steps(build)}.values():
            meanings |= step.judge(build).reasons
        rows = [["kept", totals["kept"], ""]]
        for reason, count in Counter(dropped_by_reason(totals)).most_common():
            rows.append([reason, count, code_cell(meanings[reason])])
        return {
            "total_read": totals["read"],
            "total_kept": totals["kept"],
            "total_retold": totals["kept_retold"] if self.retellings else None,
            "totals": Markdown(table(["All stories", "Count", "Meaning"], rows)),
        }


class StoryFiles(Step):
    """Some of the stories: a shard of the only source, or one source's share of a mix."""

    # Raise it when cleaning, a filter or a rule changes what becomes of any story.
    version = 6
    group = "corpus"
    kinds = ("python", "parquet")
    source: SourceStep

    def judge(self, build: Build) -> Judge:
        raise NotImplementedError

    def metadata(self, build: Build) -> Metadata:
        first = next(iter(build.files([self], "data/train-")))
        return {"before_and_after": Markdown(marked_examples(first))}


class ShardedStories(Stories):
    """The stories of a recipe that is no mix."""

    version = StoryFiles.version
    kinds = StoryFiles.kinds
    partition_keys: Sequence[str] | None = ()

    def __init__(
        self,
        recipe: Recipe,
        all_sources: AllSources,
        source: OnlySource,
        lexicon: LexiconStep | None,
        retellings: Retellings | None = None,
    ) -> None:
        self.recipe, self.all_sources, self.source = recipe, all_sources, source
        self.lexicon, self.retellings = lexicon, retellings
        self.guards = all_sources.given.guards
        # Replies are not a function of the recipe, so a shard goes by the content of those kept.
        self.sources = [source, *self.guards.avoided, *filter(None, [retellings])]
        self.inputs = [lexicon] if lexicon else []
        self.cleaning = replace(Judge.of(recipe, source.spec), holds_back=True)
        self.of_each_shard = (
            self.cleaning.settings,
            lexicon and lexicon.spec.rewrite_settings,
            self.cleaning.draws_validation,
            *self.cleaning.guard_reasons,
        )
        self.settings = self.of_each_shard, recipe.shard_size
        self.indirect_settings = recipe.limit
        self.columns = columns_of(recipe)
        self.checks = [INSIDE_VOCABULARY] if lexicon else []
        self.description = (
            f"Stories, {'rewritten into the lexicon' if lexicon else 'cleaned'}, one partition "
            f"for each {recipe.shard_size:,} source stories."
        )
        self.shard_type = Shard
        self._shards: list[Shard] = []
        self._partitions: dict[str, list[Shard]] = {}

    def story_steps(self, build: Build) -> list[Shard]:
        if not self._shards:
            earlier = None  # what is a copy depends on every shard before
            for key, rows in self.source.shards(build).items():
                self._shards.append(self.shard_type(self, key, rows, earlier))
                if self.cleaning.drops_copies:
                    earlier = fingerprint(earlier, rows.fingerprint)
        return self._shards

    def partitions(self, build: Build) -> Mapping[str, Sequence[Shard]]:
        if not self._partitions:
            self._partitions = {shard.number: [shard] for shard in self.story_steps(build)}
        return self._partitions


class Shard(StoryFiles):
    def __init__(
        self, whole: ShardedStories, key: str, rows: RowRange, earlier: str | None
    ) -> None:
        self.whole, self.number, self.rows, self._earlier = whole, key, rows, earlier
        self.name, self.source, self.settings = f"stories-{key}", whole.source, whole.of_each_shard
        self.place = whole.place
        self.sources, self.inputs, self.checks = whole.sources, whole.inputs, whole.checks

    def content(self, build: Build) -> object:
        given = self.whole.all_sources.given
        placeholders, tables = given.placeholders, given.tables_digest
        guard = self.whole.guards.content(build, self.whole.source)
        rows = self.rows.fingerprint, self.source.val_frac(build)
        retold = [self.whole.retellings.kept(build).digest] if self.whole.retellings else []
        return self.source.version, rows, self._earlier, placeholders, tables, *guard, *retold

    def judge(self, build: Build) -> Judge:
        lexicon, judge = self.whole.lexicon, self.source.drawing(build, self.whole.cleaning)
        if self.whole.retellings:
            judge = replace(judge, retellings=self.whole.retellings.kept(build))
        placeholders = self.whole.all_sources.given.placeholders
        return lexicon.rewriting(build, judge, placeholders) if lexicon else judge

    @classmethod
    def make_all(cls, build: Build, steps: Sequence[Self]) -> Iterator[Draft]:
        """Each shard is committed as it ends, so a run that dies keeps the finished ones."""
        whole, kept = steps[0].whole, 0
        judge = whole.guards.guarded(build, steps[0].judge(build), whole.source)
        if judge.drops_copies:
            groups = _without_copies(build, judge, steps)
        else:
            groups = iter([[ShardTask(s.number, s.rows, build.store.scratch()) for s in steps]])
        write = partial(make_shard, judge)
        for tasks in groups:
            sizes = (task.rows.count for task in tasks)
            for draft in track(build.workers.map(write, tasks), "making stories", sizes, "rows"):
                yield draft
                kept += draft.facts["kept"]
        read = sum(shard.rows.count for shard in steps)
        log.info(f"stories: kept {kept:,} of {read:,} in {len(steps):,} new shard(s)")


def _without_copies(
    build: Build, judge: Judge, shards: Sequence[Shard]
) -> Iterator[list[ShardTask]]:
    """A run of consecutive shards at a time. Their parked stories go when the next is asked for."""
    every, passed = shards[0].whole.story_steps(build), 0
    order = judge.in_order(build.store.scratch)
    for run in _consecutive(shards):
        earlier = every[passed : int(run[0].number)]
        passed = int(run[-1].number) + 1
        build.ensure(*earlier)
        remember_files(order, build.workers, list(build.files(earlier)))
        scratch, tasks = build.store.scratch(), []
        judged = park_all(build.workers, judge, [shard.rows for shard in run], scratch)
        for shard, (parked, choice) in zip(run, choose_in_order(order, judged), strict=True):
            folder = build.store.scratch()
            order.save_signatures(folder, shard.number)
            tasks.append(ShardTask(shard.number, shard.rows, folder, parked.settled(choice, judge)))
        yield tasks
        shutil.rmtree(scratch)


def _consecutive(shards: Sequence[Shard]) -> list[list[Shard]]:
    runs = [[shards[0]]]
    for before, shard in pairwise(shards):
        if int(shard.number) != int(before.number) + 1 or len(runs[-1]) == _MOST_PARKED:
            runs.append([])
        runs[-1].append(shard)
    return runs


def columns_of(recipe: Recipe) -> list[tuple[str, str, str]]:
    schema = schema_of(passages=bool(recipe.vocabulary and recipe.vocabulary.keep != "stories"))
    return [(field.name, str(field.type), MEANINGS[field.name]) for field in schema]


def rows_in(counts: Facts) -> dict[str, int]:
    """For each split, the rows of the story files, which are passages if there are any."""
    return {split: counts.get(f"passages_{split}", counts[f"kept_{split}"]) for split in SPLITS}


def _dropped_passages(totals: Facts) -> dict[str, int]:
    """Those of stories that were kept."""
    own = {name.removeprefix("passages_"): totals[name] for name in totals if "passages_" in name}
    return dropped_by_reason(own)


def add_up(every: Iterable[Facts]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for facts in every:
        totals.update({name: n for name, n in facts.items() if name.startswith(_COUNTS)})
    return dict(totals)
