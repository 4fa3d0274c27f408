"""How settings are read: the kinds of value, `Section`, the wording of mistakes, and safe YAML."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, Self, TypeVar, get_args, get_origin

import pydantic
import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, StrictInt

from topk_assets.engine.errors import TopkError
from topk_assets.engine.paths import local_path, without_secrets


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


@dataclass(frozen=True)
class Flag:
    """In a field's annotation, it gives the key a flag of the same name in the `topk` command."""

    help: str
    unset: str | None = None  # what `--help` gives as the default, if the field's does not say


class Switch(Flag):
    """A flag that turns something on, and has no `--no-` form."""


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _in_any_case(cls, value: object, info: pydantic.ValidationInfo) -> object:
        return as_choice(value, _choices_of(cls, str(info.field_name)))

    @classmethod
    def from_settings(cls, settings: object, *, origin: str) -> Self:
        try:
            return cls.model_validate(settings)
        except pydantic.ValidationError as error:
            problems = describe_all(error.errors(), cls, settings)
            raise TopkError(f"{origin} cannot be used:\n{problems}") from None


def kinds_in(annotation: Any) -> Iterator[Any]:
    """The annotation, and all that is nested in it."""
    yield annotation
    for argument in get_args(annotation):
        yield from kinds_in(argument)


def sections_in(annotation: Any) -> list[type[Section]]:
    classes = (kind for kind in kinds_in(annotation) if isinstance(kind, type))
    return [kind for kind in classes if issubclass(kind, Section)]


@cache
def _choices_of(section: type[Section], key: str) -> list[str]:
    kinds = kinds_in(section.model_fields[key].annotation)
    return [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]


_NAME_WORDS = "made of letters and digits, with single dots, hyphens or underscores between"
_PATTERN_WORDS = {
    "name": _NAME_WORDS,
    "hub.user": _NAME_WORDS,
    "source.name": "made of letters, digits and underscores",
    "schedule": 'a cron time of five fields, such as "0 3 * * *"',
}


def describe_all(problems: Sequence[Mapping[str, Any]], model: type[BaseModel], given: Any) -> str:
    """One indented line for each problem that pydantic found in the settings `given`."""
    # A list whose only item is bad is also reported as too short.
    inside = {p["loc"][:size] for p in problems for size in range(len(p["loc"]))}
    real = (p for p in problems if not (p["type"] == "too_short" and p["loc"] in inside))
    return "\n".join(f"  {_describe(p, model, given)}" for p in real)


def _place(location: Sequence[str | int], settings: Any) -> str:
    """An index is shown only where the recipe has several items to tell apart.

    >>> _place(("source", 1, "filters", 0, "min"), {"source": ["a", {"filters": [{"min": "x"}]}]})
    'source[1].filters.min'
    """
    place = ""
    for part in location:
        if isinstance(part, str) or (isinstance(settings, dict) and part in settings):
            place += f".{part}"
            settings = settings.get(part) if isinstance(settings, dict) else None
        elif isinstance(settings, list | tuple):
            place += f"[{part}]" if len(settings) > 1 else ""
            settings = settings[part]
        elif part:
            place += f"[{part}]"
    return place.removeprefix(".")


def _describe(problem: Mapping[str, Any], model: type[BaseModel], settings: Any) -> str:
    place = _place(problem["loc"], settings)
    given = problem["input"]
    shown = f"{without_secrets(repr(given)):.80}"
    match problem["type"]:
        case "extra_forbidden":
            return f"{place}: unknown key. {_suggest_key(problem['loc'], model)}"
        case "missing":
            return f"{place}: this key is required."
        case "literal_error":
            choices = problem["ctx"]["expected"].replace(" or", ",").replace("'", "").split(", ")
            return f"{place}: {shown} is not a choice. {nearest(str(given), choices)}"
        case "string_type" if isinstance(given, bool):
            return f"{place}: YAML reads no, yes, on and off as true or false. Put it in quotes."
        case "string_pattern_mismatch":
            key = ".".join(_keys(problem["loc"]))
            return f"{place}: {shown} is not {_PATTERN_WORDS.get(key, 'a single word')}."
        case "string_type" if isinstance(given, int | float):
            return f"{place}: expected text, got the number {shown}. Put it in quotes."
        case "less_than_equal":
            return f"{place}: {shown} is past the limit of {int(problem['ctx']['le']):,}. Lower it."
        case "model_type":
            return f"{place}: expected `key: value` pairs, got {shown}."
        case "value_error":
            return f"{place or 'recipe'}: {problem['ctx']['error']}"
    return f"{place}: {problem['msg']}, got {shown}."


def _keys(location: Sequence[str | int]) -> tuple[str, ...]:
    return tuple(part for part in location if isinstance(part, str))


def _keys_by_section(
    model: type[BaseModel], path: tuple[str, ...] = ()
) -> dict[tuple[str, ...], list[str]]:
    """The keys of `model` and of every section under it, by path."""
    keys = {path: list(model.model_fields)}
    for name, field in model.model_fields.items():
        for kind in sections_in(field.annotation):
            keys |= _keys_by_section(kind, (*path, name))
    return keys


def _suggest_key(location: Sequence[str | int], model: type[BaseModel]) -> str:
    *parents, key = _keys(location)
    sections = _keys_by_section(model)
    # Several sections may have the key: those under the place where it was written come first.
    for path in sorted(sections, key=lambda path: list(path[: len(parents)]) != parents):
        if key.lower() in sections[path]:
            return f"Did you mean `{'.'.join((*path, key.lower()))}`?"
    return nearest(key, sections[tuple(parents)])


def nearest(given: str, choices: Iterable[str]) -> str:
    spelled = {choice.lower(): choice for choice in choices}
    best = difflib.get_close_matches(given.lower(), spelled, n=1, cutoff=0)[0]
    return f"Did you mean `{spelled[best]}`? The choices are {', '.join(spelled.values())}."


_MOST_CHARACTERS = 4 << 20  # with its aliases written out: nine lines can be a billion values


def load_yaml(content: str | bytes, *, unique_keys: bool = True) -> Any:
    """`yaml.safe_load`, with a look at the nodes between its two halves."""
    if len(content) > _MOST_CHARACTERS:
        raise yaml.YAMLError(f"it is larger than {_MOST_CHARACTERS >> 20} MB")
    loader = yaml.SafeLoader(content)
    try:
        root = loader.get_single_node()
        if root is None:
            return None
        _check_nodes(root, min(100 * len(content), _MOST_CHARACTERS), unique_keys)
        return loader.construct_document(root)
    except RecursionError:
        raise _refusal(loader.get_mark(), "it is nested too deeply") from None
    except (ValueError, LookupError, AttributeError, TypeError, OverflowError) as error:
        # PyYAML converts on trust: `2001-13-45`, `0b_`, `!!bool maybe`.
        marks = [loader.get_mark(), *(node.start_mark for node in loader.recursive_objects)]
        problem = f"this value cannot be read ({error!s:.80}); if it is text, put it in quotes"
        raise _refusal(marks[-1], problem) from None


def _check_nodes(root: yaml.Node, most: int, unique_keys: bool) -> None:
    waiting, size = [root], 0
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.ScalarNode):
            # JSON writes an emoji as two escapes, which PyYAML leaves apart.
            node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
            if node.tag.endswith(":int") and len(node.value) > 1000:  # Python could not print it
                raise _refusal(node.start_mark, "so long a number cannot be read")
        elif isinstance(node, yaml.MappingNode):
            waiting += (each for pair in node.value for each in pair)
            if unique_keys:
                _refuse_repeated_keys(node)
        else:
            waiting += node.value
        size += len(node.value)
        if size > most:
            raise _refusal(node.start_mark, "its aliases repeat too much; write the values out")


def _refuse_repeated_keys(mapping: yaml.MappingNode) -> None:
    """PyYAML lets a repeated key silently replace the first."""
    seen = set()
    for key in (key for key, _ in mapping.value if isinstance(key, yaml.ScalarNode)):
        if key.value in seen:
            raise _refusal(key.start_mark, f"`{key.value}` is given twice; remove one")
        seen.add(key.value)


def _refusal(mark: Any, problem: str) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
