"""The report's sample of a source: short runs of rows spread over it, and which were kept."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from topk_assets.graph import Build
from topk_assets.recipe import VocabularySpec
from topk_assets.report.skew import Skew
from topk_assets.selection.judge import Judge
from topk_assets.sources import RowRange
from topk_assets.sources.sampling import some_of
from topk_assets.steps.samples import rows_of_mixed, take_census_of
from topk_assets.steps.source import MixedSource, OnlySource
from topk_assets.steps.stories import Stories, StoryFiles
from topk_assets.text.columns import Array, as_texts
from topk_assets.text.repair import count_words
from topk_assets.text.split import SPLITS
from topk_assets.vocabulary.census import Census

RUNS = 32  # shared among the sources
RUN_ROWS = 1000
RUN_BYTES = 4 << 20
_LEAST_RUNS = 8  # of each source of a mix

# Rows, and the story files that hold the kept ones. A mix's ids cannot be traced, so it has none.
_Run = tuple[RowRange, list[Path]]


@dataclass(frozen=True)
class SourceSample:
    rows: int
    lengths: Array  # of the rows that have a text: filters leave none
    is_kept: Array
    words: Census
    kept_words: Census

    def __add__(self, later: "SourceSample") -> "SourceSample":
        return SourceSample(
            self.rows + later.rows,
            np.concatenate([self.lengths, later.lengths]),
            np.concatenate([self.is_kept, later.is_kept]),
            self.words + later.words,
            self.kept_words + later.kept_words,
        )

    @property
    def skew(self) -> Skew:
        return Skew.of(self.lengths, self.is_kept, uses_in(self.words), uses_in(self.kept_words))


def sample_source(build: Build, stories: Stories, steps: Sequence[StoryFiles]) -> SourceSample:
    """`steps` are all those of one source."""
    recipe, source = stories.recipe, steps[0].source
    if isinstance(source, OnlySource):
        chosen = _choose_runs(source.snapshot(build).first(recipe.limit), RUNS)
        files = [path for split in SPLITS for path in stories.story_files(build, split)]
        runs = [(rows, _files_of(rows, source.shards(build), files)) for rows in chosen]
    else:
        assert isinstance(source, MixedSource)
        count = max(RUNS // len(recipe.source), _LEAST_RUNS)
        ranges = rows_of_mixed(build, source, rows=count * RUN_ROWS, size=count * RUN_BYTES)
        runs = [(rows, []) for rows in _choose_runs(ranges, count)]
    rules = (recipe.vocabulary or VocabularySpec()).rules
    read = partial(_read_run, steps[0].judge(build), rules)
    none = take_census_of(rules, [as_texts([])])  # a source of a mix may have no rows
    return sum(
        build.workers.map(read, runs),
        SourceSample(0, np.zeros(0, int), np.zeros(0, bool), none, none),
    )


def _choose_runs(ranges: list[RowRange], count: int) -> list[RowRange]:
    starts = [(rows, at) for rows in ranges for at in range(rows.start, rows.stop, RUN_ROWS)]
    return [rows.range(at, at + RUN_ROWS) for rows, at in some_of(starts, count)]


def _files_of(rows: RowRange, shards: dict[str, RowRange], files: list[Path]) -> list[Path]:
    keys = {
        key
        for key, shard in shards.items()
        if shard.held_out == rows.held_out and shard.start < rows.stop and rows.start < shard.stop
    }
    return [path for path in files if path.stem.partition("-")[2] in keys]


def _read_run(judge: Judge, rules: str, run: _Run) -> SourceSample:
    rows, stories = run
    batch = next(rows.read(RUN_ROWS))
    sizes = np.cumsum(pc.binary_length(batch["text"]).fill_null(0))
    batch = batch[: int(np.searchsorted(sizes, RUN_BYTES)) + 1]
    rows = rows.range(rows.start, rows.start + len(batch))
    if stories:
        within = [("id", ">=", rows.start), ("id", "<", rows.stop)]
        ids = [pq.read_table(file, columns=["id"], filters=within)["id"] for file in stories]
    else:
        ids = [documents.kept["id"] for documents in judge.stories(rows)]
    is_kept = np.isin(np.arange(rows.start, rows.stop), np.concatenate(ids))
    has_text = np.asarray(batch["dropped"]) < 0
    texts = judge.texts_of(batch).filter(has_text)
    is_kept = is_kept[has_text]
    words = take_census_of(rules, [texts]), take_census_of(rules, [texts.filter(is_kept)])
    return SourceSample(len(batch), count_words(texts), is_kept, *words)


def uses_in(census: Census) -> Counter[str]:
    uses: Counter[str] = Counter()
    for token, counts in census.rows():
        if token[0].isalpha():
            uses[token.lower()] += sum(counts)
    return uses
