"""The `clean` of a recipe, and what it comes to for one source."""

from dataclasses import dataclass
from typing import Annotated, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool

from topk_assets.recipe.section import Count, Positive, Section, listed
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
