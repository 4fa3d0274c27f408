"""The sections of a recipe besides `source`, in the order in which a build uses them."""

import os
import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self, get_args

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt

from topk_assets.engine.paths import local_path
from topk_assets.recipe.parsing import (
    EACH_ONCE,
    Count,
    Flag,
    HubName,
    Listed,
    LocalPath,
    OneOrMore,
    Positive,
    Section,
    Seed,
    Switch,
    Text,
    Words,
    as_choice,
    listed,
)
from topk_assets.recipe.source import SourceSpec

_ADAPTER_MIN_CHARS = 200
_USUAL_SIMILARITY = 0.8

LanguageCode = Annotated[str, Field(pattern=r"^[A-Za-z]{2,3}$"), AfterValidator(str.lower)]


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
    escapes: bool = True  # whether a backslash and an n count as markup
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
    repair: Annotated[StrictBool, Flag("Mend mojibake and straighten quotes.")] = True
    markup: Annotated[
        StrictBool | None, Flag("Remove markup.", unset="on under the careful rules")
    ] = None
    whitespace: Annotated[StrictBool, Flag("Make each run of spaces one space.")] = False
    min_chars: Annotated[Count | None, Flag("Drop shorter texts.")] = None
    max_chars: Annotated[Positive | None, Flag("Drop longer texts.")] = None
    language: Annotated[LanguageCode | None, Flag("Keep only this language, such as en.")] = None
    deduplicate: Annotated[StrictBool, Switch("Keep the first copy of each text.")] = False
    near_duplicates: Annotated[
        float | None,
        BeforeValidator(_threshold),
        Flag("Drop later stories that are at least this similar, such as 0.8."),
    ] = None
    # If given, training loses what it shares with validation, and with any sources here.
    decontaminate: Annotated[
        tuple[SourceSpec, ...] | None,
        BeforeValidator(_sources),
        Switch("Drop near copies of validation from training."),
    ] = None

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
        least = source.min_chars, self.min_chars, _ADAPTER_MIN_CHARS if source.adapter else 0
        return Cleaning(
            repair=self.repair and not source.code,
            tidy_lines=self.whitespace or source.adapter is not None,
            collapse_spaces=self.whitespace and not source.code,
            keep_indentation=source.code,
            min_chars=next(limit for limit in least if limit is not None),
            max_chars=source.max_chars or self.max_chars,
            language=None if source.code else self.language,
            markup=(rules == "careful" if self.markup is None else self.markup) and not source.code,
            escapes=not source.reads_as_release_2,
            mend=rules != "original" and not source.code,
        )


_CAREFUL_ONLY: tuple[str, ...] = ("include", "exclude", "delete", "keep_inflection", "symbols")
_CAREFUL_ONLY += ("substitute", "substitute_names", "function_words", "keep", "placeholders")
OUR_TABLES = ("synonyms", "broader")
_PASSAGE_WORDS = 32
_MOST_WORDS = 10_000_000

K = Annotated[Positive, Field(le=_MOST_WORDS)]
Share = Annotated[float, Field(ge=0, le=1, strict=True)]
Keep = Literal["stories", "passages", "sentences"]


def _only_symbols(text: str) -> str:
    others = [each for each in text if each.isalnum()]
    if others:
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
    k: Annotated[K, Flag("Lemmas in the vocabulary. Several, as in 200,300, make a study.")] = 300
    rules: Annotated[Literal["careful", "original"], Flag("careful or original.")] = "careful"
    n_names: Annotated[Count, Field(le=_MOST_WORDS), Flag("Names that are kept as they are.")] = 50
    lexicon: Annotated[
        LocalPath | None, Flag("A lexicon.json or word list, instead of the top k.")
    ] = None
    lexicon_column: Annotated[
        Text | None,
        BeforeValidator(lambda value: str(value) if type(value) is int else value),
        Flag("A word list's column: its name, its number, or all.", unset="the clear choice"),
    ] = None
    lexicon_sample: Annotated[Positive, Flag("Stories counted for the lexicon.")] = 300_000
    include: Annotated[Words, Flag("Words to force into the lexicon.")] = ()
    exclude: Annotated[Words, Flag("Words to force out of the lexicon.")] = ()
    max_unk: Annotated[Count | None, Flag("Most <UNK>s in a kept story, or none.")] = 8
    max_unk_share: Annotated[Share | None, Flag("Cap <UNK>s as a share of the words instead.")] = (
        None
    )
    placeholders: Annotated[StrictBool, Flag("Keep stories that have a placeholder.")] = True
    delete: Annotated[StrictBool, Flag("Delete modifiers that are outside the lexicon.")] = True
    keep_inflection: Annotated[StrictBool, Flag("Write <UNK_1>s, <UNK_1>ed and so on.")] = False
    exact_forms: Annotated[StrictBool, Flag("Allow no other forms of a word list's words.")] = False
    symbols: Annotated[
        str, AfterValidator(_only_symbols), Flag("Symbols to allow besides the usual ones.")
    ] = ""
    substitute: Annotated[
        tuple[LocalPath, ...],
        BeforeValidator(_tables),
        Flag("synonyms, broader, or your own table. Repeat to extend ours.", unset="none"),
    ] = ()
    substitute_names: Annotated[StrictBool, Flag("Give unknown names one of the lexicon's.")] = (
        False
    )
    function_words: Annotated[StrictBool, Flag("Give function words their slots first.")] = False
    keep: Annotated[Keep, Flag("stories, passages or sentences.")] = "stories"
    min_words: Annotated[
        Positive | None, Flag("Fewest words in a passage.", unset="32; 1 for sentences")
    ] = None

    @pydantic.model_validator(mode="after")
    def _fit_together(self) -> Self:
        has_cap = "max_unk" in self.model_fields_set and self.max_unk is not None
        if has_cap and self.max_unk_share is not None:
            raise ValueError("`max_unk_share` replaces `max_unk`. Give only one of them.")
        changed = self.model_dump(exclude_defaults=True)
        careful_only = [f"`{key}`" for key in _CAREFUL_ONLY if key in changed]
        if self.rules == "original" and (careful_only or self.has_word_list):
            what = careful_only[0] if careful_only else "A word list"
            raise ValueError(f"{what} needs `rules: careful`.")
        if not self.placeholders and self.max_unk_share:
            raise ValueError("`placeholders: false` allows no <UNK>. Remove `max_unk_share`.")
        if self.min_words and self.keep == "stories":
            raise ValueError("`min_words` is for `keep: passages` or `keep: sentences`.")
        if self.function_words and self.lexicon:
            raise ValueError("`function_words` is for the top k. Add them to your own lexicon.")
        if self.has_lexicon_file and (self.include or self.exclude):
            raise ValueError("A lexicon.json is used as it is. Remove `include` and `exclude`.")
        both = set(map(str.lower, self.include)) & set(map(str.lower, self.exclude))
        if both:
            raise ValueError(f"{min(both)!r} is in both `include` and `exclude`. Remove one.")
        return self

    @property
    def has_lexicon_file(self) -> bool:
        return self.lexicon is not None and self.lexicon.lower().endswith(".json")

    @property
    def has_word_list(self) -> bool:
        return self.lexicon is not None and not self.has_lexicon_file

    @property
    def most_names(self) -> int:
        """An exact list is the list alone, unless `n_names` is set."""
        return 0 if self.exact_forms and "n_names" not in self.model_fields_set else self.n_names

    def of_top(self, k: int) -> "VocabularySpec":
        """With the top k in place of any list."""
        no_list = {"lexicon": None, "lexicon_column": None, "exact_forms": False}
        return self.model_copy(update={"k": k} | no_list)

    def of_list(self, path: str) -> "VocabularySpec":
        """With this word list or lexicon in place of the top k."""
        keys = self.model_dump(exclude_unset=True, exclude={"function_words"}) | {"lexicon": path}
        return VocabularySpec.from_settings(keys, origin=f"With the lexicon {path}, `vocabulary`")

    @property
    def own_tables(self) -> list[str]:
        return [each for each in self.substitute if each not in OUR_TABLES]

    @property
    def least_words(self) -> int:
        return self.min_words or (_PASSAGE_WORDS if self.keep == "passages" else 1)

    @property
    def unk_cap(self) -> int | None:
        """`max_unk`, unless the share has replaced it."""
        if not self.placeholders:
            return 0
        return self.max_unk if self.max_unk_share is None else None

    @property
    def lexicon_settings(self) -> dict[str, Any]:
        keys = {"k", "rules", "lexicon_sample", "include", "exclude", "exact_forms"}
        return self.model_dump(include=keys | {"function_words"}) | {"n_names": self.most_names}

    @property
    def rewrite_settings(self) -> dict[str, Any]:
        keys = {"rules", "max_unk", "max_unk_share", "delete", "keep_inflection", "symbols"}
        tables = [each if each in OUR_TABLES else "own" for each in self.substitute]
        settings = self.model_dump(include=keys | {"keep", "min_words", "substitute_names"})
        return settings | {"substitute": tables, "placeholders": self.placeholders}


DEFAULT_VOCAB_SIZE = 4096

TokenizerKind = Literal[
    "bpe", "word", "rustbpe", "tiktoken", "huggingface", "sentencepiece", "bytes"
]
TRAINED_KINDS = ("bpe", "word", "rustbpe")
_GIVEN_KINDS = ("tiktoken", "huggingface", "sentencepiece")
_KINDS = get_args(TokenizerKind)


class TokenizerSpec(Section):
    kind: TokenizerKind = "bpe"
    vocab_size: Annotated[
        Annotated[Positive, Field(le=1 << 24)] | None,
        Flag(
            "Most tokens in the tokenizer, besides the pad token.",
            unset="4096; for word, all it needs",
        ),
    ] = None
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
        elif isinstance(value.get("path"), str):
            path = value["path"]
            path = path if os.path.lexists(path) else as_choice(path, _KINDS)
            is_kind = path in _KINDS
            value = value | ({"kind": path, "path": None} if is_kind else {"kind": _kind_at(path)})
        if value.get("kind", "bpe") in ("bpe", "rustbpe") and value.get("vocab_size") is None:
            value = value | {"vocab_size": DEFAULT_VOCAB_SIZE}
        return value

    @pydantic.model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.kind not in _GIVEN_KINDS and (self.path or self.revision or self.eos_token):
            raise ValueError(
                f"`path`, `revision` and `eos_token` are for a given tokenizer, not `{self.kind}`."
            )
        if self.kind in _GIVEN_KINDS and not self.path:
            raise ValueError(f"A `{self.kind}` tokenizer is given, so it needs a `path`.")
        if self.kind not in TRAINED_KINDS and self.vocab_size:
            raise ValueError(
                f"A `{self.kind}` tokenizer is not trained, so it takes no `vocab_size`."
            )
        return self

    @property
    def is_trained(self) -> bool:
        return self.kind in TRAINED_KINDS


def _kind_at(path: str) -> str:
    def holds(name: str) -> bool:
        return ":/" not in path and os.path.exists(local_path(path) / name)

    if path.startswith("tiktoken:") or path.endswith(".pkl") or holds("tokenizer.pkl"):
        return "tiktoken"
    if path.endswith(".model") or (holds("tokenizer.model") and not holds("tokenizer.json")):
        return "sentencepiece"
    return "huggingface"


class BlocksSpec(Section):
    seq_len: Annotated[
        OneOrMore[Annotated[Positive, Field(le=1 << 20)]],
        EACH_ONCE,
        Flag("Tokens a block. Repeat for several."),
    ] = (512,)
    # Files are numbered with five digits.
    num_shards: Annotated[
        Annotated[Positive, Field(le=99_999)] | None,
        Flag("Files of train blocks.", unset="16, or fewer if small"),
    ] = None
    shuffle_seed: Annotated[Seed, Flag("Seed of the block order.")] = 0
    packing: Annotated[
        Literal["stream", "whole"], Flag("stream, or whole stories and padding.")
    ] = "stream"


def _ascending(values: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(set(values)))


Ks = Annotated[OneOrMore[K], AfterValidator(_ascending)]


class SweepSpec(Section):
    k: Annotated[Ks, Flag("Vocabulary sizes.")] = (100, 200, 300, 500, 1000)
    max_unk: Annotated[
        OneOrMore[Count], AfterValidator(_ascending), Flag("Caps on a story's <UNK>s.")
    ] = (0, 2, 4, 8, 16)
    substitute: Annotated[
        Listed[Literal["none", "synonyms", "broader"]],
        EACH_ONCE,
        Flag("Any of none, synonyms and broader.", unset="as in the vocabulary"),
    ] = ()
    keep: Annotated[
        Listed[Keep],
        EACH_ONCE,
        Flag("Any of stories, passages and sentences.", unset="as in the vocabulary"),
    ] = ()
    sample: Annotated[Count, Flag("Judge only this many random stories; 0 is all.")] = 0


CONTROL = "control"


class StudySpec(Section):
    k: Annotated[Listed[K], AfterValidator(_ascending)] = ()
    lexicons: Annotated[
        Listed[LocalPath], Flag("A word list to be an arm of a study. Repeatable.")
    ] = ()
    match: Annotated[
        Literal["tokens", "stories"], Flag("What a study's arms have in common: tokens or stories.")
    ] = "tokens"
    control: Annotated[StrictBool, Flag("Give a study an arm with every word.")] = False

    @pydantic.model_validator(mode="after")
    def _name_each_arm(self) -> Self:
        if not (self.k or self.lexicons):
            raise ValueError("needs arms. Give `k`, `lexicons` or both.")
        if len(self.lists) < len(self.lexicons):
            raise ValueError("has two `lexicons` whose arms would have one name. Rename a file.")
        return self

    @property
    def lists(self) -> dict[str, str]:
        """`lexicons` by the names of their arms, which are also those of folders and assets."""
        stems = (re.sub("[^a-z0-9]+", "_", PurePath(path).stem.lower()) for path in self.lexicons)
        names = (f"list_{stem.strip('_')}".rstrip("_") for stem in stems)
        return dict(zip(names, self.lexicons, strict=True))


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


class ModelSpec(Section):
    size: Annotated[Literal["tiny", "small", "base"], Flag("tiny, small or base.")] = "tiny"
    tokens: Annotated[
        Count | None, Flag("Tokens to train on.", unset="20 passes, up to a limit for each size")
    ] = None
    seeds: Annotated[OneOrMore[Seed], EACH_ONCE] = (0,)
    checkpoints: Annotated[
        StrictInt, Field(ge=0, le=100), Flag("Whole models to keep along the way.")
    ] = 0


class ScoresSpec(Section):
    pairs: Annotated[
        Listed[LocalPath],
        Flag(
            "Zorro's or BLiMP's files, or a folder of them. Repeatable.",
            unset="made from the stories",
        ),
    ] = ()
    pair_order: Annotated[
        Literal["good-first", "bad-first"] | None,
        Flag("good-first or bad-first, for text files that are not Zorro's.", unset="refuse them"),
    ] = None


class HubSpec(Section):
    user: Annotated[
        HubName | None, Flag("Upload as this user or organization.", unset="the token's")
    ] = None
    public: Annotated[StrictBool, Switch("Upload to public repos.")] = False
