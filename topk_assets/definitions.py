"""What Dagster loads: the recipes in $TOPK_RECIPE, else ./topk.yaml, else the packaged sample."""

from topk_assets.assets.project import definitions_for
from topk_assets.recipe import find_recipes

defs = definitions_for(find_recipes)
