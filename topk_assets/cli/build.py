"""`topk build`: a recipe, flags on top of it, and a Dagster run."""

import logging
import os
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from topk_assets.errors import TopkError

if TYPE_CHECKING:
    from topk_assets.recipe import Recipe

# Where each flag goes in a recipe.
RECIPE_KEYS = {
    "source": "source.path",
    **{key: f"source.{key}" for key in ("column", "separator", "encoding", "skip_bad_rows")},
    "deduplicate": "clean.deduplicate",
    "k": "vocabulary.k",
    "max_unk": "vocabulary.max_unk",
    "max_unk_share": "vocabulary.max_unk_share",
    "user": "hub.user",
    "public": "hub.public",
    "rules": "vocabulary.rules",
    "lexicon": "vocabulary.lexicon",
    "n_names": "vocabulary.n_names",
    "lexicon_sample": "vocabulary.lexicon_sample",
    "tokenizer": "tokenizer.path",
    "vocab_size": "tokenizer.vocab_size",
    "seq_len": "blocks.seq_len",
    "num_shards": "blocks.num_shards",
    "shuffle_seed": "blocks.shuffle_seed",
    **{
        key: key
        for key in (
            "val_frac",
            "name",
            "out",
            "workers",
            "scheduler",
            "shard_size",
            "batch_size",
            "limit",
        )
    },
}
_CAPS = {"max_unk", "max_unk_share"}  # a flag for either replaces the recipe's cap


def flag(description: str, default: object = None) -> Any:
    return typer.Option(help=description, show_default=default is not None and str(default))


def build(
    context: typer.Context,
    recipe: Annotated[Path | None, typer.Argument(help="A recipe. Flags override it.")] = None,
    source: Annotated[
        str | None, flag("Hub dataset, file, folder or glob.", "karpathy/tinystories-gpt4-clean")
    ] = None,
    column: Annotated[str | None, flag("The column with the text.", "detected")] = None,
    separator: Annotated[
        str | None, flag("In text files: endoftext, blank_lines, lines or files.", "detected")
    ] = None,
    encoding: Annotated[str | None, flag("Of the source's files.", "detected")] = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Count bad rows instead of stopping.")
    ] = False,
    deduplicate: Annotated[
        bool, typer.Option("--deduplicate", help="Keep the first copy of each text.")
    ] = False,
    k: Annotated[int | None, flag("Lemmas in the vocabulary.", 300)] = None,
    max_unk: Annotated[int | None, flag("Most <UNK>s in a kept story.", 8)] = None,
    rules: Annotated[str | None, flag("careful or original.", "careful")] = None,
    max_unk_share: Annotated[
        float | None, flag("Cap <UNK>s as a share of the words instead.")
    ] = None,
    no_vocabulary: Annotated[
        bool, typer.Option("--no-vocabulary", help="Keep every word.")
    ] = False,
    lexicon: Annotated[
        str | None, flag("A lexicon.json or word list, instead of the top k.")
    ] = None,
    n_names: Annotated[int | None, flag("Names that are kept as they are.", 50)] = None,
    lexicon_sample: Annotated[int | None, flag("Stories counted for the lexicon.", 300_000)] = None,
    val_frac: Annotated[float | None, flag("Share of stories held out.", 0.005)] = None,
    vocab_size: Annotated[int | None, flag("Most tokens in the tokenizer.", 4096)] = None,
    tokenizer: Annotated[
        str | None, flag("A kind to train, or a given one: a file, a Hub id, tiktoken:NAME.", "bpe")
    ] = None,
    seq_len: Annotated[list[int] | None, flag("Tokens a block. Repeat for several.", 512)] = None,
    num_shards: Annotated[int | None, flag("Files of train blocks.", 16)] = None,
    shuffle_seed: Annotated[int | None, flag("Seed of the block order.", 0)] = None,
    name: Annotated[str | None, flag("Name of the build.", "tinystories-top<k>")] = None,
    out: Annotated[str | None, flag("Output folder.", "out/<name>")] = None,
    workers: Annotated[int | None, flag("Processes.", "the usable cores")] = None,
    scheduler: Annotated[str | None, flag("Address of a Dask scheduler to work on.")] = None,
    shard_size: Annotated[int | None, flag("Source stories a story shard.", 100_000)] = None,
    batch_size: Annotated[int | None, flag("Stories a worker holds at once.", 4096)] = None,
    limit: Annotated[int | None, flag("Use only this many source stories; 0 is all.", 0)] = None,
    report: Annotated[bool, typer.Option("--report", help="Also write report.html.")] = False,
    upload: Annotated[bool, typer.Option("--upload", help="Publish to the Hub.")] = False,
    user: Annotated[str | None, flag("Upload as this user or organization.", "the token's")] = None,
    public: Annotated[bool, typer.Option("--public", help="Upload to public repos.")] = False,
    no_upload: Annotated[bool, typer.Option("--no-upload", help="Never upload.")] = False,
) -> None:
    """Build blocks from a source, redoing only what is missing or outdated."""
    from topk_assets.recipe import TINYSTORIES, Recipe, read_settings

    defaults = {
        "name": "tinystories-all-words" if no_vocabulary else f"tinystories-top{k or 300}",
        "source": TINYSTORIES,
        "vocabulary": {},
    }
    settings = read_settings(recipe) if recipe else defaults
    given = {
        flag: value
        for flag, value in context.params.items()
        if value not in (None, (), []) and value is not False
    }
    if given.keys() & _CAPS and isinstance(vocabulary := settings.get("vocabulary"), dict):
        settings["vocabulary"] = {key: vocabulary[key] for key in vocabulary.keys() - _CAPS}
    if no_vocabulary:
        settings.pop("vocabulary", None)
    for option in filter(given.__contains__, RECIPE_KEYS):
        _override(settings, RECIPE_KEYS[option], given[option])
    if no_vocabulary and "vocabulary" in settings:
        raise TopkError("--no-vocabulary keeps every word. Leave out --k, --rules and their like.")
    origin = f"{recipe} with these flags" if recipe else "These flags"
    chosen = Recipe.from_settings(settings, origin=origin)

    _run(chosen, upload=bool(upload or user or public) and not no_upload, report=report)


def _run(recipe: "Recipe", *, upload: bool, report: bool) -> None:
    from topk_assets.stages.stories import warm_up
    from topk_assets.workers.local import Processes

    logging.getLogger("topk_assets").addHandler(_Progress())
    with closing(Processes(recipe.workers)) as workers:
        if not (recipe.scheduler or os.path.exists(recipe.folder / ".topk")):
            warm_up(workers, recipe, shards=2)  # a first build needs them, and Dagster takes 1.5 s

        from topk_assets.assets.project import materialize, user_instance

        with user_instance() as instance:
            materialize(recipe, upload=upload, report=report, instance=instance, workers=workers)


def _override(settings: dict[str, Any], key: str, value: object) -> None:
    section, _, name = key.rpartition(".")
    if not section:
        settings[name] = value
    elif name == "path":
        settings[section] = value  # another source or tokenizer has options of its own
    elif settings.get(section) is None:
        settings[section] = {name: value}
    elif section == "source":
        sources = settings[section] if isinstance(settings[section], list) else [settings[section]]
        settings[section] = [_with_option(source, name, value) for source in sources]
    elif isinstance(settings[section], str):
        settings[section] = {"path": settings[section], name: value}
    elif isinstance(settings[section], dict):
        settings[section][name] = value


def _with_option(source: object, name: str, value: object) -> object:
    from topk_assets.recipe.adapters import ADAPTERS

    if isinstance(source, str):
        source = {"adapter" if source in ADAPTERS else "path": source}
    return source | {name: value} if isinstance(source, dict) else source


class _Progress(logging.StreamHandler[Any]):
    def format(self, record: logging.LogRecord) -> str:
        return ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
