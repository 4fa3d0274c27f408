"""What the arms of a study are made from: one count of the words, and one tokenizer."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from topk_assets.graph import Build, Step
from topk_assets.progress import track_files
from topk_assets.recipe import Recipe, VocabularySpec
from topk_assets.selection.judge import Judge
from topk_assets.sources.sampling import Sampler
from topk_assets.steps.given import Given
from topk_assets.steps.lexicon import LexiconStep
from topk_assets.steps.samples import SourceRows
from topk_assets.steps.shards import Task, write_task
from topk_assets.steps.source import OnlySource
from topk_assets.steps.stories import StoryFiles
from topk_assets.steps.tokenizer import TokenizerStep
from topk_assets.store import Draft, seal
from topk_assets.text.split import SPLITS
from topk_assets.tokenization.special import RESERVED
from topk_assets.vocabulary.census import Census

_FILE = "word_counts.parquet"
_ROWS_LEARNED_FROM, _ROWS_A_TASK = 50_000, 10_000
_UNKS_WITHOUT_A_CAP = 128


class WordCounts(Step):
    """Every arm takes its top k from these, so each lexicon holds the smaller ones."""

    name = "lexicon"
    version = LexiconStep.version
    description = "The counts of words from which every arm takes its lexicon."
    group = "corpus"

    def __init__(self, recipe: Recipe, source: OnlySource) -> None:
        assert recipe.vocabulary
        self.spec, self.sources = recipe.vocabulary, [source]
        self.sample = SourceRows(recipe, source)
        self.settings = self.spec.rules, self.spec.lexicon_sample, self.sample.settings

    def content(self, build: Build) -> object:
        return self.sample.content(build)

    def make(self, build: Build) -> Draft:
        census, folder = self.sample.census(build, self.spec), build.store.scratch()
        counts = {f"context_{n}": column for n, column in enumerate(census.counts.T.copy())}
        pq.write_table(pa.table({"token": census.tokens, **counts}), folder / _FILE)
        return seal(folder, {"stories": census.texts, "distinct_tokens": len(census.tokens)})

    def read(self, build: Build) -> Census:
        tokens, *counts = pq.read_table(build.path(self, _FILE)).columns
        stories = build.facts(self)["stories"]
        return Census(tokens.combine_chunks(), np.column_stack(counts), stories)


class Counted:
    """`WordCounts`, as the sample of an arm's lexicon."""

    sources, settings = (), None

    def __init__(self, counts: WordCounts) -> None:
        self._counts = counts

    def content(self, build: Build) -> None:
        return None

    def census(self, build: Build, spec: VocabularySpec) -> Census:
        return self._counts.read(build)


class StudyTokenizer(TokenizerStep):
    """It learns from a sample of the rows as the widest arm has them, so few new arms change it."""

    description = "The one tokenizer of all the arms, so that an id means the same in each."

    def __init__(
        self, recipe: Recipe, given: Given, source: OnlySource, widest: LexiconStep
    ) -> None:
        assert recipe.study
        self.is_rewritten = not recipe.study.control
        needs_lexicon = self.is_rewritten or recipe.tokenizer.kind == "word"
        super().__init__(recipe, given, widest if needs_lexicon else None, None)
        self.source, self.sources, spec = source, [source], widest.spec
        self.sample = SourceRows(recipe, source)
        self.cleaning, self.reserved = Judge.of(recipe, source.spec), dict(RESERVED)
        if spec.rules == "careful":
            unks = _UNKS_WITHOUT_A_CAP if spec.unk_cap is None else spec.unk_cap
            self.reserved["UNK"] = max(RESERVED["UNK"], unks)
        rewrite = spec.rewrite_settings if self.is_rewritten else None
        self.settings = self.settings, self.cleaning.settings, rewrite, self.reserved

    def content(self, build: Build) -> object:
        rows = [each.fingerprint for each in self.sample.ranges(build)], self.source.val_frac(build)
        tables = self.given.tables_digest if self.is_rewritten else None
        return self.stamp(), StoryFiles.version, self.source.version, rows, tables

    def placeholders(self, build: Build) -> dict[str, int] | None:
        return self.reserved if self.spec.is_trained else self.given.placeholders

    def _story_files(self, build: Build) -> dict[str, list[Path]]:
        judge = self.source.drawing(build, self.cleaning)
        if self.lexicon and self.is_rewritten:
            judge = self.lexicon.rewriting(build, judge, self.placeholders(build))
        sampler = Sampler.for_size(self.sample.ranges(build), _ROWS_LEARNED_FROM)
        drawn = sampler.draw(_ROWS_LEARNED_FROM)
        ranges = [task for rows in drawn for task in rows.divide(_ROWS_A_TASK)]
        tasks = [Task("0", rows, build.store.scratch()) for rows in ranges]
        drafts = build.workers.map(partial(write_task, judge), tasks)
        folders = [draft.folder for draft in track_files(drafts, "sampling", len(tasks))]
        return {split: [each / f"data/{split}-0.parquet" for each in folders] for split in SPLITS}
