"""Finding and reading recipe files."""

import os
from pathlib import Path
from typing import Any

import yaml

from topk_assets.errors import TopkError
from topk_assets.paths import local_path, without_secrets
from topk_assets.recipe.bounded_yaml import load_yaml
from topk_assets.recipe.settings import Recipe
from topk_assets.recipe.source import SAMPLE_FOLDER
from topk_assets.recipe.tinystories import with_tinystories_defaults


def read_settings(path: Path) -> dict[str, Any]:
    """The mapping in a recipe file, not yet validated."""
    try:
        settings = load_yaml(local_path(path).read_bytes())
    except OSError as error:
        raise TopkError(
            f"Cannot read the recipe {path}: {error.strerror}. `topk init` writes one."
        ) from None
    except yaml.YAMLError as error:
        raise TopkError(f"{path} is not valid YAML: {without_secrets(str(error))}") from None
    if not isinstance(settings, dict):
        raise TopkError(f"{path} must hold `key: value` lines. `topk init` writes an example.")
    return settings


def recipe_from(settings: dict[str, Any], *, origin: str) -> Recipe:
    """For what a user wrote. A stored recipe already states all that it was built with."""
    return with_tinystories_defaults(Recipe.from_settings(settings, origin=origin))


def load_recipe(path: str | Path) -> Recipe:
    return recipe_from(read_settings(Path(path)), origin=str(path))


def own_recipe() -> Path | None:
    """./topk.yaml, even if it is a broken link, which must not pass for no recipe."""
    return Path("topk.yaml") if os.path.lexists("topk.yaml") else None


def find_recipes() -> list[Recipe]:
    """What Dagster loads: the files in $TOPK_RECIPE, else ./topk.yaml, else the packaged sample."""
    if named := os.environ.get("TOPK_RECIPE"):
        return [load_recipe(path) for path in named.split(os.pathsep) if path]
    return [load_recipe(own_recipe() or SAMPLE_FOLDER / "recipe.yaml")]
