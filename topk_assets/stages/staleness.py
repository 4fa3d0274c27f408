"""Whether a folder needs a build, found without taking its lock or changing it."""

from collections.abc import Sequence

from topk_assets.recipe import Recipe
from topk_assets.sources.chunks import Chunk, Extraction
from topk_assets.stages.artifacts import ON_REQUEST
from topk_assets.stages.inputs import Inputs
from topk_assets.stages.plan import Plan
from topk_assets.store import Store, verify


class Outdated(Exception):
    """The message says why."""


def current_plan(recipe: Recipe) -> Plan:
    """The recipe's plan if its folder holds all of it. Otherwise this raises Outdated."""
    inputs, installed = Inputs(recipe), Store(recipe.folder).installed()
    if not installed:
        raise Outdated("source is not built")
    plan = Plan(recipe, inputs, _only_cached)
    for name, planned in plan.artifacts.items():
        if name in ON_REQUEST:
            continue
        if (manifest := installed.get(name)) is None:
            raise Outdated(f"{name} is not built")
        if manifest.fingerprint != planned.fingerprint:
            raise Outdated(f"{name} is outdated")
    if problems := verify(recipe.folder)[1]:
        raise Outdated(problems[0])
    return plan


def _only_cached(extractions: Sequence[Extraction]) -> list[list[Chunk]]:
    found = []
    for extraction in extractions:
        if not (chunks := extraction.cached()):
            raise Outdated("source is outdated")
        found.append(chunks)
    return found
