"""`study`: one dataset for each k and each word list, made so that they can be compared.

    lexicon ─► k300/lexicon ─► tokenizer ─► draw ─► k300/stories ─► k300/blocks512 ─► study

Each arm is an ordinary build in a folder of its own. What they share is in the folder above: one
count of the words, one tokenizer, the draw (`draw.py`), and `study.json`, which compares them.
"""

from __future__ import annotations

import json
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from topk_assets.assets.blocks import Blocks
from topk_assets.assets.draw import DrawStep
from topk_assets.assets.leaks import Validation, leak_checks
from topk_assets.assets.lexicon import LexiconStep
from topk_assets.assets.recipe_inputs import AllSources, GivenFiles
from topk_assets.assets.report_samples import uses_in
from topk_assets.assets.samples import SourceRows, take_census_of
from topk_assets.assets.source import OnlySource
from topk_assets.assets.stories import Shard, ShardedStories, StoryFiles
from topk_assets.assets.tokenizer import TokenizerStep
from topk_assets.engine.graph import Build, Check, Markdown, Metadata, Role, Step
from topk_assets.engine.manifest import Draft, seal
from topk_assets.engine.progress import track_files
from topk_assets.engine.store import STUDY
from topk_assets.engine.story_files import SPLITS
from topk_assets.recipe import Recipe, VocabularySpec
from topk_assets.report.findings import over_and_under, word_distance
from topk_assets.report.study import as_lines, as_markdown
from topk_assets.sources.sampling import Sampler, sample_stories
from topk_assets.stories.judge import Judge
from topk_assets.stories.parking import ShardTask, make_shard
from topk_assets.tokens.byte_level import RESERVED
from topk_assets.vocabulary.lexicon import LEXICON_FILE, Census

_COUNTS_FILE = "word_counts.parquet"
_ROWS_LEARNED_FROM, _ROWS_A_TASK = 50_000, 10_000
_UNKS_WITHOUT_A_CAP = 128

_STORIES, _RUNS = 20_000, 32  # of each arm, in which its words are counted
_WORDS_NAMED = 5


class Study(Step):
    name = "study"
    version = 2
    description = "Builds every arm, and puts them side by side."
    role = Role.ON_REQUEST  # so that an outdated study.json goes; `AllBlocks` asks for it

    def __init__(self, recipe: Recipe, counts: WordCounts, products: Sequence[Step]) -> None:
        assert recipe.study
        self.recipe, self.spec, self.counts = recipe, recipe.study, counts
        self.inputs, self.settings = [counts, *products], self.spec.match
        self.blocks: dict[str, list[Blocks]] = {place: [] for place in recipe.arms}
        for step in products:
            if isinstance(step, Blocks):
                self.blocks[step.place].append(step)

    def make(self, build: Build) -> Draft:
        source, folder = uses_in(self.counts.read(build)), build.store.scratch()
        arms = [self._describe(build, place, source) for place in self.blocks]
        study = {"match": self.spec.match, "arms": arms}
        (folder / STUDY).write_text(json.dumps(study, indent=1))
        held_out = arms[0]["validation"]["stories"]
        return seal(folder, {"match": self.spec.match, "validation_stories": held_out})

    def read(self, build: Build) -> dict[str, Any]:
        return dict(json.loads(build.path(self, STUDY).read_bytes()))

    def summary(self, build: Build) -> Iterator[str]:
        state = build.outcome(self)
        yield f"{self.recipe.name}: the study {state}, with the same {self.spec.match} in each arm"
        yield from (f"  {line}" for line in as_lines(self.read(build)))
        for place in self.spec.lists:
            if lexicon := self.blocks[place][0].tokens.stories.lexicon:
                yield from (f"  {place}: {line}" for line in lexicon.account(build))
        yield f"  Each arm is a folder of {build.store.root}, beside {STUDY}."

    def metadata(self, build: Build) -> Metadata:
        return {"side_by_side": Markdown(as_markdown(self.read(build)))}

    def _describe(self, build: Build, place: str, source: Counter[str]) -> dict[str, Any]:
        blocks = self.blocks[place]
        stories = blocks[0].tokens.stories
        totals, packed = build.facts(stories), {b.seq_len: build.facts(b) for b in blocks}
        any_length = next(iter(packed.values()))
        splits = {
            split: {
                "stories": totals[f"kept_{split}"],
                "rows": any_length[f"{split}_stories"],
                "tokens": any_length[f"{split}_tokens"],
                "blocks": {length: each[f"{split}_blocks"] for length, each in packed.items()},
            }
            for split in SPLITS
        }
        kept = _uses(self.counts.spec.rules, list(stories.story_files(build, "train")))
        over, under = over_and_under(source, kept)
        return {
            "name": place,
            "k": stories.lexicon and stories.lexicon.k(build),
            **splits,
            "placeholder_share": round(totals["words_hidden"] / totals["words_left"], 6),
            "mean_words": round(totals["words_kept"] / sum(s["rows"] for s in splits.values()), 2),
            "skew": {
                "word_distance": round(word_distance(source, kept), 6),
                "over": {rate.word: round(rate.ratio, 2) for rate in over[:_WORDS_NAMED]},
                "under": {rate.word: round(rate.ratio, 2) for rate in under[:_WORDS_NAMED]},
            },
        }


def _uses(rules: str, files: list[Path]) -> Counter[str]:
    """The words of the stories as the source has them."""
    tables = sample_stories(files, _STORIES, ["original", "text"], _RUNS)
    texts = (pc.coalesce(*table.columns).combine_chunks() for _, table in tables)
    return uses_in(take_census_of(rules, (each.cast(pa.large_string()) for each in texts)))


class AllBlocks(Step):
    """`blocks512` in a study, so that the usual command builds it."""

    role = Role.PRODUCT

    def __init__(self, study: Study, seq_len: int) -> None:
        self.name, self.study = f"blocks{seq_len}", study
        own = (b for arm in study.blocks.values() for b in arm if b.seq_len == seq_len)
        self.inputs = [*own, study]
        self.description = f"Start here: this builds the blocks of {seq_len} tokens of every arm."

    def make(self, build: Build) -> Draft:
        blocks = {
            f"{step.place}_train_blocks": build.facts(step)["train_blocks"]
            for step in self.inputs[:-1]
        }
        return seal(build.store.scratch(), blocks)

    def summary(self, build: Build) -> Iterator[str]:
        return self.study.summary(build)

    def metadata(self, build: Build) -> Metadata:
        return self.study.metadata(build)


class WordCounts(Step):
    """Every arm takes its top k from these, so each lexicon holds the smaller ones."""

    name = "lexicon"
    version = LexiconStep.version
    description = "The counts of words from which every arm takes its lexicon."
    group = "corpus"

    def __init__(self, recipe: Recipe, source: OnlySource) -> None:
        assert recipe.vocabulary
        self.spec, self.source, self.sources = recipe.vocabulary, source, [source]
        self.sample = SourceRows(recipe, source)
        self.settings = self.spec.rules, self.spec.lexicon_sample, self.sample.settings

    def content(self, build: Build) -> object:
        return self.sample.content(build)

    def make(self, build: Build) -> Draft:
        census, folder = self.sample.census(build, self.spec), build.store.scratch()
        counts = {f"context_{n}": column for n, column in enumerate(census.counts.T.copy())}
        pq.write_table(pa.table({"token": census.tokens, **counts}), folder / _COUNTS_FILE)
        return seal(folder, {"stories": census.texts, "distinct_tokens": len(census.tokens)})

    def read(self, build: Build) -> Census:
        tokens, *counts = pq.read_table(build.path(self, _COUNTS_FILE)).columns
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
    """It learns from a sample of the rows as the widest arm has them, so few new arms change it.

    Among word lists no arm holds all the others, so it then learns from the rows as they are.
    """

    description = "The one tokenizer of all the arms, so that an id means the same in each."
    group = "corpus"  # with the draw, which comes after it and before the arms

    def __init__(
        self, recipe: Recipe, given: GivenFiles, source: OnlySource, widest: LexiconStep
    ) -> None:
        assert recipe.study
        self.is_rewritten = not (recipe.study.control or recipe.study.lexicons)
        needs_lexicon = self.is_rewritten or recipe.tokenizer.kind == "word"
        super().__init__(recipe, given, widest if needs_lexicon else None, None)
        self.source, self.sources, spec = source, [source], widest.spec
        self.sample = SourceRows(recipe, source)
        self.cleaning, self.reserved = Judge.of(recipe, source.spec), dict(RESERVED)
        if spec.rules == "careful":
            unks = _UNKS_WITHOUT_A_CAP if spec.unk_cap is None else spec.unk_cap
            self.reserved["UNK"] = max(RESERVED["UNK"], unks)
        rewrite = spec.rewrite_settings if self.is_rewritten else None
        self.is_retold = recipe.retell is not None
        self.settings = self.settings, self.cleaning.settings, rewrite, self.reserved
        self.settings = (*self.settings, "retold") if self.is_retold else self.settings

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
            if self.is_retold:  # the rules alone would leave too few stories to learn from
                spec = self.lexicon.spec.model_copy(update={"placeholders": True})
                judge = replace(judge, vocabulary=spec)
        sampler = Sampler.for_size(self.sample.ranges(build), _ROWS_LEARNED_FROM)
        drawn = sampler.draw(_ROWS_LEARNED_FROM)
        ranges = [task for rows in drawn for task in rows.divide(_ROWS_A_TASK)]
        tasks = [ShardTask("0", rows, build.store.scratch()) for rows in ranges]
        drafts = build.workers.map(partial(make_shard, judge), tasks)
        folders = [draft.folder for draft in track_files(drafts, "sampling", len(tasks))]
        return {split: [each / f"data/{split}-0.parquet" for each in folders] for split in SPLITS}


class ArmStories(ShardedStories):
    partition_keys = None  # the draw makes every shard at once

    def __init__(
        self, recipe: Recipe, all_sources: AllSources, draw: DrawStep, lexicon: LexiconStep | None
    ) -> None:
        super().__init__(recipe, all_sources, draw.source, lexicon)
        self.draw, self.shard_type, self.sources = draw, ArmShard, [draw]
        self.description = "The stories that the study drew for this arm."

    @property
    def leak_checks(self) -> Sequence[Check]:
        return leak_checks(self.draw.recipe)

    def validation(self, build: Build) -> Validation:
        self._validation = self._validation or ArmValidation(self.draw, self.story_steps(build))
        return self._validation

    def metadata(self, build: Build) -> Metadata:
        return super().metadata(build) | self.story_steps(build)[0].metadata(build)


class ArmValidation(Validation):
    def __init__(self, draw: DrawStep, shards: Sequence[Shard]) -> None:
        super().__init__(draw.recipe, shards)
        self.draw, self.sources = draw, [draw]

    def lost(self, build: Build) -> Sequence[int]:
        return self.draw.lost(build)


class ArmShard(Shard):
    whole: ArmStories

    def content(self, build: Build) -> object:
        return self.whole.draw.digest(build, self.place, self.number)

    def judge(self, build: Build) -> Judge:
        return self.whole.draw.judge(build, self.place)

    @classmethod
    def make_all(cls, build: Build, steps: Sequence[Self]) -> Iterator[Draft]:
        return (step.whole.draw.take(build, step.place, step.number) for step in steps)


class ArmTokenizer(TokenizerStep):
    description = "The study's tokenizer, with this arm's lexicon beside it."

    def __init__(self, recipe: Recipe, shared: TokenizerStep, lexicon: LexiconStep | None) -> None:
        super().__init__(recipe, shared.given, lexicon, None)
        self.shared, self.inputs = shared, [*self.inputs, shared]

    def make(self, build: Build) -> Draft:
        folder = build.store.scratch()
        (folder / "tokenizer").mkdir()
        for path in build.files([self.shared]):
            if path.name != LEXICON_FILE:  # which is a label
                shutil.copyfile(path, folder / "tokenizer" / path.name)
        return seal(folder, build.facts(self.shared))


class ArmBlocks(Blocks):
    def content(self, build: Build) -> object:
        return self.most_blocks(build)

    def most_blocks(self, build: Build) -> int | None:
        """Each arm passes the budget by less than a story, and that may come to a block more."""
        stories = self.tokens.stories
        assert isinstance(stories, ArmStories)
        if stories.draw.study.match == "stories":
            return None
        return int(build.facts(stories.draw)["train_tokens"]) // self.seq_len

    def warnings(self, build: Build) -> Iterator[str]:
        """The draw speaks of the validation split, once for all the arms."""
        return (f"{self.place}: {each}" for each in self.warnings_about_training(build))
