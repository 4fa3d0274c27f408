"""The `model` and `scores` of a recipe."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from topk_assets.recipe.section import Count, LocalPath, Section, each_once, listed


class ModelSpec(Section):
    size: Literal["tiny", "small", "base"] = "tiny"
    tokens: Count | None = None  # None leaves it to the size and the data
    seeds: Annotated[
        tuple[Count, ...], BeforeValidator(listed), Field(min_length=1), AfterValidator(each_once)
    ] = (0,)


class ScoresSpec(Section):
    pairs: Annotated[tuple[LocalPath, ...], BeforeValidator(listed)] = ()
