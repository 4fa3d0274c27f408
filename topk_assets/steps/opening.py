"""From a recipe to a locked folder in which its steps can run."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from topk_assets.graph import Build, Step
from topk_assets.recipe import Recipe
from topk_assets.steps.earlier import note_of, refuse_other_build
from topk_assets.steps.source import SourceStep
from topk_assets.store import Store
from topk_assets.workers import Workers
from topk_assets.workers.cluster import Cluster
from topk_assets.workers.local import Processes


@contextmanager
def open_build(recipe: Recipe, steps: Sequence[Step]) -> Iterator[Build]:
    store = Store(recipe.folder)
    workers: Workers = (
        Cluster(recipe.scheduler, store.scratch) if recipe.scheduler else Processes(recipe.workers)
    )
    arms = {place: Store(arm.folder) for place, arm in recipe.arms.items()}
    recipes = recipe, *recipe.arms.values()
    sources = [step for step in steps if isinstance(step, SourceStep)]
    notes = {each.folder: note_of(each, sources) for each in recipes}
    with ExitStack() as stack:
        for each, folder in zip(recipes, (store, *arms.values()), strict=True):
            stack.enter_context(folder.locked())
            refuse_other_build(each, sources)
        stack.enter_context(closing(workers))
        yield Build(steps, store, workers, arms, notes)
