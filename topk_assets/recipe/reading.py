"""The keys of a source that say how its files are read."""

from topk_assets.recipe.section import Section, Text


class ReadingSpec(Section):
    column: Text = "text"
