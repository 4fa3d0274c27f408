"""Recipes: what to build, as validated settings. docs/reference/recipe.md describes every key."""

from topk_assets.recipe.parsing import WORD_PATTERN
from topk_assets.recipe.recipe import (
    TINYSTORIES,
    Recipe,
    find_recipes,
    load_recipe,
    own_recipe,
    read_settings,
    recipe_from,
    settings_of,
)
from topk_assets.recipe.sections import Cleaning, CleanSpec, HubSpec, TokenizerSpec, VocabularySpec
from topk_assets.recipe.source import SAMPLE_FOLDER, ReadingSpec, SourceSpec

__all__ = [
    "SAMPLE_FOLDER",
    "TINYSTORIES",
    "WORD_PATTERN",
    "CleanSpec",
    "Cleaning",
    "HubSpec",
    "ReadingSpec",
    "Recipe",
    "SourceSpec",
    "TokenizerSpec",
    "VocabularySpec",
    "find_recipes",
    "load_recipe",
    "own_recipe",
    "read_settings",
    "recipe_from",
    "settings_of",
]
