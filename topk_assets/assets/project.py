"""Recipes as Dagster definitions, and a run of them from Python."""

import os
import sys
from collections.abc import Callable
from contextlib import nullcontext

import dagster as dg

from topk_assets.assets import history
from topk_assets.assets.adapter import Pipeline
from topk_assets.assets.automation import automation_for, housekeeping_sensor, scheduled
from topk_assets.assets.console import SILENT
from topk_assets.assets.session import RESOURCE, BuildResource, Session
from topk_assets.checkout import one_at_a_time
from topk_assets.errors import TopkError
from topk_assets.graph import Step, with_upstream
from topk_assets.recipe import HubSpec, Recipe
from topk_assets.workers import Workers

_COMMAND_JOB = "topk_build"


def definitions_for(find: Callable[[], list[Recipe]]) -> dg.Definitions:
    """The first recipe has bare asset keys; the others are prefixed with their names."""
    recipes = find()
    pipelines = [Pipeline(recipe, prefixed=number > 0) for number, recipe in enumerate(recipes)]
    _refuse_repeats("name", [pipeline.identifier for pipeline in pipelines])
    _refuse_repeats("out", [str(recipe.folder) for recipe in recipes])
    automation = [automation_for(pipeline, find) for pipeline in pipelines]
    return dg.Definitions(
        jobs=[job for jobs, _ in automation for job in jobs],
        sensors=[housekeeping_sensor(pipelines)],
        schedules=[schedule for _, schedule in automation],
        assets=[_declare(each, step) for each in pipelines for step in each.steps.values()],
        resources={RESOURCE: BuildResource()},
        # A step costs 0.1 s here and 2-3 s in a process of its own. Steps have their own workers.
        executor=dg.in_process_executor,
    )


def materialize(
    recipe: Recipe,
    *,
    upload: bool = False,
    report: bool = False,
    instance: dg.DagsterInstance | None = None,
    workers: Workers | None = None,
    spare_others: bool = False,
) -> None:
    """Build the recipe's blocks and exports in this process, and publish them if asked."""
    if report and recipe.reads_ids:
        raise TopkError("Files of ids hold no stories to report on. Leave out --report.")
    if upload and not recipe.hub:
        recipe = recipe.model_copy(update={"hub": HubSpec()})
    history.speed_up()
    pipeline, session = Pipeline(recipe), Session(workers=workers, spare_others=spare_others)
    targets = [step for step in scheduled(pipeline.steps.values()) if upload or step.group != "hub"]
    if report:
        targets.append(pipeline.steps["report"])
    try:
        # The session uses the instance as it closes, so the run must not be what owns that.
        with nullcontext(instance) if instance else _in_memory() as instance, session.stack:
            dg.Definitions(
                assets=[*map(pipeline.asset, with_upstream(targets))],
                jobs=[dg.define_asset_job(_COMMAND_JOB, [*map(pipeline.key, targets)])],
                resources={RESOURCE: dg.ResourceDefinition.hardcoded_resource(session)},
            ).resolve_job_def(_COMMAND_JOB).execute_in_process(instance=instance, run_config=SILENT)
    except dg.Failure as failure:
        raise TopkError(failure.description) from None
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    session.print_closing_lines()


def user_instance() -> dg.DagsterInstance:
    """The instance in $DAGSTER_HOME, so that the UI shows the run, or else one in memory."""
    if not (home := os.environ.get("DAGSTER_HOME")):
        return _in_memory()
    if not (os.path.isabs(home) and os.path.isdir(home)):
        raise TopkError(f"DAGSTER_HOME is {home}. Set it to an existing, absolute folder.")
    with one_at_a_time(home):  # the first use makes its databases
        return dg.DagsterInstance.get()


def _declare(pipeline: Pipeline, step: Step) -> dg.AssetsDefinition | dg.AssetSpec:
    """The UI never uploads or trains unasked, and a backfill fails if an asset is skipped. So a
    code server, from which the UI and the daemon load, offers such assets only to look at."""
    is_served = not {"grpc", "code-server"}.isdisjoint(sys.argv[1:3])
    if is_served and not step.is_asked_for:
        return pipeline.unavailable(step)
    return pipeline.asset(step)


def _in_memory() -> dg.DagsterInstance:
    return dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}})


def _refuse_repeats(key: str, values: list[str]) -> None:
    if repeated := [value for value in values if values.count(value) > 1]:
        raise TopkError(f"Two recipes have the {key} {repeated[0]}. Give each its own `{key}`.")
