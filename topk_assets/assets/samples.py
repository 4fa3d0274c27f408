"""The training stories that a lexicon is counted on: a sample of one source, or of a mix."""

import logging
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow.compute as pc

from topk_assets.assets.source import MixedSource, OnlySource
from topk_assets.engine.errors import TopkError
from topk_assets.engine.graph import Build, Step
from topk_assets.engine.progress import track, track_files
from topk_assets.engine.story_files import SPLITS, read_texts
from topk_assets.engine.texts import Array, Texts, as_texts
from topk_assets.recipe import Recipe, VocabularySpec
from topk_assets.sources.rows import RowRange, extract
from topk_assets.sources.sampling import Sampler, across_files, bytes_in, is_large, training_rows
from topk_assets.sources.source import take_snapshot
from topk_assets.stories.documents import Drops, why_nothing_is_kept
from topk_assets.stories.judge import Candidates, InOrder, Judge
from topk_assets.stories.parking import Chosen, choose_in_order, park_all, write_shard
from topk_assets.stories.quota import is_read_whole
from topk_assets.vocabulary.lexicon import Census, take_census
from topk_assets.vocabulary.rewriter import KEPT, RULE_SETS

log = logging.getLogger(__name__)

_ROWS_A_TASK, _ROWS_A_FILE = 50_000, 5000
_MOST_DRAWN = 8  # rows for each story that is wanted
_SPARE = 2  # times as much as is wanted is read of a large source, since some will be dropped
_NEARLY, _USUAL_LOSS = 0.98, 1.1
_MANY_FILES = 16
_BYTES_A_TOKEN = 4
_SAMPLE_BYTES_A_TOKEN = 2  # fewer than a token holds, so a sample reads no more than its quota will
_LEAST_SAMPLE_CAP = 100_000  # bytes of one file, so that long documents still fit


class Sample(Protocol):
    @property
    def sources(self) -> Sequence[Step]: ...

    @property
    def settings(self) -> object: ...

    def content(self, build: Build) -> object: ...

    def census(self, build: Build, spec: VocabularySpec) -> Census: ...


@dataclass
class SourceRows:
    """The training rows of a source that is no mix. A `limit` changes nothing about them."""

    recipe: Recipe
    source: OnlySource
    _ranges: list[RowRange] | None = None

    @property
    def sources(self) -> Sequence[OnlySource]:
        return [self.source]

    @property
    def settings(self) -> object:
        return Judge.of(self.recipe, self.source.spec).settings, self.source.lexicon_rows

    def content(self, build: Build) -> object:
        counted = [rows.fingerprint for rows in self._counted(build)]
        return self.source.version, counted, self.source.val_frac(build)

    def census(self, build: Build, spec: VocabularySpec) -> Census:
        judge = self.source.drawing(build, Judge.of(self.recipe, self.source.spec))
        return _census(build, spec, judge, self._counted(build))

    def ranges(self, build: Build) -> list[RowRange]:
        if self._ranges is None:
            self._ranges = self._find(build)
        return self._ranges

    def _find(self, build: Build) -> list[RowRange]:
        source, listing = self.source.files, self.source.files.listing
        has_many_files = len(list(islice(listing.files, _MANY_FILES))) == _MANY_FILES
        if listing.commit and has_many_files and is_large(source) and not source.spec.has_rows:
            # Or a trial would download it all.
            return across_files(source, build.workers, rows=_SPARE * self.source.lexicon_rows)
        if self.source.rows_needed:
            return [take_snapshot(source, partial(extract, build.workers)).training]
        return [self.source.snapshot(build).training]

    def _counted(self, build: Build) -> list[RowRange]:
        if self.recipe.vocabulary and self.recipe.vocabulary.rules == "original":
            return [self.source.snapshot(build).training.range(0, self.source.lexicon_rows)]
        return self.ranges(build)


@dataclass(frozen=True)
class WeightedSample:
    """Each source gives its share of the bytes. A mix's tokenizer learns from this too.

    One source is sampled as it is without a budget, so that a budget changes no word.
    """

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
        return [(source.rows_read(), source.val_frac(build)) for source in self.sources]

    def census(self, build: Build, spec: VocabularySpec) -> Census:
        if self.recipe.samples_by_bytes:
            files = self.write(build)["train"]
            counted = build.workers.map(partial(_count_file, spec), files)
            return reduce(operator.add, track_files(counted, "counting words", len(files)))
        [source], rows = self.sources, _SPARE * spec.lexicon_sample
        if spec.rules == "original":
            ranges = training_rows(source.files, build.workers, rows=rows)
        else:
            ranges = rows_of_mixed(build, source, rows=rows)
        return _census(
            build, spec, source.drawing(build, Judge.of(self.recipe, source.spec)), ranges
        )

    def write(
        self, build: Build, rewriting: Callable[[Judge], Judge] | None = None
    ) -> dict[str, list[Path]]:
        """Story files by split, rewritten if `rewriting` gives each judge a lexicon."""
        recipe, folder, size = self.recipe, build.store.scratch(), float(self.recipe.sample_bytes)
        if recipe.samples_by_bytes:
            size = min(size, _SAMPLE_BYTES_A_TOKEN * (recipe.total_tokens or math.inf))
        most_rows = math.inf if recipe.samples_by_bytes else self._stories
        order = Judge.of(recipe, self.sources[0].spec).in_order(build.store.scratch)
        counts = Counter[str]()
        for source in self.sources:
            judge, wanted = Judge.of(recipe, source.spec), size * recipe.share_of(source.spec)
            judge = source.drawing(build, judge)
            judge = rewriting(judge) if rewriting else judge
            ranges = rows_of_mixed(build, source, rows=most_rows, size=_SPARE * wanted)
            chosen = _choose_bytes(build, judge, order, ranges, wanted, most_rows, counts)
            shards = [(f"{source.spec.label}-{n:05d}", each) for n, each in enumerate(chosen)]
            written = build.workers.map(partial(_write, judge, folder), shards)
            stories = sum(track_files(written, f"sampling {source.spec.label}", len(shards)))
            log.info(f"sample: {stories:,} stories of {source.spec.label}")
        if not counts["kept_train"]:
            why = why_nothing_is_kept(counts, recipe.vocabulary)
            raise TopkError(f"No training story of the mix was kept. {why}")
        return {split: sorted(folder.glob(f"data/{split}-*")) for split in SPLITS}


def rows_of_mixed(
    build: Build, source: MixedSource, *, rows: float = math.inf, size: float = math.inf
) -> list[RowRange]:
    """All its training rows. But if a large source is read only in part, about this many."""
    cap = source.spec.per_shard_cap_tokens
    if (source.quota or cap) and not is_read_whole(source.files):
        return across_files(source.files, build.workers, rows=rows, size=size)
    size_of_each = max(cap * _BYTES_A_TOKEN, _LEAST_SAMPLE_CAP) if cap else math.inf
    return training_rows(source.files, build.workers, size_of_each=size_of_each)


def _census(build: Build, spec: VocabularySpec, judge: Judge, ranges: list[RowRange]) -> Census:
    """Each round draws as many rows as the sample still lacks, so no row is read in vain."""
    wanted, order = spec.lexicon_sample, None
    if judge.drops_copies:
        order = judge.in_order(build.store.scratch)
    count = partial(_count_rows, spec, judge, order)
    run = map if order else build.workers.map  # only this process knows what it has seen
    sampler = Sampler.for_size(ranges, wanted)
    if spec.rules == "original":  # the script counts the first stories, which are one run
        sampler = Sampler(ranges, run=sampler.left + 1)
    rounds, lacking = list[Census](), wanted
    while lacking and sampler.left and sampler.drawn < _MOST_DRAWN * wanted:
        tasks = [task for rows in sampler.draw(lacking) for task in rows.divide(_ROWS_A_TASK)]
        sizes = (task.count for task in tasks)
        counted = track(run(count, tasks), "counting words", sizes, "rows")
        rounds.append(reduce(operator.add, counted))
        lacking -= rounds[-1].texts
    if lacking and sampler.drawn > _USUAL_LOSS * wanted:
        log.warning(
            f"The lexicon is counted on {wanted - lacking:,} stories instead of {wanted:,}: "
            f"the others of {sampler.drawn:,} rows were dropped or held out."
        )
    return reduce(operator.add, rounds or [take_census_of(spec.rules, [as_texts([])])])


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


def take_census_of(rules: str, batches: Iterable[Texts]) -> Census:
    return take_census(batches, RULE_SETS[rules].character_classes(), RULE_SETS[rules].contexts)


def _choose_bytes(
    build: Build,
    judge: Judge,
    order: InOrder,
    ranges: list[RowRange],
    wanted: float,
    most_rows: float,
    counts: Counter[str],
) -> list[Chosen]:
    """Stories of about `wanted` bytes. Each round goes by what the rows so far have yielded."""
    sampler, chosen, taken = Sampler(ranges), list[Chosen](), 0
    held = sum(bytes_in(rows.spans) for rows in ranges)
    size = wanted * sampler.left / max(held, 1)
    while taken < _NEARLY * wanted and sampler.left and sampler.drawn < most_rows:
        drawn = sampler.draw(math.ceil(min(size, most_rows - sampler.drawn)))
        tasks = [task for rows in drawn for task in rows.divide(_ROWS_A_FILE)]
        judged = park_all(
            build.workers,
            judge,
            tasks,
            build.store.scratch(),
            measure=_count_bytes,
            doing="sampling",
        )
        for parked, choice in choose_in_order(order, judged):
            parked.account(choice, counts, Drops())
            chosen.append(parked.chosen(choice))
            taken += choice.size
        size = sampler.drawn * min((wanted - taken) / max(taken, 1), _MOST_DRAWN)
    return chosen


def _count_bytes(texts: Texts) -> Array:
    return np.asarray(pc.binary_length(texts))


def _write(judge: Judge, folder: Path, shard: tuple[str, Chosen]) -> int:
    key, chosen = shard
    write_shard(judge, folder, key, chosen.read())
    chosen.parked.unlink()
    return int(chosen.rows.sum())
