"""The keys of a recipe, with their defaults and the rules between them."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BeforeValidator, Field, StrictBool

from topk_assets.recipe.section import Count, HubName, Positive, Section, Text, listed
from topk_assets.recipe.source import SourceSpec
from topk_assets.recipe.tokenizer import TokenizerSpec
from topk_assets.recipe.vocabulary import VocabularySpec

TINYSTORIES = "karpathy/tinystories-gpt4-clean"
SAMPLE_FOLDER = Path(__file__).parents[1] / "sample"


class BlocksSpec(Section):
    seq_len: Annotated[tuple[Positive, ...], BeforeValidator(listed), Field(min_length=1)] = (512,)
    num_shards: Positive = 16
    shuffle_seed: Count = 0

    @pydantic.field_validator("seq_len")
    @classmethod
    def _each_once(cls, lengths: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(dict.fromkeys(lengths))


class HubSpec(Section):
    user: HubName | None = None
    public: StrictBool = False


class Recipe(Section):
    name: HubName
    source: SourceSpec
    vocabulary: VocabularySpec | None = None
    tokenizer: TokenizerSpec = TokenizerSpec()
    blocks: BlocksSpec = BlocksSpec()
    hub: HubSpec | None = None
    schedule: Annotated[str, Field(pattern=r"^(@[a-z]+|\S+( +\S+){4})$")] = "0 3 * * *"
    val_frac: Annotated[float, Field(ge=0, lt=1, strict=True)] = 0.005
    shard_size: Positive = 100_000
    limit: Count = 0
    out: Text | None = None
    workers: Positive | None = None
    scheduler: Text | None = None
    batch_size: Positive = 4096

    @pydantic.field_validator("vocabulary", mode="before")
    @classmethod
    def _not_left_blank(cls, value: object) -> object:
        if value is None:
            raise ValueError("is blank. Write `{}` for the defaults, or leave the key out.")
        return value

    @property
    def folder(self) -> Path:
        return Path(os.path.expanduser(self.out or f"out/{self.name}")).absolute()

    @property
    def is_sample(self) -> bool:
        return Path(self.source.path).parent == SAMPLE_FOLDER

    @property
    def source_label(self) -> str:
        """The source as outputs name it. Where the package is installed is not part of the data."""
        return "topk_assets/sample" if self.is_sample else self.source.path

    def settings_through(self, stage: Literal["stories", "tokenizer", "blocks"]) -> dict[str, Any]:
        """The keys that decide the data up to this stage, as a card shows them."""
        keys = {"name", "source", "vocabulary", "val_frac", "shard_size", "limit"}
        keys.update({"stories": (), "tokenizer": (stage,), "blocks": ("tokenizer", stage)}[stage])
        settings = self.model_dump(mode="json", include=keys, exclude_none=True)
        settings["source"]["path"] = self.source_label
        if self.vocabulary:
            settings["vocabulary"]["max_unk"] = self.vocabulary.unk_cap
        if "tokenizer" in settings:
            settings["tokenizer"] = self.tokenizer.shown
        return settings

    @property
    def lexicon_name(self) -> str:
        assert self.vocabulary
        if self.vocabulary.lexicon:
            return Path(self.vocabulary.lexicon).stem
        return f"{Path(self.source_label).name}_top{self.vocabulary.k}"
