"""The `perturbations` of a recipe.

The `study` of a recipe: one dataset, called an arm, for each k.

The `sweep` of a recipe: the values of k, max_unk, substitute and keep to try.

The `model` and `scores` of a recipe.

The `tokenizer` of a recipe.

The `vocabulary` of a recipe.

The `clean` of a recipe, and what it comes to for one source.
"""

import os
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool

from topk_assets.engine.paths import local_path
from topk_assets.recipe.parsing import (
    EACH_ONCE,
    Count,
    Listed,
    LocalPath,
    OneOrMore,
    Positive,
    Section,
    Seed,
    Text,
    Words,
    as_choice,
    listed,
)
from topk_assets.recipe.source import SourceSpec

ADAPTER_MIN_CHARS = 200
_USUAL_SIMILARITY = 0.8


@dataclass(frozen=True)
class Cleaning:
    """The steps that each document of one source goes through."""

    repair: bool = True
    tidy_lines: bool = False
    collapse_spaces: bool = False
    keep_indentation: bool = False
    min_chars: int = 0
    max_chars: int | None = None
    language: str | None = None
    markup: bool = False
    mend: bool = False  # lost quotes, and end tokens at either end; the script leaves both


def _threshold(value: object) -> object:
    if isinstance(value, bool):
        return _USUAL_SIMILARITY if value else None
    if value is not None and not (isinstance(value, int | float) and 0.5 <= value <= 1):
        raise ValueError("needs true, false, or a similarity from 0.5 to 1, such as 0.8.")
    return value


def _sources(value: object) -> object:
    if isinstance(value, bool) or value is None:
        return () if value else None
    return listed(value)


class CleanSpec(Section):
    repair: StrictBool = True
    markup: StrictBool | None = None  # None is on under the careful rules
    whitespace: StrictBool = False
    min_chars: Count | None = None
    max_chars: Positive | None = None
    language: (
        Annotated[str, Field(pattern=r"^[A-Za-z]{2,3}$"), AfterValidator(str.lower)] | None
    ) = None
    deduplicate: StrictBool = False
    near_duplicates: Annotated[float | None, BeforeValidator(_threshold)] = None
    # If given, training loses what it shares with validation, and with any sources here.
    decontaminate: Annotated[tuple[SourceSpec, ...] | None, BeforeValidator(_sources)] = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, settings: object) -> object:
        if isinstance(settings, dict) and settings.get("decontaminate") is None:
            return {key: value for key, value in settings.items() if key != "decontaminate"}
        return settings

    @pydantic.model_serializer(mode="wrap")
    def _keep_false(self, dump: pydantic.SerializerFunctionWrapHandler) -> object:
        return dump(self) | ({"decontaminate": False} if self.allows_leaks else {})

    @property
    def allows_leaks(self) -> bool:
        """Whether `decontaminate` is false, as against left out."""
        return self.decontaminate is None and "decontaminate" in self.model_fields_set

    @pydantic.field_validator("decontaminate")
    @classmethod
    def _whole_texts(cls, sources: tuple[SourceSpec, ...] | None) -> object:
        for each in sources or ():
            if each.format == "ids":
                raise ValueError(f"{each.shown_path} holds ids. Name the texts instead.")
            for key in ("weight", "per_shard_cap_tokens", "min_chars", "max_chars"):
                if getattr(each, key) is not None and not each.is_default(key):
                    raise ValueError(f"All of {each.shown_path} is avoided. Remove its `{key}`.")
        return sources

    @pydantic.model_validator(mode="after")
    def _leave_something(self) -> Self:
        if self.max_chars and (self.min_chars or 0) > self.max_chars:
            raise ValueError("`min_chars` is above `max_chars`, so nothing is kept. Swap them.")
        return self

    def for_source(self, source: SourceSpec, rules: str | None) -> Cleaning:
        """A source's own limits come first, and code is spared the steps made for prose."""
        least = source.min_chars, self.min_chars, ADAPTER_MIN_CHARS if source.adapter else 0
        return Cleaning(
            repair=self.repair and not source.code,
            tidy_lines=self.whitespace or source.adapter is not None,
            collapse_spaces=self.whitespace and not source.code,
            keep_indentation=source.code,
            min_chars=next(limit for limit in least if limit is not None),
            max_chars=source.max_chars or self.max_chars,
            language=None if source.code else self.language,
            markup=(rules == "careful" if self.markup is None else self.markup) and not source.code,
            mend=rules != "original" and not source.code,
        )


_CAREFUL_ONLY: tuple[str, ...] = ("include", "exclude", "delete", "keep_inflection", "symbols")
_CAREFUL_ONLY += ("substitute", "substitute_names", "function_words", "keep")
OUR_TABLES = ("synonyms", "broader")
_PASSAGE_WORDS = 32
_MOST_WORDS = 10_000_000

K = Annotated[Positive, Field(le=_MOST_WORDS)]
Keep = Literal["stories", "passages", "sentences"]


def _only_symbols(text: str) -> str:
    if others := [each for each in text if each.isalnum()]:
        raise ValueError(f'has {others[0]!r}, which is no symbol. Write them as in "&#".')
    return "".join(sorted(set("".join(text.split()))))


def _tables(value: object) -> object:
    """A file's name has an extension, so that a misspelled "synonyms" is not taken for one."""
    tables = []
    for each in listed(value):
        name = os.fspath(each) if isinstance(each, os.PathLike) else each
        if name is None or name is False or str(name).lower() == "none":
            continue
        if str(name).lower() in OUR_TABLES:
            name = str(name).lower()
        elif "." not in str(name):
            raise ValueError(f"has {name!r}. Give synonyms, broader, or a file such as mine.csv.")
        tables.append(name)
    return tables


class VocabularySpec(Section):
    k: K = 300
    rules: Literal["careful", "original"] = "careful"
    n_names: Annotated[Count, Field(le=_MOST_WORDS)] = 50
    lexicon: LocalPath | None = None
    lexicon_sample: Positive = 300_000
    include: Words = ()
    exclude: Words = ()
    max_unk: Count | None = 8
    max_unk_share: Annotated[float, Field(ge=0, le=1, strict=True)] | None = None
    delete: StrictBool = True
    keep_inflection: StrictBool = False
    exact_forms: StrictBool = False
    symbols: Annotated[str, AfterValidator(_only_symbols)] = ""
    substitute: Annotated[tuple[LocalPath, ...], BeforeValidator(_tables)] = ()
    substitute_names: StrictBool = False
    function_words: StrictBool = False
    keep: Keep = "stories"
    min_words: Positive | None = None

    @pydantic.model_validator(mode="after")
    def _fit_together(self) -> Self:
        has_cap = "max_unk" in self.model_fields_set and self.max_unk is not None
        if has_cap and self.max_unk_share is not None:
            raise ValueError("`max_unk_share` replaces `max_unk`. Give only one of them.")
        changed = self.model_dump(exclude_defaults=True)
        careful_only = [f"`{key}`" for key in _CAREFUL_ONLY if key in changed]
        if self.rules == "original" and (careful_only or self.has_word_list):
            raise ValueError(f"{[*careful_only, 'A word list'][0]} needs `rules: careful`.")
        if self.min_words and self.keep == "stories":
            raise ValueError("`min_words` is for `keep: passages` or `keep: sentences`.")
        if self.function_words and self.lexicon:
            raise ValueError("`function_words` is for the top k. Add them to your own lexicon.")
        if self.exact_forms and not self.has_word_list:
            raise ValueError("`exact_forms` is for a word list. Give one as `lexicon`.")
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
    def own_tables(self) -> list[str]:
        return [each for each in self.substitute if each not in OUR_TABLES]

    @property
    def least_words(self) -> int:
        return self.min_words or (_PASSAGE_WORDS if self.keep == "passages" else 1)

    @property
    def unk_cap(self) -> int | None:
        """`max_unk`, unless the share has replaced it."""
        return self.max_unk if self.max_unk_share is None else None

    @property
    def lexicon_settings(self) -> dict[str, Any]:
        keys = {"k", "rules", "n_names", "lexicon_sample", "include", "exclude"}
        return self.model_dump(include=keys | {"exact_forms", "function_words"})

    @property
    def rewrite_settings(self) -> dict[str, Any]:
        keys = {"rules", "max_unk", "max_unk_share", "delete", "keep_inflection", "symbols"}
        tables = [each if each in OUR_TABLES else "own" for each in self.substitute]
        settings = self.model_dump(include=keys | {"keep", "min_words", "substitute_names"})
        return settings | {"substitute": tables}


DEFAULT_VOCAB_SIZE = 4096

_TRAINED = ("bpe", "word", "rustbpe")
_GIVEN = ("tiktoken", "huggingface", "sentencepiece")
_KINDS = (*_TRAINED, *_GIVEN, "bytes")


class TokenizerSpec(Section):
    kind: Literal["bpe", "word", "rustbpe", "tiktoken", "huggingface", "sentencepiece", "bytes"] = (
        "bpe"
    )
    # For `word`, None is whatever the lexicon needs.
    vocab_size: Annotated[Positive, Field(le=1 << 24)] | None = None
    path: LocalPath | None = None
    revision: Text | None = None
    eos_token: Text | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _infer(cls, value: object) -> object:
        value = {"path": value} if isinstance(value, str) else value
        if not isinstance(value, dict):
            return value
        if "kind" in value:
            value = value | {"kind": as_choice(value["kind"], _KINDS)}
        elif isinstance(path := value.get("path"), str):
            path = path if os.path.lexists(path) else as_choice(path, _KINDS)
            is_kind = path in _KINDS
            value = value | ({"kind": path, "path": None} if is_kind else {"kind": _kind_at(path)})
        if value.get("kind", "bpe") in ("bpe", "rustbpe") and value.get("vocab_size") is None:
            value = value | {"vocab_size": DEFAULT_VOCAB_SIZE}
        return value

    @pydantic.model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.kind not in _GIVEN and (self.path or self.revision or self.eos_token):
            raise ValueError(
                f"`path`, `revision` and `eos_token` are for a given tokenizer, not `{self.kind}`."
            )
        if self.kind in _GIVEN and not self.path:
            raise ValueError(f"A `{self.kind}` tokenizer is given, so it needs a `path`.")
        if self.kind not in _TRAINED and self.vocab_size:
            raise ValueError(
                f"A `{self.kind}` tokenizer is not trained, so it takes no `vocab_size`."
            )
        return self

    @property
    def is_trained(self) -> bool:
        return self.kind in _TRAINED


def _kind_at(path: str) -> str:
    def holds(name: str) -> bool:
        return ":/" not in path and os.path.exists(local_path(path) / name)

    if path.startswith("tiktoken:") or path.endswith(".pkl") or holds("tokenizer.pkl"):
        return "tiktoken"
    if path.endswith(".model") or (holds("tokenizer.model") and not holds("tokenizer.json")):
        return "sentencepiece"
    return "huggingface"


class ModelSpec(Section):
    size: Literal["tiny", "small", "base"] = "tiny"
    tokens: Count | None = None  # None leaves it to the size and the data
    seeds: Annotated[OneOrMore[Seed], EACH_ONCE] = (0,)


class ScoresSpec(Section):
    pairs: Listed[LocalPath] = ()


def _ascending(values: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(set(values)))


Ks = Annotated[OneOrMore[K], AfterValidator(_ascending)]


class SweepSpec(Section):
    k: Ks = (100, 200, 300, 500, 1000)
    max_unk: Annotated[OneOrMore[Count], AfterValidator(_ascending)] = (0, 2, 4, 8, 16)
    # Left out, each of these two is as in `vocabulary`.
    substitute: Annotated[Listed[Literal["none", "synonyms", "broader"]], EACH_ONCE] = ()
    keep: Annotated[Listed[Keep], EACH_ONCE] = ()
    sample: Count = 0  # rows; 0 is all


CONTROL = "control"


class StudySpec(Section):
    k: Ks
    match: Literal["tokens", "stories"] = "tokens"
    control: StrictBool = False


LanguageName = Literal[
    "shuffle_control",
    "shuffle_nondeterministic",
    "shuffle_deterministic21",
    "shuffle_deterministic57",
    "shuffle_deterministic84",
    "shuffle_local3",
    "shuffle_local5",
    "shuffle_local10",
    "shuffle_even_odd",
    "reverse_control",
    "reverse_partial",
    "reverse_full",
    "hop_control",
    "hop_tokens4",
    "hop_words4",
]


class PerturbationsSpec(Section):
    languages: Annotated[OneOrMore[LanguageName], EACH_ONCE]
    seeds: Annotated[OneOrMore[Seed], EACH_ONCE] = (0,)
    write_ids: Literal["10M", "100M"] | None = None

    @property
    def partitions(self) -> dict[str, tuple[str, int]]:
        """Each language with each seed, by partition key."""
        return {
            f"{name}_seed{seed}": (name, seed) for name in self.languages for seed in self.seeds
        }
