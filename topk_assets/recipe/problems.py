"""pydantic's findings, worded with the key and the nearest valid choice."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from pydantic import BaseModel

_NAME_WORDS = "made of letters and digits, with single dots, hyphens or underscores between"
_PATTERN_WORDS = {
    "name": _NAME_WORDS,
    "hub.user": _NAME_WORDS,
    "schedule": 'a cron time of five fields, such as "0 3 * * *"',
}


def describe(problem: Mapping[str, Any], model: type[BaseModel]) -> str:
    place = ".".join(str(part) for part in problem["loc"])
    given = problem["input"]
    match problem["type"]:
        case "extra_forbidden":
            return f"{place}: unknown key. {_suggest_key(problem['loc'], model)}"
        case "missing":
            return f"{place}: this key is required."
        case "literal_error":
            choices = problem["ctx"]["expected"].replace(" or", ",").replace("'", "").split(", ")
            return f"{place}: {given!r:.80} is not a choice. {_nearest(str(given), choices)}"
        case "string_type" if isinstance(given, bool):
            return f"{place}: YAML reads no, yes, on and off as true or false. Put it in quotes."
        case "string_pattern_mismatch":
            return f"{place}: {given!r:.80} is not {_PATTERN_WORDS.get(place, 'a single word')}."
        case "model_type":
            return f"{place}: expected `key: value` pairs, got {given!r:.80}."
        case "value_error":
            return f"{place or 'recipe'}: {problem['ctx']['error']}"
    return f"{place}: {problem['msg']}, got {given!r:.80}."


def _sections(
    model: type[BaseModel], path: tuple[str, ...] = ()
) -> dict[tuple[str, ...], list[str]]:
    """The keys of `model` and of every section under it, by path."""
    keys = {path: list(model.model_fields)}
    for name, field in model.model_fields.items():
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                keys |= _sections(kind, (*path, name))
    return keys


def _suggest_key(location: Sequence[str | int], model: type[BaseModel]) -> str:
    *parents, key = (part for part in location if isinstance(part, str))
    sections = _sections(model)
    for path, keys in sections.items():
        if key in keys:
            return f"Did you mean `{'.'.join((*path, key))}`?"
    return _nearest(key, sections[tuple(parents)])


def _nearest(given: str, choices: list[str]) -> str:
    nearest = difflib.get_close_matches(given, choices, n=1, cutoff=0)[0]
    return f"Did you mean `{nearest}`? The choices are {', '.join(choices)}."
