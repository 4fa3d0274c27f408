"""`topk build` and `topk sweep`: the commands that take a recipe, with flags on top of it."""

import json
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from topk_assets.cli.flags import (
    AsJson,
    Settings,
    apply_flags,
    command_with,
    given_flags,
    read_source_option,
    switch,
)
from topk_assets.engine.errors import TopkError
from topk_assets.engine.progress import show_log

if TYPE_CHECKING:
    from topk_assets.assets.run import History
    from topk_assets.recipe import Recipe

log = logging.getLogger(__name__)

RecipeFile = Annotated[
    Path | None,
    typer.Argument(help="A recipe; without it and --source, any ./topk.yaml. Flags override it."),
]
SourceOptions = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Any key of a source, as in a recipe. Repeatable."),
]
Avoid = Annotated[
    list[str] | None,
    typer.Option(help="Decontaminate, and keep training clear of this source too. Repeatable."),
]

_OF_A_STUDY = {"study.match", "study.lexicons"}
_OF_THE_STORIES = "*", "source.*", "clean.*", "vocabulary.*"
BuildCommand = command_with(*_OF_THE_STORIES, "tokenizer.*", "blocks.*", "study.*", "hub.*")
SweepCommand = command_with(
    *_OF_THE_STORIES,
    "sweep.*",
    without=(
        *("name", "total_tokens", "tokenizer", "mirror", "replace", "out"),
        "vocabulary.max_unk_share",
    ),
)


def build(
    context: typer.Context,
    recipe: RecipeFile = None,
    source_option: SourceOptions = None,
    avoid: Avoid = None,
    no_vocabulary: Annotated[bool, switch("--no-vocabulary", "Keep every word.")] = False,
    report: Annotated[bool, switch("--report", "Also write report.html.")] = False,
    upload: Annotated[bool, switch("--upload", "Publish to the Hub.")] = False,
    no_upload: Annotated[bool, switch("--no-upload", "Skip the Hub and the mirror.")] = False,
) -> None:
    """Build blocks from a source, redoing only what is missing or outdated."""
    show_log()
    given = _all_given(context, source_option, avoid)
    file = _recipe_file(recipe, given)
    ks = sorted(set(given.pop("vocabulary.k", ())))
    top = "-".join(map(str, ks or [300]))
    default_name = "tinystories-all-words" if no_vocabulary else f"tinystories-top{top}"
    settings = _settings(file, default_name)

    is_study = len(ks) > 1 or "study" in settings or given.keys() & _OF_A_STUDY
    if ks and (is_study or given.get("study.control")):
        given["study.k"] = ks
    elif ks:
        given["vocabulary.k"] = ks[0]
    if given.get("study.control") is False and not is_study:
        del given["study.control"]  # there is no study to leave it out of

    has_cap = "vocabulary.max_unk" in given or "vocabulary.max_unk_share" in given
    if has_cap and isinstance(settings.get("vocabulary"), dict):
        for key in ("max_unk", "max_unk_share"):  # a flag for either replaces the recipe's cap
            settings["vocabulary"].pop(key, None)
    if no_vocabulary:
        settings.pop("vocabulary", None)
    apply_flags(settings, given)
    if no_vocabulary and settings.keys() & {"vocabulary", "study"}:
        raise TopkError("--no-vocabulary keeps every word. Leave out --k, --rules and their like.")
    if no_upload:
        settings.pop("mirror", None)

    run_recipe(
        _validated(settings, file),
        upload=bool(upload or given.get("hub.user") or given.get("hub.public")) and not no_upload,
        report=report,
        spare_others=not (file or given.get("out")),
    )


def run_recipe(recipe: "Recipe", **choices: bool) -> None:
    """`choices` are those of `build_recipe`."""
    from topk_assets.assets.run import build_recipe

    home = os.environ.get("DAGSTER_HOME")
    if home and not (os.path.isabs(home) and os.path.isdir(home)):
        raise TopkError(f"DAGSTER_HOME is {home}. Set it to an existing, absolute folder.")
    build_recipe(recipe, open_history=_open_history if home else lambda: None, **choices)


def _open_history() -> "History":
    from topk_assets.definitions.project import History  # Dagster is slow to import

    return History()


def sweep(
    context: typer.Context,
    recipe: RecipeFile = None,
    source_option: SourceOptions = None,
    avoid: Avoid = None,
    out: Annotated[
        str | None, typer.Option(help="With --scheduler, a folder that its workers share.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what a build would keep for each k, word list and max-unk, in one read."""
    from topk_assets.assets.run import sweep_aside
    from topk_assets.assets.sweep import as_lines

    show_log()
    given = _all_given(context, source_option, avoid)
    file = _recipe_file(recipe, given)
    settings = _settings(file, "sweep")
    settings.setdefault("vocabulary", {})
    cuts = [each for each in given.get("sweep.keep", ()) if each != "stories"]
    if cuts and given.get("vocabulary.min_words"):
        given["vocabulary.keep"] = cuts[0]  # or `min_words` would be refused
    if out is not None:
        given["out"] = out
    apply_flags(settings, given)
    chosen = _validated(settings, file)
    if out and not chosen.scheduler:
        log.warning("--out is for --scheduler. Nothing is written there; redirect --json instead.")
    rows = sweep_aside(chosen)
    print(json.dumps(rows, indent=1) if as_json else "\n".join(as_lines(rows)))


def _all_given(
    context: typer.Context, source_options: list[str] | None, avoid: list[str] | None
) -> Settings:
    given = given_flags(context)
    for name, value in map(read_source_option, source_options or ()):
        if f"source.{name}" in given:
            raise TopkError(f"The flags set the source's `{name}` twice. Remove one of them.")
        given[f"source.{name}"] = value
    if avoid:
        given["clean.decontaminate"] = avoid
    return given


def _recipe_file(named: Path | None, given: Settings) -> Path | None:
    from topk_assets.recipe import own_recipe

    if named or "source" in given:
        return named
    found = own_recipe()
    if found:
        log.info(f"Using ./{found}")
    return found


def _settings(file: Path | None, default_name: str) -> Settings:
    from topk_assets.recipe import TINYSTORIES, read_settings

    if file:
        return read_settings(file)
    return {"name": default_name, "source": TINYSTORIES, "vocabulary": {}}


def _validated(settings: Settings, file: Path | None) -> "Recipe":
    from topk_assets.recipe import recipe_from

    return recipe_from(settings, origin=f"{file} with these flags" if file else "These flags")
