"""What Dagster loads: the recipes in $TOPK_RECIPE, else ./topk.yaml, else the packaged sample."""

import sys

import dagster as dg

from topk_assets.assets import console, history
from topk_assets.assets.project import definitions_for
from topk_assets.errors import TopkError
from topk_assets.recipe import find_recipes
from topk_assets.terminal import collect_less


def _load() -> dg.Definitions:
    try:
        return definitions_for(find_recipes)
    except TopkError as error:
        mistake = str(error)
    if console.is_terminal_command():
        sys.exit(f"Error: {mistake}")
    # Dagster puts its own message above any other kind of error, and the UI shows every cause.
    raise dg.DagsterInvalidDefinitionError(mistake)


if console.is_terminal_command():
    collect_less()
    console.keep_the_terminal()
    console.use_plain_console()
history.speed_up()
defs = _load()
