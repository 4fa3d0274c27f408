"""The `vocabulary` of a recipe."""

import os
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool

from topk_assets.recipe.section import Count, LocalPath, Positive, Section, Words, listed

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
