"""The report's sample of a source: short runs of rows spread over it, and which were kept."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from topk_assets.graph import Build
from topk_assets.recipe import VocabularySpec
from topk_assets.report.skew import Skew
from topk_assets.selection.judge import Judge
from topk_assets.sources import RowRange, Source
from topk_assets.sources.chunks import extract
from topk_assets.sources.ranges import ChunkSpan
from topk_assets.steps.samples import take_census_of
from topk_assets.steps.shards import Shard
from topk_assets.steps.stories import Stories, StoryFiles
from topk_assets.text.columns import Array, as_texts
from topk_assets.text.repair import count_words
from topk_assets.vocabulary.census import Census

RUNS = 32  # shared among the sources
RUN_ROWS = 1000
RUN_BYTES = 4 << 20
_FILES_OF_A_MIX = 4  # for each source
_ROWS_OF_A_FILE = 50_000

Item = TypeVar("Item")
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


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """
    >>> spread(range(100), 4), spread("ab", 4)
    ([12, 37, 62, 87], ['a', 'b'])
    """
    count = min(count, len(items))
    return [items[(2 * number + 1) * len(items) // (2 * count)] for number in range(count)]


def sample_source(build: Build, stories: Stories, steps: Sequence[StoryFiles]) -> SourceSample:
    """`steps` are all those of one source."""
    recipe, held_out = stories.recipe, stories.validation(build)
    if shards := {step.number: step for step in steps if isinstance(step, Shard)}:
        chosen = _choose_runs([(key, shard.rows) for key, shard in shards.items()], RUNS)
        runs = [
            (
                rows,
                [
                    *build.files([shards[key]], "data/"),
                    build.path(held_out, f"data/validation-{key}.parquet"),
                ],
            )
            for key, rows in chosen
        ]
    else:
        runs = _runs_of_share(build, steps[0], max(RUNS // len(recipe.source), _FILES_OF_A_MIX))
    rules = (recipe.vocabulary or VocabularySpec()).rules
    read = partial(_read_run, steps[0].judge(build), rules)
    none = take_census_of(rules, [as_texts([])])  # a source of a mix may have no rows
    return sum(
        build.workers.map(read, runs),
        SourceSample(0, np.zeros(0, int), np.zeros(0, bool), none, none),
    )


def _runs_of_share(build: Build, share: StoryFiles, runs: int) -> list[_Run]:
    """From chunks that the build has cached, so that next to nothing is downloaded."""
    facts, source = build.facts(share), share.source.files
    if source.spec.has_rows:
        read = facts["read_train" if source.spec.has_own_validation else "read"]
        return [(rows, []) for _, rows in _choose_runs(_windows_read(build, source, read), runs)]
    files, (_, _, held_out) = source.splits()[0]
    count = max(facts["files_read"] - len([*source.listing.validation]), 1)
    extractions = spread([*map(source.extraction, islice(files, count))], _FILES_OF_A_MIX)
    wanted = min(max(facts["read"] // facts["files_read"], 1), _ROWS_OF_A_FILE)
    openings = []
    for chunks in extract(
        build.workers, [replace(each, rows=wanted, size=RUNS * RUN_BYTES) for each in extractions]
    ):
        spans = tuple(ChunkSpan(chunk, 0, chunk.rows) for chunk in chunks)
        rows = RowRange(0, sum(span.rows for span in spans), spans, held_out)
        openings.append(("", rows.range(0, wanted)))
    return [(rows, []) for _, rows in _choose_runs(openings, runs)]


def _windows_read(build: Build, source: Source, count: int) -> list[tuple[str, RowRange]]:
    """The first `count` training rows among those that `rows` and `validation_rows` leave."""
    found = []
    for files, (start, stop, held_out) in source.splits():
        if held_out or not count:
            break
        stop, spans, total = int(min(stop, start + count)), list[ChunkSpan](), 0
        for file in files:
            [chunks] = extract(build.workers, [replace(source.extraction(file), rows=stop - total)])
            spans += (ChunkSpan(chunk, 0, chunk.rows) for chunk in chunks)
            if (total := sum(span.rows for span in spans)) >= stop:
                break
        rows = RowRange(0, total, tuple(spans), held_out).range(start, stop)
        found.append(("", rows))
        count -= rows.count
    return found


def _choose_runs(ranges: list[tuple[str, RowRange]], count: int) -> list[tuple[str, RowRange]]:
    starts = [
        (key, rows, start)
        for key, rows in ranges
        for start in range(rows.start, rows.stop, RUN_ROWS)
    ]
    return [(key, rows.range(at, at + RUN_ROWS)) for key, rows, at in spread(starts, count)]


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
