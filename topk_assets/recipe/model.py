"""The `model` and `scores` of a recipe."""

from typing import Annotated, Literal

from topk_assets.recipe.section import (
    EACH_ONCE,
    Count,
    Listed,
    LocalPath,
    OneOrMore,
    Section,
    Seed,
)


class ModelSpec(Section):
    size: Literal["tiny", "small", "base"] = "tiny"
    tokens: Count | None = None  # None leaves it to the size and the data
    seeds: Annotated[OneOrMore[Seed], EACH_ONCE] = (0,)


class ScoresSpec(Section):
    pairs: Listed[LocalPath] = ()
