"""Each recipe's build job, publish job and schedule, and the sensor that gives it a partition."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg

from topk_assets.assets.catalog import HUB_ASSETS
from topk_assets.assets.metadata import lineage
from topk_assets.assets.pipeline import Pipeline
from topk_assets.assets.upstream import recorded_lineage
from topk_assets.errors import TopkError
from topk_assets.recipe import Recipe
from topk_assets.stages.plan import Plan
from topk_assets.stages.staleness import why_outdated
from topk_assets.store import Store

# A started run holds the folder's lock within this time. After it, only the lock counts, since
# a run that was killed stays "started" in Dagster's records for ever.
_START_UP = timedelta(minutes=5)

Job = Any  # the class that `define_asset_job` returns is not public


def automation_for(
    pipeline: Pipeline, reload: Callable[[], list[Recipe]]
) -> tuple[list[Job], dg.ScheduleDefinition]:
    """`reload` reads the recipes again: the code server outlives edits to them."""
    recipe = pipeline.recipe

    build = dg.define_asset_job(
        pipeline.build_job,
        [pipeline.key(name) for name in pipeline.blocks],
        description="Builds what is missing or outdated. Never uploads.",
    )
    publish = dg.define_asset_job(
        pipeline.publish_job,
        [pipeline.key("hub_blocks")],
        description="Builds, then publishes the three Hub repos.",
    )

    def tick(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        return _decide(context.instance, pipeline, _read_again(recipe, reload))

    try:
        schedule = dg.ScheduleDefinition(
            name=f"{pipeline.identifier}_rebuild",
            job=publish if recipe.hub else build,
            cron_schedule=recipe.schedule,
            execution_fn=tick,
            description="Rebuilds when the source, the recipe or a file has changed.",
        )
    except dg.DagsterInvalidDefinitionError:
        raise TopkError(
            f"The recipe {recipe.name} has the schedule {recipe.schedule!r}, which is not a cron "
            'time. "0 3 * * *" is every day at 03:00 UTC.'
        ) from None
    return [build, publish], schedule


def first_partition_sensor(pipelines: list[Pipeline]) -> dg.SensorDefinition:
    """Without a partition, the UI's "Materialize all" cannot be launched on a fresh instance."""

    @dg.sensor(
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=600,
        description="Adds partition 00000 to a recipe that has none. It launches no run.",
    )
    def first_partition(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        names = [pipeline.partitions_name for pipeline in pipelines]
        return dg.SensorResult(
            dynamic_partitions_requests=[
                dg.AddDynamicPartitionsRequest(name, ["00000"])
                for name in names
                if not context.instance.get_dynamic_partitions(name)
            ]
        )

    return first_partition


def _read_again(loaded: Recipe, reload: Callable[[], list[Recipe]]) -> Recipe:
    def shape(recipe: Recipe) -> object:
        return recipe.name, recipe.blocks.seq_len, recipe.hub is None, recipe.vocabulary is None

    for recipe in reload():
        if shape(recipe) == shape(loaded):
            return recipe
    raise TopkError(
        f"The `name`, `seq_len`, `vocabulary` or `hub` of the recipe {loaded.name} has changed, "
        "and with it the assets or the job to run. Press Reload definitions."
    )


def _decide(
    instance: dg.DagsterInstance, pipeline: Pipeline, recipe: Recipe
) -> dg.RunRequest | dg.SkipReason:
    if Store(recipe.folder).is_locked() or _has_run_starting(instance, pipeline):
        return dg.SkipReason(f"A build of {recipe.name} is running.")
    plan = Plan(recipe)
    reason = why_outdated(recipe.folder, plan)
    if not reason and recipe.hub:
        name = HUB_ASSETS[-1]
        if recorded_lineage(instance, pipeline.key(name)).get(None) != lineage(recipe, plan, name):
            reason = "this build has not been published"
    if reason:
        return dg.RunRequest(tags={"topk/reason": reason})
    return dg.SkipReason(
        f"Nothing has changed: the source is still at {plan.snapshot.revision}, and the recipe "
        "and every file are as built."
    )


def _has_run_starting(instance: dg.DagsterInstance, pipeline: Pipeline) -> bool:
    status, lately = dg.DagsterRunStatus, datetime.now(UTC) - _START_UP
    starting = [status.NOT_STARTED, status.STARTING, status.STARTED]
    return any(
        instance.get_runs_count(dg.RunsFilter(job_name=job, statuses=[status.QUEUED]))
        or instance.get_runs_count(
            dg.RunsFilter(job_name=job, statuses=starting, updated_after=lately)
        )
        for job in (pipeline.build_job, pipeline.publish_job)
    )
