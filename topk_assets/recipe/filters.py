"""The `filters` of a source, as a recipe or an adapter states them."""

from typing import Annotated, Self

import pydantic
from pydantic import BeforeValidator, Field

from topk_assets.recipe.parsing import (
    Count,
    Listed,
    Section,
    Text,
)

Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Value = str | bool | int | float


def _check_value(value: object) -> object:
    # Before pydantic, which would report once for each member of the union.
    if not isinstance(value, Value):
        raise ValueError(f"expected a text, a number, true or false, got {value!r:.80}.")
    return value


_Value = Annotated[Value, BeforeValidator(_check_value)]


class Filter(Section):
    """What a column must hold for its row to be kept."""

    column: Text | None = None  # None is the document's own text
    min: Number | None = None
    max: Number | None = None
    equals: _Value | None = None
    one_of: Listed[_Value] | None = None
    not_starting_with: Listed[Text] | None = None
    min_chars: Count | None = None

    @pydantic.model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if not self.conditions:
            keys = ", ".join(key for key in type(self).model_fields if key != "column")
            raise ValueError(f"has no condition. Add one of {keys}.")
        if () in (self.one_of, self.not_starting_with):
            raise ValueError("has an empty list. Give it values, or leave the key out.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"`min` ({self.min:g}) is above `max` ({self.max:g}). Swap them.")
        if len({kind_of(value) for value in self.one_of or ()}) > 1:
            raise ValueError(
                f"`one_of` mixes kinds of value: {list(self.one_of or ())!r:.80}. "
                "Put texts in quotes: YAML reads no, yes, on and off as true or false."
            )
        return self

    @property
    def conditions(self) -> dict[str, Value | tuple[Value, ...]]:
        return {key: value for key, value in self if key != "column" and value is not None}


def kind_of(value: Value) -> str:
    """
    >>> [kind_of(value) for value in ("en", True, 1, 0.5)]
    ['text', 'true or false', 'numbers', 'numbers']
    """
    return {str: "text", bool: "true or false"}.get(type(value), "numbers")
