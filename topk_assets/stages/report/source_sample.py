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

from topk_assets.recipe import VocabularySpec
from topk_assets.report.skew import Skew
from topk_assets.sources import RowRange, Source
from topk_assets.sources.ranges import ChunkSpan
from topk_assets.stages.artifacts import shard_artifact, share_artifact
from topk_assets.stages.build import Build
from topk_assets.stages.rewriting import Rewriting
from topk_assets.text.clean import normalize
from topk_assets.text.columns import Array, Texts, as_texts
from topk_assets.text.repair import count_words
from topk_assets.vocabulary.census import Census, take_census
from topk_assets.vocabulary.rewriter import RULE_SETS

RUNS = 32  # shared among the sources
RUN_ROWS = 1000
RUN_BYTES = 4 << 20
_FILES_OF_A_MIX = 4  # for each source
_ROWS_OF_A_FILE = 50_000

Item = TypeVar("Item")
# Rows, and the story files that hold the kept ones. A mix's ids cannot be traced, so it has none.
_Run = tuple[RowRange, list[Path]]


@dataclass(frozen=True)
class Sample:
    rows: int
    lengths: Array  # of the rows that have a text: filters leave none
    is_kept: Array
    words: Census
    kept_words: Census

    def __add__(self, later: "Sample") -> "Sample":
        return Sample(
            self.rows + later.rows,
            np.concatenate([self.lengths, later.lengths]),
            np.concatenate([self.is_kept, later.is_kept]),
            self.words + later.words,
            self.kept_words + later.kept_words,
        )

    @property
    def skew(self) -> Skew:
        return Skew.of(self.lengths, self.is_kept, _uses(self.words), _uses(self.kept_words))


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """
    >>> spread(range(100), 4), spread("ab", 4)
    ([12, 37, 62, 87], ['a', 'b'])
    """
    count = min(count, len(items))
    return [items[(2 * number + 1) * len(items) // (2 * count)] for number in range(count)]


def sample_source(build: Build, source: Source) -> Sample:
    runs = _runs_of_share(build, source) if build.recipe.is_mix else _runs_of_shards(build)
    rules = (build.recipe.vocabulary or VocabularySpec()).rules
    read = partial(_read_run, Rewriting.of(build, source.spec), rules)
    none = _count(rules, as_texts([]))  # a source of a mix may have no rows
    return sum(
        build.workers.map(read, runs), Sample(0, np.zeros(0, int), np.zeros(0, bool), none, none)
    )


def _runs_of_shards(build: Build) -> list[_Run]:
    shards = build.plan.shards
    return [
        (rows, [*build.files_of([shard_artifact(key)])])
        for key, rows in _choose_runs([*shards.items()], RUNS)
    ]


def _runs_of_share(build: Build, source: Source) -> list[_Run]:
    """From chunks that the build has cached, so that next to nothing is downloaded."""
    facts = build.require(share_artifact(source.spec)).facts
    files, (_, _, held_out) = source.splits()[0]
    count = max(facts["files_read"] - len([*source.listing.validation]), 1)
    extractions = spread([*map(source.extraction, islice(files, count))], _FILES_OF_A_MIX)
    wanted = min(max(facts["read"] // facts["files_read"], 1), _ROWS_OF_A_FILE)
    openings = []
    for chunks in build.extract(
        [replace(each, rows=wanted, size=RUNS * RUN_BYTES) for each in extractions]
    ):
        spans = tuple(ChunkSpan(chunk, 0, chunk.rows) for chunk in chunks)
        rows = RowRange(0, sum(span.rows for span in spans), spans, held_out)
        openings.append(("", rows.range(0, wanted)))
    share = max(RUNS // len(build.recipe.source), _FILES_OF_A_MIX)
    return [(rows, []) for _, rows in _choose_runs(openings, share)]


def _choose_runs(ranges: list[tuple[str, RowRange]], count: int) -> list[tuple[str, RowRange]]:
    starts = [
        (key, rows, start)
        for key, rows in ranges
        for start in range(rows.start, rows.stop, RUN_ROWS)
    ]
    return [(key, rows.range(at, at + RUN_ROWS)) for key, rows, at in spread(starts, count)]


def _read_run(rewriting: Rewriting, rules: str, run: _Run) -> Sample:
    rows, stories = run
    batch = next(rows.read(RUN_ROWS))
    sizes = np.cumsum(pc.binary_length(batch["text"]).fill_null(0))
    batch = batch[: int(np.searchsorted(sizes, RUN_BYTES)) + 1]
    rows = rows.range(rows.start, rows.start + len(batch))
    if stories:
        within = [("id", ">=", rows.start), ("id", "<", rows.stop)]
        ids = [pq.read_table(file, columns=["id"], filters=within)["id"] for file in stories]
        is_kept = np.isin(np.arange(rows.start, rows.stop), np.concatenate(ids))
    else:
        is_kept = np.concatenate([judged.verdicts == 0 for judged in rewriting.judge(rows)])
    has_text = np.asarray(batch["dropped"]) < 0
    texts = normalize(batch["text"].filter(has_text), rewriting.reader.cleaning)
    is_kept = is_kept[has_text]
    words = _count(rules, texts), _count(rules, texts.filter(is_kept))
    return Sample(len(batch), count_words(texts), is_kept, *words)


def _count(rules: str, texts: Texts) -> Census:
    return take_census([texts], RULE_SETS[rules].character_classes(), RULE_SETS[rules].contexts)


def _uses(census: Census) -> Counter[str]:
    uses: Counter[str] = Counter()
    for token, counts in census.rows():
        if token[0].isalpha():
            uses[token.lower()] += sum(counts)
    return uses
