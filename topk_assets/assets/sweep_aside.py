"""A sweep outside Dagster, in a temporary folder, so that the recipe's own is left as it is."""

from tempfile import TemporaryDirectory, gettempdir

from topk_assets.assets.leaks import LeakGuards
from topk_assets.assets.run import open_build
from topk_assets.assets.source import OnlySource
from topk_assets.assets.sweep import Row, Sweep
from topk_assets.engine.errors import NO_ROOM, TopkError
from topk_assets.recipe import Recipe


def sweep_aside(recipe: Recipe) -> list[Row]:
    _require_sweepable(recipe)
    parent, fix = gettempdir(), "Set TMPDIR to another folder."
    if recipe.scheduler:  # its workers share the file system of `out`, and no other
        parent = str(next(p for p in (recipe.folder, *recipe.folder.parents) if p.is_dir()))
        fix = "Set `out` (--out) to another folder that the workers share."
    try:
        aside = TemporaryDirectory(prefix=".topk-sweep-", dir=parent)
    except OSError as error:
        raise TopkError(f"Cannot write in {parent}: {error.strerror}.\n{fix}") from None
    recipe = recipe.model_copy(update={"out": aside.name})
    sweep = Sweep(recipe, OnlySource(recipe), LeakGuards(recipe))
    try:
        with aside, open_build(recipe, [*sweep.upstream, sweep]) as build:
            return sweep.rows(build)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise TopkError(f"No room to write in {parent}: {error.strerror}.\n{fix}") from None


def _require_sweepable(recipe: Recipe) -> None:
    if recipe.is_mix:
        raise TopkError(
            f"{recipe.name} is a mix, which is read up to quotas of tokens, and a sweep has no "
            "tokenizer.\nSweep one source at a time, with --source and no recipe."
        )
    if recipe.vocabulary and recipe.vocabulary.lexicon:
        raise TopkError(
            f"{recipe.name} takes its words from {recipe.vocabulary.lexicon}, so there is no k "
            "to choose.\nRemove `vocabulary.lexicon` from the recipe to sweep."
        )
