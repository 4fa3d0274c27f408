"""The steps of one arm that differ from those of a single build."""

import shutil
from collections.abc import Iterator, Sequence
from typing import Self

from topk_assets.graph import Build, Check, Metadata
from topk_assets.recipe import Recipe
from topk_assets.selection.judge import Judge
from topk_assets.steps.blocks import Blocks
from topk_assets.steps.lexicon import LexiconStep
from topk_assets.steps.origin import Origin
from topk_assets.steps.shards import Shard, ShardedStories
from topk_assets.steps.study.draw import DrawStep
from topk_assets.steps.tokenizer import TokenizerStep
from topk_assets.steps.validation import Validation, leak_checks
from topk_assets.store import Draft, seal
from topk_assets.vocabulary.lexicon import LEXICON_FILE


class ArmStories(ShardedStories):
    partition_keys = None  # the draw makes every shard at once

    def __init__(
        self, recipe: Recipe, origin: Origin, draw: DrawStep, lexicon: LexiconStep | None
    ) -> None:
        super().__init__(recipe, origin, draw.source, lexicon)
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
        ((folder := build.store.scratch()) / "tokenizer").mkdir()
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
