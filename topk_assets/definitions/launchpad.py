"""A recipe with the settings that the Launchpad gives for one run."""

from collections.abc import Mapping
from typing import Any

from topk_assets.assets import steps
from topk_assets.engine.errors import TopkError
from topk_assets.engine.manifest import fingerprint
from topk_assets.recipe import Recipe, recipe_from
from topk_assets.recipe.shown import shared_settings

_OF_VOCABULARY = ("k", "max_unk")
_IN_THE_NAME = (*_OF_VOCABULARY, "limit")
_CAPS = {"max_unk", "max_unk_share"}  # either replaces the recipe's cap


def with_overrides(recipe: Recipe, given: Mapping[str, Any]) -> Recipe:
    """Other data gets another name, and with it a folder and Hub repos of its own."""
    changes = {key: value for key, value in given.items() if key not in (*_OF_VOCABULARY, "recipe")}
    if vocabulary := {key: given[key] for key in _OF_VOCABULARY if key in given}:
        changes["vocabulary"] = vocabulary
    if not (changes := _merged(given.get("recipe", {}), changes)):
        return recipe
    settings = recipe.model_dump(exclude_unset=True)
    if isinstance(changes.get("source"), dict) and len(recipe.source) == 1:
        settings["source"] = settings["source"][0]
    of_vocabulary = {*keys} if isinstance(keys := changes.get("vocabulary"), dict) else set()
    if of_vocabulary & _CAPS:
        for cap in _CAPS:
            settings.get("vocabulary", {}).pop(cap, None)
    if "k" in of_vocabulary and recipe.study:
        raise TopkError(
            f"The run's config sets `k`, but {recipe.name} is a study, with a k for each arm.\n"
            "Change `study.k` in the recipe's file, and press Reload definitions."
        )
    changed = recipe_from(_merged(settings, changes), origin="The run's config")
    if shape(changed) != shape(recipe):
        raise TopkError(
            "The run's config changes which assets there are, and one run cannot.\n"
            "Put that in the recipe's file, and press Reload definitions."
        )
    if shared_settings(changed) != shared_settings(recipe) or changed.source != recipe.source:
        words = [f"{key}{given[key]}" for key in _IN_THE_NAME if key in given]
        if others := given.get("recipe"):
            words.append(fingerprint(others)[:6])
        suffix = "-".join(words)
        own = {"name": f"{recipe.name}-{suffix}", "out": f"{recipe.folder}-{suffix}"}
        changed = changed.model_copy(update={key: own[key] for key in own.keys() - changes.keys()})
    has_budget = "stories" in (changes.get("retell") or ())
    if recipe.retell and changed.folder != recipe.folder and not has_budget:
        raise TopkError(
            f"A trial has a folder of its own, so it would buy up to {recipe.retell.stories:,} "
            "retellings again.\nSay how many it may, with `recipe: {retell: {stories: 100}}`."
        )
    return changed


def _merged(settings: Any, changes: Any) -> Any:
    if not (isinstance(settings, dict) and isinstance(changes, dict)):
        return changes
    return settings | {key: _merged(settings.get(key), value) for key, value in changes.items()}


def shape(recipe: Recipe) -> object:
    """What loaded definitions cannot change."""
    return [
        (step.key, [each.key for each in step.upstream], step.partition_keys, step.missing_key)
        for step in steps(recipe)
    ]
