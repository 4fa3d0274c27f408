"""What Dagster loads: the recipes in $TOPK_RECIPE, else ./topk.yaml, else the packaged sample.

Only this part imports Dagster, and only its public API. The assets' work is in `assets/`.
"""

from functools import cache

import click
import dagster as dg

from topk_assets.definitions.project import definitions_for
from topk_assets.engine.errors import TopkError
from topk_assets.recipe import find_recipes


class RecipeError(click.ClickException, dg.DagsterInvalidDefinitionError):
    """Dagster's commands print the first kind without a traceback, and its UI the second."""


@cache
def _load() -> dg.Definitions:
    try:
        return definitions_for(find_recipes)
    except TopkError as error:
        mistake = str(error)
    raise RecipeError(mistake)  # out here, or the UI would show it twice


def __getattr__(name: str) -> dg.Definitions:
    # On demand, since `topk build` imports this package for a recipe of its own.
    if name == "defs":
        return _load()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), "defs"]
