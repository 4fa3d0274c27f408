"""What a lexicon is counted on: the first rows of one source, or a weighted sample of a mix."""

import logging
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow.compute as pc

from topk_assets.errors import TopkError
from topk_assets.graph import Build, Step
from topk_assets.progress import track, track_files
from topk_assets.recipe import Recipe, VocabularySpec
from topk_assets.selection.advice import why_nothing_is_kept
from topk_assets.selection.judge import Judge
from topk_assets.selection.order import Candidates, InOrder
from topk_assets.selection.quota import Taking
from topk_assets.sources import RowRange
from topk_assets.steps.source import MixedSource, OnlySource
from topk_assets.text.columns import Array, Texts
from topk_assets.text.split import SPLITS
from topk_assets.text.story_files import read_texts
from topk_assets.vocabulary.census import Census, take_census
from topk_assets.vocabulary.rewriter import KEPT, RULE_SETS

log = logging.getLogger(__name__)

_ROWS_A_TASK = 50_000
_SAMPLE_BYTES_A_TOKEN = 2  # fewer than a token holds, so a sample reads no more than its quota will
_LEAST_SAMPLE_CAP = 100_000  # bytes of one file, so that long documents still fit


class Sample(Protocol):
    @property
    def sources(self) -> Sequence[Step]: ...

    @property
    def settings(self) -> object: ...

    def content(self, build: Build) -> object: ...

    def census(self, build: Build, spec: VocabularySpec) -> Census: ...


@dataclass(frozen=True)
class FirstRows:
    recipe: Recipe
    source: OnlySource

    @property
    def sources(self) -> Sequence[OnlySource]:
        return [self.source]

    @property
    def settings(self) -> object:
        return Judge.of(self.recipe, self.source.spec).settings, self.source.lexicon_rows

    def content(self, build: Build) -> object:
        return self.source.version, self._rows(build).fingerprint

    def census(self, build: Build, spec: VocabularySpec) -> Census:
        """Each round reads as many rows as the sample still lacks, so no row is read in vain."""
        judge, available = Judge.of(self.recipe, self.source.spec), self._rows(build)
        order = judge.in_order(build.store.scratch) if judge.drops_copies else None
        count = partial(_count_rows, spec, judge, order)
        run = map if order else build.workers.map  # only this process knows what it has seen
        rounds, read, wanted = list[Census](), 0, spec.lexicon_sample
        while (lacking := wanted - sum(each.texts for each in rounds)) and read < available.stop:
            rows = available.range(read, read + lacking)
            tasks = [*rows.divide(_ROWS_A_TASK)]
            sizes = (task.count for task in tasks)
            counted = track(run(count, tasks), "counting words", sizes, "rows")
            rounds.append(reduce(operator.add, counted))
            read = rows.stop
        snapshot = self.source.snapshot(build)
        if lacking and (read < snapshot.training.stop or snapshot.has_more):
            log.warning(
                f"The lexicon is counted on {wanted - lacking:,} stories instead of {wanted:,}: "
                f"the others of the first {read:,} rows were dropped or held out."
            )
        return reduce(operator.add, rounds)

    def _rows(self, build: Build) -> RowRange:
        return self.source.snapshot(build).training.range(0, self.source.lexicon_rows)


@dataclass(frozen=True)
class WeightedSample:
    """Each source gives its share of the bytes. A mix's tokenizer learns from this too."""

    recipe: Recipe
    sources: Sequence[MixedSource]

    @property
    def settings(self) -> object:
        judges = [Judge.of(self.recipe, source.spec).settings for source in self.sources]
        labels = [source.spec.label for source in self.sources]  # they order the files
        if not self.recipe.samples_by_bytes:
            return self._stories, judges
        return self.recipe.sample_bytes, self.recipe.total_tokens, judges, labels

    @property
    def _stories(self) -> int:
        return (self.recipe.vocabulary or VocabularySpec()).lexicon_sample

    def content(self, build: Build) -> object:
        return [source.rows_read() for source in self.sources]

    def census(self, build: Build, spec: VocabularySpec) -> Census:
        files = self.write(build, by_stories=not self.recipe.samples_by_bytes)["train"]
        counted = build.workers.map(partial(_count_file, spec), files)
        return reduce(operator.add, track_files(counted, "counting words", len(files)))

    def write(
        self,
        build: Build,
        rewriting: Callable[[Judge], Judge] | None = None,
        *,
        by_stories: bool = False,
    ) -> dict[str, list[Path]]:
        """Story files by split, rewritten if `rewriting` gives each judge a lexicon.

        One source is sampled as it is without a budget, so that a budget changes no word.
        """
        recipe, folder, size = self.recipe, build.store.scratch(), float(self.recipe.sample_bytes)
        if recipe.samples_by_bytes:
            size = min(size, _SAMPLE_BYTES_A_TOKEN * (recipe.total_tokens or math.inf))
        rows = math.inf if recipe.samples_by_bytes or by_stories else self._stories
        order = Judge.of(recipe, self.sources[0].spec).in_order(build.store.scratch)
        counts = Counter[str]()
        for source in self.sources:
            quota, spec = size * recipe.share_of(source.spec), source.spec
            cap = (spec.per_shard_cap_tokens or math.inf) * _SAMPLE_BYTES_A_TOKEN
            if recipe.total_tokens:  # shrunk like the quota, so that the sample is of as many files
                cap *= size / (_SAMPLE_BYTES_A_TOKEN * recipe.total_tokens)
            judge = rewriting(Judge.of(recipe, spec)) if rewriting else Judge.of(recipe, spec)
            limits = self._stories if by_stories else quota, max(cap, _LEAST_SAMPLE_CAP)
            taking = Taking(
                build.workers,
                build.store.scratch,
                source.files,
                judge,
                _count_stories if by_stories else _count_bytes,
                order,
                *limits,
            )
            for files, window in source.files.splits():
                if not window.held_out:
                    opening = window._replace(stop=min(window.stop, window.start + rows))
                    taking.take(files, opening, "stories" if by_stories else "bytes")
            taking.write(folder, recipe.shard_size)
            counts.update(taking.counts)
            log.info(f"sample: {taking.counts['kept']:,} stories of {spec.label}")
        if not counts["kept_train"]:
            why = why_nothing_is_kept(counts, recipe.vocabulary)
            raise TopkError(f"No training story of the mix was kept. {why}")
        return {split: sorted(folder.glob(f"data/{split}-*")) for split in SPLITS}


def take_census_of(rules: str, batches: Iterable[Texts]) -> Census:
    return take_census(batches, RULE_SETS[rules].character_classes(), RULE_SETS[rules].contexts)


def _count_rows(
    spec: VocabularySpec, judge: Judge, order: InOrder | None, rows: RowRange
) -> Census:
    def training_texts() -> Iterator[Texts]:
        for batch in rows.read(judge.batch_size):
            documents = judge.clean(batch, rows.held_out)
            is_counted = ~documents.held_out
            if order:
                signed = judge.compare(documents).applied_to(documents)
                is_counted &= order.choose(Candidates.of(signed, hashed=True)).reasons == KEPT
            yield documents.texts.filter(is_counted[documents.is_kept])

    return take_census_of(spec.rules, training_texts())


def _count_file(spec: VocabularySpec, path: Path) -> Census:
    return take_census_of(spec.rules, read_texts(path))


def _count_stories(texts: Texts) -> Array:
    return np.ones(len(texts), np.int64)


def _count_bytes(texts: Texts) -> Array:
    return np.asarray(pc.binary_length(texts))
