"""Recipes: what to build, as validated settings. docs/reference/recipe.md describes every key."""

from topk_assets.recipe.cleaning import Cleaning, CleanSpec
from topk_assets.recipe.files import (
    find_recipes,
    load_recipe,
    own_recipe,
    read_settings,
    recipe_from,
)
from topk_assets.recipe.reading import ReadingSpec
from topk_assets.recipe.section import WORD_PATTERN
from topk_assets.recipe.settings import HubSpec, Recipe, settings_of
from topk_assets.recipe.source import SAMPLE_FOLDER, SourceSpec
from topk_assets.recipe.tinystories import TINYSTORIES
from topk_assets.recipe.tokenizer import TokenizerSpec
from topk_assets.recipe.vocabulary import VocabularySpec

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
