"""Recipes: what to build, as validated settings. docs/recipes.md describes every key."""

from topk_assets.recipe.files import find_recipes, load_recipe, read_settings
from topk_assets.recipe.settings import (
    SAMPLE_FOLDER,
    TINYSTORIES,
    WORD_PATTERN,
    HubSpec,
    Recipe,
    SourceSpec,
    VocabularySpec,
)

__all__ = [
    "SAMPLE_FOLDER",
    "TINYSTORIES",
    "WORD_PATTERN",
    "HubSpec",
    "Recipe",
    "SourceSpec",
    "VocabularySpec",
    "find_recipes",
    "load_recipe",
    "read_settings",
]
