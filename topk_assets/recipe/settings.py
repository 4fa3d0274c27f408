"""The keys of a recipe, with their defaults and the rules between them."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field, StrictBool, StrictInt

from topk_assets.errors import TopkError
from topk_assets.recipe.problems import describe

TINYSTORIES = "karpathy/tinystories-gpt4-clean"
SAMPLE_FOLDER = Path(__file__).parents[1] / "sample"

Positive = Annotated[StrictInt, Field(gt=0)]
Count = Annotated[StrictInt, Field(ge=0)]
Text = Annotated[str, Field(min_length=1)]
HubName = Annotated[str, Field(pattern=r"^[A-Za-z0-9]+([._-][A-Za-z0-9]+)*$", max_length=80)]
WORD_PATTERN = r"^[^\W\d_]+(['-][^\W\d_]+)*$"
Words = tuple[Annotated[str, Field(pattern=WORD_PATTERN)], ...]


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def from_settings(cls, settings: object, *, origin: str) -> Self:
        try:
            return cls.model_validate(settings)
        except pydantic.ValidationError as error:
            problems = "\n".join(f"  {describe(problem, cls)}" for problem in error.errors())
            raise TopkError(f"{origin} cannot be used:\n{problems}") from None


class SourceSpec(Section):
    path: Text
    column: Text = "text"
    revision: Text | None = None
    license: Text | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str) else value


class VocabularySpec(Section):
    k: Positive = 300
    rules: Literal["careful", "original"] = "careful"
    n_names: Count = 50
    lexicon: Text | None = None
    lexicon_sample: Positive = 300_000
    include: Words = ()
    exclude: Words = ()
    max_unk: Count | None = 8
    max_unk_share: Annotated[float, Field(ge=0, le=1, strict=True)] | None = None
    delete: StrictBool = True
    keep_inflection: StrictBool = False

    @pydantic.model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.max_unk_share is not None and "max_unk" in self.model_dump(
            exclude_unset=True, exclude_none=True
        ):
            raise ValueError("`max_unk_share` replaces `max_unk`. Give only one of them.")
        careful_only = self.include or self.exclude or self.keep_inflection or not self.delete
        if self.rules == "original" and (careful_only or self.has_word_list):
            raise ValueError(
                "`include`, `exclude`, `delete`, `keep_inflection` and a word list need "
                "`rules: careful`."
            )
        if self.has_lexicon_file and (self.include or self.exclude):
            raise ValueError("A lexicon.json is used as it is. Remove `include` and `exclude`.")
        if both := {word.lower() for word in self.include} & {w.lower() for w in self.exclude}:
            raise ValueError(f"{min(both)!r} is in both `include` and `exclude`. Remove one.")
        return self

    @property
    def has_lexicon_file(self) -> bool:
        return self.lexicon is not None and self.lexicon.lower().endswith(".json")

    @property
    def has_word_list(self) -> bool:
        return self.lexicon is not None and not self.has_lexicon_file

    @property
    def unk_cap(self) -> int | None:
        """`max_unk`, unless the share has replaced it."""
        return self.max_unk if self.max_unk_share is None else None

    @property
    def lexicon_settings(self) -> dict[str, Any]:
        return self.model_dump(
            include={"k", "rules", "n_names", "lexicon_sample", "include", "exclude"}
        )

    @property
    def rewrite_settings(self) -> dict[str, Any]:
        return self.model_dump(
            include={"rules", "max_unk", "max_unk_share", "delete", "keep_inflection"}
        )


class TokenizerSpec(Section):
    kind: Literal["bpe", "huggingface"] = "bpe"
    vocab_size: Positive = 4096
    path: Text | None = None
    eos_token: Text | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: object) -> object:
        value = {"path": value} if isinstance(value, str) else value
        if isinstance(value, dict) and value.get("path"):
            return {"kind": "huggingface", **value}
        return value

    @pydantic.model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.kind == "bpe" and (self.path or self.eos_token):
            raise ValueError("`path` and `eos_token` are for a given tokenizer; `bpe` is trained.")
        if self.kind != "bpe" and (not self.path or "vocab_size" in self.model_fields_set):
            raise ValueError("A given tokenizer needs a `path`, and takes no `vocab_size`.")
        return self


class BlocksSpec(Section):
    seq_len: Annotated[tuple[Positive, ...], BeforeValidator(_listed), Field(min_length=1)] = (512,)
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
        if self.tokenizer.path:
            settings.get("tokenizer", {}).pop("vocab_size", None)
        return settings

    @property
    def lexicon_name(self) -> str:
        assert self.vocabulary
        if self.vocabulary.lexicon:
            return Path(self.vocabulary.lexicon).stem
        return f"{Path(self.source_label).name}_top{self.vocabulary.k}"
