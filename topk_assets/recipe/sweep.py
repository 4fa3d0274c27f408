"""The `sweep` of a recipe: the values of k, max_unk, substitute and keep to try."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from topk_assets.recipe.section import Count, Positive, Section, each_once, listed


def _ascending(values: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(set(values)))


Ks = Annotated[
    tuple[Positive, ...], BeforeValidator(listed), Field(min_length=1), AfterValidator(_ascending)
]


class SweepSpec(Section):
    k: Ks = (100, 200, 300, 500, 1000)
    max_unk: Annotated[
        tuple[Count, ...],
        BeforeValidator(listed),
        Field(min_length=1),
        AfterValidator(_ascending),
    ] = (0, 2, 4, 8, 16)
    # Left out, each of these two is as in `vocabulary`.
    substitute: Annotated[
        tuple[Literal["none", "synonyms", "broader"], ...],
        BeforeValidator(listed),
        AfterValidator(each_once),
    ] = ()
    keep: Annotated[
        tuple[Literal["stories", "passages", "sentences"], ...],
        BeforeValidator(listed),
        AfterValidator(each_once),
    ] = ()
    sample: Count = 0  # rows; 0 is all
