"""The `vocabulary` of a recipe."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, Field, StrictBool

from topk_assets.recipe.section import Count, LocalPath, Positive, Section, Words

_CAREFUL_ONLY = ("include", "exclude", "delete", "keep_inflection", "symbols")


def _only_symbols(text: str) -> str:
    if others := [each for each in text if each.isalnum()]:
        raise ValueError(f'has {others[0]!r}, which is no symbol. Write them as in "&#".')
    return "".join(sorted(set("".join(text.split()))))


class VocabularySpec(Section):
    k: Positive = 300
    rules: Literal["careful", "original"] = "careful"
    n_names: Count = 50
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

    @pydantic.model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.max_unk_share is not None and "max_unk" in self.model_dump(
            exclude_unset=True, exclude_none=True
        ):
            raise ValueError("`max_unk_share` replaces `max_unk`. Give only one of them.")
        changed = self.model_dump(exclude_defaults=True)
        careful_only = [f"`{key}`" for key in _CAREFUL_ONLY if key in changed]
        if self.rules == "original" and (careful_only or self.has_word_list):
            raise ValueError(f"{[*careful_only, 'A word list'][0]} needs `rules: careful`.")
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
    def unk_cap(self) -> int | None:
        """`max_unk`, unless the share has replaced it."""
        return self.max_unk if self.max_unk_share is None else None

    @property
    def lexicon_settings(self) -> dict[str, Any]:
        return self.model_dump(
            include={"k", "rules", "n_names", "lexicon_sample", "include", "exclude"}
        ) | self.model_dump(include={"exact_forms"})

    @property
    def rewrite_settings(self) -> dict[str, Any]:
        return self.model_dump(
            include={"rules", "max_unk", "max_unk_share", "delete", "keep_inflection", "symbols"}
        )
