"""The `clean` of a recipe, and what it comes to for one source."""

from dataclasses import dataclass
from typing import Annotated, Self

import pydantic
from pydantic import Field, StrictBool

from topk_assets.recipe.section import Count, Positive, Section
from topk_assets.recipe.source import SourceSpec

ADAPTER_MIN_CHARS = 200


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


class CleanSpec(Section):
    repair: StrictBool = True
    markup: StrictBool | None = None  # None is on under the careful rules
    whitespace: StrictBool = False
    min_chars: Count | None = None
    max_chars: Positive | None = None
    language: Annotated[str, Field(pattern=r"^[a-z]{2,3}$")] | None = None
    deduplicate: StrictBool = False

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
