"""The `sweep` of a recipe."""

from topk_assets.recipe.section import Section


class SweepSpec(Section):
    pass
