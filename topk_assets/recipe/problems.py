"""pydantic's findings, worded with the key and the nearest valid choice."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, get_args

from pydantic import BaseModel

from topk_assets.paths import without_secrets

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


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _sections(
    model: type[BaseModel], path: tuple[str, ...] = ()
) -> dict[tuple[str, ...], list[str]]:
    """The keys of `model` and of every section under it, by path."""
    keys = {path: list(model.model_fields)}
    for name, field in model.model_fields.items():
        for kind in _models_in(field.annotation):
            keys |= _sections(kind, (*path, name))
    return keys


def _suggest_key(location: Sequence[str | int], model: type[BaseModel]) -> str:
    *parents, key = _keys(location)
    sections = _sections(model)
    # Several sections may have the key: those under the place where it was written come first.
    for path in sorted(sections, key=lambda path: list(path[: len(parents)]) != parents):
        if key.lower() in sections[path]:
            return f"Did you mean `{'.'.join((*path, key.lower()))}`?"
    return nearest(key, sections[tuple(parents)])


def nearest(given: str, choices: Iterable[str]) -> str:
    spelled = {choice.lower(): choice for choice in choices}
    best = difflib.get_close_matches(given.lower(), spelled, n=1, cutoff=0)[0]
    return f"Did you mean `{spelled[best]}`? The choices are {', '.join(spelled.values())}."
