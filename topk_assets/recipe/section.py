"""What every section of a recipe is made of."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal, Self, TypeVar, get_args, get_origin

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


LARGEST = 10**15  # above any corpus, and far enough below 2**63 to be multiplied
Positive = Annotated[StrictInt, Field(gt=0, le=LARGEST)]
Count = Annotated[StrictInt, Field(ge=0, le=LARGEST)]
Seed = Annotated[StrictInt, Field(ge=0, le=2**63 - 1)]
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


def as_choice(value: Any, choices: Iterable[str]) -> Any:
    """The choice that `value` is in any letter case, or else `value`.

    >>> as_choice(["10m", "Other"], ["10M", "100M"])
    ['10M', 'Other']
    """
    spelled = {choice.lower(): choice for choice in choices}
    if spelled and isinstance(value, list | tuple):
        return [spelled.get(v.lower(), v) if isinstance(v, str) else v for v in value]
    return spelled.get(value.lower(), value) if isinstance(value, str) else value


def _choices_in(annotation: Any) -> Iterator[str]:
    for argument in get_args(annotation):
        if get_origin(annotation) is not Literal:
            yield from _choices_in(argument)
        elif isinstance(argument, str):
            yield argument


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _in_any_case(cls, value: object, info: pydantic.ValidationInfo) -> object:
        return as_choice(value, _choices_in(cls.model_fields[str(info.field_name)].annotation))

    @classmethod
    def from_settings(cls, settings: object, *, origin: str) -> Self:
        try:
            return cls.model_validate(settings)
        except pydantic.ValidationError as error:
            problems = describe_all(error.errors(), cls, settings)
            raise TopkError(f"{origin} cannot be used:\n{problems}") from None
