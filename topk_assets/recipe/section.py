"""What every section of a recipe is made of."""

from collections.abc import Sequence
from typing import Annotated, Self, TypeVar

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, StrictInt

from topk_assets.errors import TopkError
from topk_assets.paths import local_path
from topk_assets.recipe.problems import describe_all


def _without_nul(text: str) -> str:
    if "\0" in text:  # no path can hold one
        raise ValueError("has a NUL character. For a backslash before 0, use single quotes.")
    return text


def _not_a_url(text: str) -> str:
    try:
        local_path(text)
    except TopkError as error:
        raise ValueError(str(error)) from None
    return text


Positive = Annotated[StrictInt, Field(gt=0, lt=1 << 63)]
Count = Annotated[StrictInt, Field(ge=0, lt=1 << 63)]
Text = Annotated[str, Field(min_length=1), AfterValidator(_without_nul)]
LocalPath = Annotated[Text, AfterValidator(_not_a_url)]
HubName = Annotated[str, Field(pattern=r"^[A-Za-z0-9]+([._-][A-Za-z0-9]+)*$", max_length=80)]
WORD_PATTERN = r"^[^\W\d_]+(['-][^\W\d_]+)*$"
Words = tuple[Annotated[str, Field(pattern=WORD_PATTERN)], ...]


def listed(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else [value]


def _each_once(values: tuple[object, ...]) -> tuple[object, ...]:
    return tuple(dict.fromkeys(values))


# A recipe may give one item without brackets.
Item = TypeVar("Item")
Listed = Annotated[tuple[Item, ...], BeforeValidator(listed)]
OneOrMore = Annotated[Listed[Item], Field(min_length=1)]
EACH_ONCE = AfterValidator(_each_once)


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def from_settings(cls, settings: object, *, origin: str) -> Self:
        try:
            return cls.model_validate(settings)
        except pydantic.ValidationError as error:
            problems = describe_all(error.errors(), cls, settings)
            raise TopkError(f"{origin} cannot be used:\n{problems}") from None
