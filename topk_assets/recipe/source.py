"""One `source` of a recipe: where its files are, how they are read, and which rows are wanted."""

import codecs
import math
import os
import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool

from topk_assets.engine.paths import shared_name, without_secrets
from topk_assets.recipe.adapters import ADAPTERS, OPTIONS, check_options
from topk_assets.recipe.filters import Filter, Number
from topk_assets.recipe.parsing import (
    LARGEST,
    Count,
    Flag,
    Listed,
    OneOrMore,
    Positive,
    Section,
    Seed,
    Switch,
    Text,
    as_choice,
    nearest,
)

SAMPLE = "topk_assets/sample"  # the packaged sample's name, wherever the package is installed
SAMPLE_FOLDER = Path(__file__).parents[1] / "sample"

Columns = Text | Annotated[tuple[Text, ...], Field(min_length=1)]
Format = Literal["parquet", "arrow", "jsonl", "json", "csv", "tsv", "text", "markdown", "ids"]
Separator = Literal["endoftext", "blank_lines", "lines", "files"]


class ReadingSpec(Section):
    """The keys that say how files are read. What is left out is detected."""

    column: Annotated[
        Columns | None, Flag("The column with the text. Repeat to join several.", unset="detected")
    ] = None
    format: Format | None = None
    separator: Annotated[
        Separator | None,
        Flag("In text files: endoftext, blank_lines, lines or files.", unset="detected"),
    ] = None
    encoding: Annotated[Text | None, Flag("Of the source's files.", unset="detected")] = None
    delimiter: Annotated[str, Field(pattern=r'^[^"\r\n]$')] | None = None
    header_line: Count | None = None  # 0: there is no header
    quoted: StrictBool | None = None
    skip_bad_rows: Annotated[StrictBool, Switch("Count bad rows instead of stopping.")] = False
    max_document_bytes: Annotated[Positive, Field(le=1 << 30)] = 10_000_000
    _reads_as_release_2: bool = False

    @property
    def reads_as_release_2(self) -> bool:
        """For a stream that began then: no chat is detected, and a backslash-n is no markup."""
        return self._reads_as_release_2

    def reading_as(self, *, release_2: bool) -> Self:
        copy = self.model_copy()
        copy._reads_as_release_2 = release_2
        return copy

    @property
    def text_columns(self) -> list[str]:
        """The columns that `column` names. Several are joined with a space."""
        return [self.column] if isinstance(self.column, str) else list(self.column or ())

    @pydantic.field_validator("column", mode="wrap")
    @classmethod
    def _names_columns(cls, value: object, check: pydantic.ValidatorFunctionWrapHandler) -> object:
        try:
            return check(value)
        except pydantic.ValidationError:  # it would report each half of the union
            raise ValueError("expected a name or a list of names. Put a number in quotes") from None

    @pydantic.field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str | None) -> str | None:
        if name is not None:
            try:
                "a".encode(name).decode(name, "replace")
                codecs.getincrementaldecoder(name)
            except (LookupError, ValueError):
                raise ValueError(f"{name!r} is not an encoding such as windows-1252") from None
        return name


class Window(NamedTuple):
    """The rows of a split from `start` up to `stop`, counted from 0 in reading order."""

    start: int = 0
    stop: float = math.inf
    held_out: bool | None = None  # None leaves it to each text's hash


def _is_a_pair(value: object) -> object:
    if not (isinstance(value, list | tuple) and len(value) == 2):
        raise ValueError("needs [start, stop], such as [0, 1000]. A stop of null is the end.")
    return value


def _holds_a_row(rows: tuple[int, int | None]) -> tuple[int, int | None]:
    if rows[1] is not None and rows[1] <= rows[0]:
        raise ValueError(f"{list(rows)} holds no row. The stop is the first row that is left out.")
    return rows


StartAndStop = Annotated[
    tuple[Count, Count | None], BeforeValidator(_is_a_pair), AfterValidator(_holds_a_row)
]


class SourceSpec(ReadingSpec):
    path: Text = Field(repr=False)  # may hold a password: show `shown_path`
    adapter: Text | None = None
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_]+$", max_length=80)] | None = None
    revision: Text | None = None
    license: Text | None = None
    credit: Text | None = None
    citation: Text | None = None

    config: Text | None = None
    prefix: Text | None = None
    split: Text = "train"
    validation_split: Text | None = None
    rows: StartAndStop | None = None
    validation_rows: StartAndStop | None = None
    seed: Seed | None = None
    max_shards: Positive | None = None

    filters: Listed[Filter] = ()
    title_column: Text | None = None
    code: StrictBool = False
    min_chars: Count | None = None
    max_chars: Positive | None = None
    weight: Annotated[Number, Field(gt=0, le=LARGEST)] | None = None
    per_shard_cap_tokens: Positive | None = None

    # Options of single adapters. A threshold of None turns its filter off.
    min_edu_score: Number | None = None
    min_fasttext: Number | None = None
    min_lang_score: Number | None = None
    min_score: Number | None = None
    min_answers: Count | None = None
    min_bytes: Count | None = None
    sites: OneOrMore[Text] | None = None
    shard_offset: Count | None = None
    shards_per_site: Positive | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _with_adapter_defaults(cls, value: object) -> object:
        if isinstance(value, str):
            value = _from_word(value)
        if not isinstance(value, dict):
            return value
        given = dict(value)
        if "repo" in given:
            if "path" in given:
                raise ValueError("`repo` is another name for `path`. Give one of them.")
            given["path"] = given.pop("repo")
        if given.get("path") == SAMPLE:
            given["path"] = str(SAMPLE_FOLDER / "stories.jsonl")
        name = as_choice(given.get("adapter"), ADAPTERS)
        if name is not None and not (isinstance(name, str) and name in ADAPTERS):
            raise ValueError(f"{name!r:.80} is not an adapter. {nearest(str(name), ADAPTERS)}")
        check_options(name, [key for key in given if key in OPTIONS and given[key] is not None])
        if name is None:
            return given
        defaults = ADAPTERS[name].defaults
        if "path" not in defaults | given:
            raise ValueError(f"{name} has no default repo. Name one, or a folder, in `path`.")
        if given.get("config") is not None:
            defaults.pop("prefix", None)
        return defaults | given | {"adapter": name}

    @pydantic.field_validator("prefix")
    @classmethod
    def _inside_the_source(cls, prefix: str | None) -> str | None:
        if prefix is None:
            return None
        folder = PurePosixPath(prefix.lstrip("/"))
        if ".." in folder.parts:
            raise ValueError(f"{prefix!r} leads out of the source. Change `path` instead.")
        return folder.as_posix() if folder.parts else None

    @pydantic.model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.config and (self.prefix or self.adapter == "stackexchange"):
            other = "prefix" if self.prefix else "sites"
            raise ValueError(f"`config` and `{other}` both choose the files. Remove `config`.")
        if self.validation_split == self.split:
            raise ValueError(f"`split` and `validation_split` are both {self.split}. Change one.")
        if self.validation_split and self.validation_rows:
            raise ValueError("`validation_split` and `validation_rows` both hold out. Remove one.")
        if self.has_rows and self.per_shard_cap_tokens:
            raise ValueError(
                "`per_shard_cap_tokens` skips the rest of each file, so rows cannot be counted. "
                "Remove it, or `rows` and `validation_rows`."
            )
        if all(window.held_out for window in self.windows):
            raise ValueError("`validation_rows` takes all of `rows`, and leaves none to train on.")
        if self.max_chars and (self.min_chars or 0) > self.max_chars:
            raise ValueError("`min_chars` is above `max_chars`, so nothing is kept. Swap them.")
        _ = self.all_filters  # an adapter may refuse its options
        return self

    @pydantic.model_serializer(mode="wrap")
    def _keep_overrides(
        self, dump: pydantic.SerializerFunctionWrapHandler, info: pydantic.SerializationInfo
    ) -> dict[str, Any]:
        """`seed: null` equals the field's default, but left out it would be the adapter's."""
        settings: dict[str, Any] = dump(self)
        for key in ADAPTERS[self.adapter].defaults if self.adapter else ():
            is_wanted = key in (info.include or [key]) and key not in (info.exclude or ())
            if is_wanted and not self.is_default(key):
                settings.setdefault(key, getattr(self, key))
        return settings

    def is_default(self, key: str) -> bool:
        """Whether `key` has the adapter's default, or else every source's."""
        defaults = ADAPTERS[self.adapter].defaults if self.adapter else {}
        return bool(getattr(self, key) == defaults.get(key, SourceSpec.model_fields[key].default))

    @property
    def all_filters(self) -> tuple[Filter, ...]:
        """The adapter's filters, then the recipe's."""
        of_adapter = ADAPTERS[self.adapter].filters(dict(self)) if self.adapter else ()
        return (*of_adapter, *self.filters)

    @property
    def shown_path(self) -> str:
        return without_secrets(self.path)

    @property
    def shared_path(self) -> str:
        """The source as outputs name it."""
        return SAMPLE if Path(self.path).parent == SAMPLE_FOLDER else shared_name(self.path)

    @property
    def has_rows(self) -> bool:
        return bool(self.rows or self.validation_rows)

    @property
    def has_own_validation(self) -> bool:
        return bool(self.validation_split or self.validation_rows)

    @property
    def windows(self) -> list[Window]:
        """What is read of `split`: the training rows, then any that are held out by position.

        >>> SourceSpec(path="a", validation_rows=(5, 8)).windows  # doctest: +ELLIPSIS
        [Window(start=0, stop=5, ...), Window(start=8, stop=inf, ...), Window(start=5, stop=8, ...)]
        """
        start, stop = _bounds(self.rows or (0, None))
        if not self.validation_rows:
            return [Window(start, stop, False if self.validation_split else None)]
        held = Window(*_bounds(self.validation_rows), True)
        training = [Window(start, min(stop, held.start), False)]
        if held.stop < math.inf:
            training.append(Window(max(start, int(held.stop)), stop, False))
        return [window for window in training if window.start < window.stop] + [held]

    @property
    def label(self) -> str:
        """The source's name in asset keys.

        >>> [SourceSpec(path=path).label for path in ("ada/my-tales", "a/b.jsonl.gz", "c/**/*.txt")]
        ['my_tales', 'b', 'c']
        """
        parts = re.split(r"[*?\[]", self.shown_path)[0].split("/")
        words = ("_".join(re.findall("[A-Za-z0-9]+", part.split(".")[0])) for part in parts[::-1])
        return self.name or self.adapter or next(filter(None, words), "source")

    @property
    def reading_settings(self) -> dict[str, Any]:
        """All that decides which texts a given file yields, as JSON."""
        keys = self.model_dump(mode="json", include={*ReadingSpec.model_fields, "title_column"})
        filters = [rule.model_dump(mode="json", exclude_none=True) for rule in self.all_filters]
        return {**keys, "filters": filters}


def _bounds(rows: tuple[int, int | None]) -> tuple[int, float]:
    return rows[0], math.inf if rows[1] is None else rows[1]


def _from_word(word: str) -> dict[str, str]:
    if word not in ADAPTERS:
        return {"path": word}
    if os.path.lexists(word):
        raise ValueError(
            f"{word} is both an adapter and a path here. Write `./{word}` or `{{adapter: {word}}}`."
        )
    return {"adapter": word}
