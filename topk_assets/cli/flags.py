"""The flags that `build` and `sweep` share, and how flags override a recipe."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from topk_assets.engine.errors import TopkError

if TYPE_CHECKING:
    from topk_assets.recipe import Recipe

log = logging.getLogger(__name__)


def flag(description: str, default: object = None) -> Any:
    return typer.Option(help=description, show_default=default is not None and str(default))


def switch(name: str, description: str) -> Any:
    """A flag that has no opposite."""
    return typer.Option(name, help=description)


def under(section: str, names: str) -> dict[str, str]:
    """Flags that set the key of their own name in a section of the recipe.

    >>> under("hub", "user public")
    {'user': 'hub.user', 'public': 'hub.public'}
    """
    return {name: f"{section}.{name}" for name in names.split()}


RecipeFile = Annotated[
    Path | None,
    typer.Argument(help="A recipe; without it and --source, any ./topk.yaml. Flags override it."),
]
Source = Annotated[str | None, flag("Hub dataset, file, folder or glob.", "TinyStories")]
Column = Annotated[
    list[str] | None, flag("The column with the text. Repeat to join several.", "detected")
]
SourceOption = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Any key of a source, as in a recipe. Repeatable."),
]
Separator = Annotated[
    str | None, flag("In text files: endoftext, blank_lines, lines or files.", "detected")
]
Encoding = Annotated[str | None, flag("Of the source's files.", "detected")]
SkipBadRows = Annotated[bool, switch("--skip-bad-rows", "Count bad rows instead of stopping.")]
Deduplicate = Annotated[bool, switch("--deduplicate", "Keep the first copy of each text.")]
NearDuplicates = Annotated[
    float | None, flag("Drop later stories that are at least this similar, such as 0.8.")
]
Decontaminate = Annotated[
    bool, switch("--decontaminate", "Drop near copies of validation from training.")
]
Avoid = Annotated[
    list[str] | None, flag("Decontaminate, and keep training clear of this source too. Repeatable.")
]
Repair = Annotated[bool | None, flag("Mend mojibake and straighten quotes.", "on")]
Markup = Annotated[bool | None, flag("Remove markup.", "on under the careful rules")]
Whitespace = Annotated[bool | None, flag("Make each run of spaces one space.", "off")]
MinChars = Annotated[int | None, flag("Drop shorter texts.")]
MaxChars = Annotated[int | None, flag("Drop longer texts.")]
Language = Annotated[str | None, flag("Keep only this language, such as en.")]
Symbols = Annotated[str | None, flag("Symbols to allow besides the usual ones.")]
ExactForms = Annotated[
    bool | None, flag("Take a word list's words as they are, with no inflections.", "off")
]
Include = Annotated[list[str] | None, flag("Words to force into the lexicon.")]
Exclude = Annotated[list[str] | None, flag("Words to force out of the lexicon.")]
Delete = Annotated[bool | None, flag("Delete modifiers that are outside the lexicon.", "on")]
KeepInflection = Annotated[bool | None, flag("Write <UNK_1>s, <UNK_1>ed and so on.", "off")]
SubstituteNames = Annotated[bool | None, flag("Give unknown names one of the lexicon's.", "off")]
FunctionWords = Annotated[bool | None, flag("Give function words their slots first.", "off")]
Substitute = Annotated[
    list[str] | None, flag("synonyms, broader, or your own table. Repeat to extend ours.", "none")
]
Keep = Annotated[str | None, flag("stories, passages or sentences.", "stories")]
MinWords = Annotated[int | None, flag("Fewest words in a passage.", "32; 1 for sentences")]
MaxUnk = Annotated[str | None, flag("Most <UNK>s in a kept story, or none.", 8)]
MaxUnkShare = Annotated[float | None, flag("Cap <UNK>s as a share of the words instead.")]
Rules = Annotated[str | None, flag("careful or original.", "careful")]
NNames = Annotated[int | None, flag("Names that are kept as they are.", 50)]
LexiconSample = Annotated[int | None, flag("Stories counted for the lexicon.", 300_000)]
ValFrac = Annotated[float | None, flag("Share of stories held out.", 0.005)]
Workers = Annotated[int | None, flag("Processes.", "the usable cores")]
Scheduler = Annotated[str | None, flag("Address of a Dask scheduler to work on.")]
ShardSize = Annotated[int | None, flag("Source stories a story shard.", 100_000)]
BatchSize = Annotated[int | None, flag("Stories a worker holds at once.", 4096)]
Limit = Annotated[int | None, flag("Use only this many source stories; 0 is all.", 0)]

_TRAINED = ("bpe", "word", "rustbpe")
# Where each of these flags goes in a recipe.
_SHARED_KEYS = {
    "source": "source.path",
    **under("source", "column separator encoding skip_bad_rows"),
    **under("clean", "repair markup whitespace min_chars max_chars language"),
    **under("clean", "deduplicate near_duplicates"),
    "avoid": "clean.decontaminate",
    **under("vocabulary", "rules n_names lexicon_sample include exclude symbols function_words"),
    **under("vocabulary", "delete keep_inflection substitute_names min_words"),
    **{key: key for key in ("val_frac", "out", "workers", "scheduler")},
    **{key: key for key in ("shard_size", "batch_size", "limit")},
}


def given_flags(context: typer.Context) -> dict[str, Any]:
    given = {
        name: value
        for name, value in context.params.items()
        if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE"
    }
    if columns := given.get("column"):
        given["column"] = columns[0] if len(columns) == 1 else list(columns)
    for name in given.keys() & {"include", "exclude"}:
        given[name] = " ".join(given[name]).replace(",", " ").split()
    return given


def numbers(name: str, values: list[str]) -> list[int]:
    try:
        return [int(number) for value in values for number in value.split(",")]
    except ValueError:
        raise TopkError(
            f"--{name.replace('_', '-')} is {','.join(values)!r}. "
            "Give whole numbers with commas between them, such as 4,8."
        ) from None


def cap_of(max_unk: str) -> int | None:
    if max_unk.lower() in ("none", "null"):
        return None
    try:
        return int(max_unk)
    except ValueError:
        raise TopkError(
            f"--max-unk is {max_unk!r:.80}. Give a whole number, or none for no cap."
        ) from None


def recipe_to_use(named: Path | None, source: str | None) -> Path | None:
    from topk_assets.recipe import own_recipe

    if named or source is not None:
        return named
    if found := own_recipe():
        log.info(f"Using ./{found}")
    return found


def base_settings(recipe: Path | None, default_name: str) -> dict[str, Any]:
    from topk_assets.recipe import TINYSTORIES, read_settings

    if recipe:
        return read_settings(recipe)
    return {"name": default_name, "source": TINYSTORIES, "vocabulary": {}}


def apply_flags(
    settings: dict[str, Any], given: Mapping[str, Any], own_keys: Mapping[str, str]
) -> None:
    """`own_keys` says where the flags go that only this command has."""
    for name, key in {**_SHARED_KEYS, **own_keys}.items():
        if name in given:
            _override(settings, key, given[name])
    if given.get("decontaminate"):
        clean = settings.get("clean")
        if not (isinstance(clean, dict) and clean.get("decontaminate")):  # its sources stay
            _override(settings, "clean.decontaminate", True)
    named = {name for name in given if _SHARED_KEYS.get(name) == f"source.{name}"}
    for key, value in map(_read_source_option, given.get("source_option", ())):
        if key in named:
            raise TopkError(f"The flags set the source's `{key}` twice. Remove one of them.")
        named.add(key)
        _set_on_every_source(settings, key, value)


def validated(settings: dict[str, Any], recipe: Path | None) -> "Recipe":
    from topk_assets.recipe import recipe_from

    origin = f"{recipe} with these flags" if recipe else "These flags"
    return recipe_from(settings, origin=origin)


def _override(settings: dict[str, Any], key: str, value: object) -> None:
    section, _, name = key.rpartition(".")
    if not section:
        settings[name] = value
    elif section == "tokenizer" and str(value).lower() in _TRAINED and _size_in(settings):
        settings[section] = {"kind": value, "vocab_size": _size_in(settings)}
    elif name == "path":
        settings[section] = value  # another source or tokenizer has options of its own
    elif settings.get(section) is None:
        settings[section] = {name: value}
    elif section == "source":
        _set_on_every_source(settings, name, value)
    elif isinstance(settings[section], str):
        settings[section] = {"path": settings[section], name: value}
    elif isinstance(settings[section], dict):
        settings[section][name] = value


def _size_in(settings: dict[str, Any]) -> object:
    tokenizer = settings.get("tokenizer")
    return tokenizer.get("vocab_size") if isinstance(tokenizer, dict) else None


def _read_source_option(option: str) -> tuple[str, object]:
    """
    >>> [*map(_read_source_option, ["rows=[0, 9]", "delimiter=|", "revision=1.10"])]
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


def _set_on_every_source(settings: dict[str, Any], key: str, value: object) -> None:
    given = settings.get("source") or {}
    sources = given if isinstance(given, list) else [given]
    settings["source"] = [_with_option(source, key, value) for source in sources]


def _with_option(source: object, name: str, value: object) -> object:
    from topk_assets.recipe.source import ADAPTERS

    if isinstance(source, str):
        source = {"adapter" if source in ADAPTERS else "path": source}
    return source | {name: value} if isinstance(source, dict) else source
