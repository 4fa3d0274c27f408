"""The `sweep` of a recipe: the values of k, max_unk, substitute and keep to try."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from topk_assets.recipe.section import (
    EACH_ONCE,
    Count,
    Listed,
    OneOrMore,
    Section,
)
from topk_assets.recipe.vocabulary import K, Keep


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
