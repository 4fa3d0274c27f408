"""The flags of recipe keys, and how they override a recipe.

A key has a flag if its field is annotated with `Flag`, which is the one place that declares it.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, get_origin

import typer
from typer.core import TyperCommand

from topk_assets.engine.errors import TopkError

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

    from topk_assets.recipe.parsing import Flag

Settings = dict[str, Any]


def switch(name: str, description: str) -> Any:
    """A command's own flag that has no opposite."""
    return typer.Option(name, help=description)


AsJson = Annotated[bool, switch("--json", "Print JSON.")]


def command_with(*patterns: str, without: tuple[str, ...] = ()) -> type[TyperCommand]:
    """A command that also has the flags of the keys that match, such as `clean.*`.

    Of two keys with one name, the later pattern's has the flag. `given_flags` has the values.
    """

    class Command(TyperCommand):
        @cached_property
        def recipe_options(self) -> Any:
            """Made late, since `topk --help` needs none, and pydantic is slow to import."""
            return _options(patterns, without)

        def get_params(self, ctx: Any) -> Any:
            return self.recipe_options + super().get_params(ctx)

    return Command


def given_flags(context: typer.Context) -> Settings:
    """The values on the command line by their keys, such as `vocabulary.rules`."""
    return context.ensure_object(dict)


def given_in(section: str, context: typer.Context) -> Settings:
    """The same, for a command whose flags are all of one section."""
    return {key.removeprefix(f"{section}."): value for key, value in given_flags(context).items()}


def _options(patterns: tuple[str, ...], without: tuple[str, ...]) -> Any:
    fields, parameters = _fields_with_flags(), {}
    for pattern in patterns:
        for key in fields:
            section, dot, name = key.rpartition(".")
            if pattern in (key, f"{section}{dot}*") and key not in without:
                parameters[name] = _parameter(key, *fields[key])

    def function() -> None:
        """typer makes options only from the signature of a function."""

    function.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    app = typer.Typer(add_completion=False)
    app.command()(function)
    return typer.main.get_command(app).params


def _fields_with_flags() -> dict[str, tuple["FieldInfo", "Flag"]]:
    from topk_assets.recipe import Recipe
    from topk_assets.recipe.parsing import Flag, sections_in

    fields = dict(Recipe.model_fields)
    for name, field in Recipe.model_fields.items():
        for section in sections_in(field.annotation):
            fields |= {f"{name}.{key}": inner for key, inner in section.model_fields.items()}
    return {
        key: (field, mark)
        for key, field in fields.items()
        for mark in field.metadata
        if isinstance(mark, Flag)
    }


def _parameter(key: str, field: "FieldInfo", flag: "Flag") -> inspect.Parameter:
    from topk_assets.recipe.parsing import Switch, kinds_in

    name = key.rpartition(".")[2]
    spelled = name.replace("_", "-")
    kinds = [get_origin(kind) or kind for kind in kinds_in(field.annotation)]
    kind: Any = next((kind for kind in (bool, int, float) if kind in kinds), str)
    if key in _READERS:
        kind = str
    if isinstance(flag, Switch):
        kind = bool
    elif tuple in kinds and key != "source":  # only a recipe makes a mix
        kind = list[kind]

    def note(context: typer.Context, value: Any) -> None:
        if value is not None:
            given_flags(context)[key] = _READERS[key](spelled, value) if key in _READERS else value

    has_opposite = kind is bool and not isinstance(flag, Switch)
    option = typer.Option(
        None,
        f"--{spelled}/--no-{spelled}" if has_opposite else f"--{spelled}",
        help=flag.help,
        show_default=flag.unset or _as_typed(field.default) or False,
        callback=note,
        expose_value=False,
    )
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=kind)


def _as_typed(default: object) -> str:
    if isinstance(default, bool):
        return "on" if default else "off"
    if isinstance(default, tuple):
        return ",".join(map(str, default))
    return "" if default is None else str(default)


def _numbers(flag: str, values: str | list[str]) -> list[int]:
    text = values if isinstance(values, str) else ",".join(values)
    try:
        return [int(number) for number in text.split(",")]
    except ValueError:
        raise TopkError(
            f"--{flag} is {text!r}. Give whole numbers with commas between them, such as 4,8."
        ) from None


def _cap(flag: str, text: str) -> int | None:
    if text.lower() in ("none", "null"):
        return None
    try:
        return int(text)
    except ValueError:
        raise TopkError(
            f"--{flag} is {text!r:.80}. Give a whole number, or none for no cap."
        ) from None


def _words(flag: str, values: list[str]) -> list[str]:
    return " ".join(values).replace(",", " ").split()


def _choices(flag: str, values: list[str]) -> list[str]:
    return [each.strip() for each in ",".join(values).lower().split(",")]


# For values that are typed otherwise than a recipe has them.
_READERS: dict[str, Callable[[str, Any], object]] = {
    "source.column": lambda flag, columns: columns[0] if len(columns) == 1 else columns,
    "vocabulary.k": _numbers,
    "vocabulary.max_unk": _cap,
    "vocabulary.include": _words,
    "vocabulary.exclude": _words,
    "sweep.k": _numbers,
    "sweep.max_unk": _numbers,
    "sweep.substitute": _choices,
    "sweep.keep": _choices,
}


def apply_flags(settings: Settings, given: Mapping[str, Any]) -> None:
    # Whole sections first, since another source or tokenizer has options of its own.
    for key in sorted(given, key=lambda key: ("." in key, key)):
        _override(settings, key, given[key])


def _override(settings: Settings, key: str, value: object) -> None:
    from topk_assets.recipe.sections import TRAINED_KINDS

    section, _, name = key.rpartition(".")
    old = settings.get(section or name)
    old_keys = old if isinstance(old, dict) else {}
    if key == "tokenizer" and str(value).lower() in TRAINED_KINDS and old_keys.get("vocab_size"):
        settings[key] = {"kind": value, "vocab_size": old_keys["vocab_size"]}
    elif key == "clean.decontaminate" and value is True and old_keys.get(name):
        return  # the recipe's sources stay
    elif not section:
        settings[name] = value
    elif old is None:
        settings[section] = {name: value}
    elif section == "source":
        sources = old if isinstance(old, list) else [old]
        settings[section] = [_source_with(source, name, value) for source in sources]
    elif isinstance(old, str):
        settings[section] = {"path": old, name: value}
    elif isinstance(old, dict):
        old[name] = value


def _source_with(source: object, name: str, value: object) -> object:
    from topk_assets.recipe.adapters import ADAPTERS

    if isinstance(source, str):
        source = {"adapter" if source in ADAPTERS else "path": source}
    return source | {name: value} if isinstance(source, dict) else source


def read_source_option(option: str) -> tuple[str, object]:
    """
    >>> [read_source_option(each) for each in ("rows=[0, 9]", "delimiter=|", "revision=1.10")]
    [('rows', [0, 9]), ('delimiter', '|'), ('revision', '1.10')]
    """
    import yaml

    from topk_assets.engine.paths import without_secrets
    from topk_assets.recipe import SourceSpec
    from topk_assets.recipe.parsing import load_yaml

    key, _, value = option.partition("=")
    key = key.strip().replace("-", "_")
    if not (key.isidentifier() and value):
        raise TopkError("--source-option needs KEY=VALUE, such as split=test or seed=null.")
    schema = SourceSpec.model_json_schema()["properties"].get(key, {})
    is_text = {kind.get("type") for kind in schema.get("anyOf", [schema])} <= {"string", "null"}
    if is_text and value != "null" and not value.startswith(("'", '"')):
        return key, value
    try:
        return key, load_yaml(value)
    except yaml.YAMLError as error:
        cause = without_secrets(str(error))
        raise TopkError(f"The value of --source-option {key} is not valid YAML: {cause}") from None
