"""Recipes as Dagster definitions, and a run of `topk build` as a record in Dagster's history."""

import os
from collections.abc import Callable

import dagster as dg

from topk_assets.assets.run import Run
from topk_assets.checkout import one_at_a_time
from topk_assets.definitions.assets import RecipeAssets, declare_all
from topk_assets.definitions.automation import first_partition_sensor, jobs_of, schedule_of
from topk_assets.definitions.session import RESOURCE, BuildResource, Session, plain_logger
from topk_assets.engine.errors import TopkError
from topk_assets.engine.graph import Step
from topk_assets.recipe import Recipe, find_recipes

_SILENT = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def definitions_for(find: Callable[[], list[Recipe]]) -> dg.Definitions:
    """The first recipe has bare asset keys; the others are prefixed with their names."""
    recipes = find()
    every = [RecipeAssets(recipe, prefixed=number > 0) for number, recipe in enumerate(recipes)]
    _refuse_repeats("name", [each.identifier for each in every])
    _refuse_repeats("out", [str(recipe.folder) for recipe in recipes])
    return dg.Definitions(
        assets=[asset for each in every for asset in declare_all(each)],
        jobs=[job for each in every for job in jobs_of(each)],
        schedules=[schedule_of(each, find) for each in every],
        sensors=[first_partition_sensor(every)],
        resources={RESOURCE: BuildResource()},
        loggers={"console": dg.colored_console_logger, "plain": plain_logger},
        # A step costs 0.1 s here and 2-3 s in a process of its own. Steps have their own workers.
        executor=dg.in_process_executor,
    )


class History:
    """Dagster's instance in $DAGSTER_HOME, for one run."""

    def __init__(self) -> None:
        with one_at_a_time(os.environ["DAGSTER_HOME"]):  # its first use makes its databases
            self._instance = dg.DagsterInstance.get()

    def record(self, run: Run, wanted: list[Step]) -> None:
        """Materialize what the run has just built, so that the UI shows it."""
        assets = RecipeAssets(run.recipe, prefixed=not _has_bare_keys(run.recipe))
        definitions = dg.Definitions(
            assets=declare_all(assets),
            jobs=[dg.define_asset_job("topk_build", [*map(assets.key, wanted)])],
            resources={RESOURCE: dg.ResourceDefinition.hardcoded_resource(Session({}, run))},
        )
        with self._instance as instance:
            try:
                definitions.resolve_job_def("topk_build").execute_in_process(_SILENT, instance)
            except dg.Failure as failure:
                raise TopkError(failure.description) from None
            except dg.DagsterExecutionInterruptedError:
                raise KeyboardInterrupt from None


def _has_bare_keys(recipe: Recipe) -> bool:
    """Another folder's build must not be recorded over the recipe that Dagster shows from here."""
    try:
        return find_recipes()[0].folder == recipe.folder
    except TopkError:  # Dagster can show no recipe from here, and says why when it starts
        return False


def _refuse_repeats(key: str, values: list[str]) -> None:
    if repeated := [value for value in values if values.count(value) > 1]:
        raise TopkError(f"Two recipes have the {key} {repeated[0]}. Give each its own `{key}`.")
