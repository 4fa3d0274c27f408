"""Each recipe's build job, publish job and schedule, and the sensor that gives it a partition."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg

from topk_assets.assets.catalog import HUB_ASSETS, nodes_for
from topk_assets.assets.metadata import lineage
from topk_assets.assets.pipeline import Pipeline
from topk_assets.assets.upstream import recorded_lineage
from topk_assets.errors import TopkError
from topk_assets.recipe import Recipe
from topk_assets.stages.staleness import Outdated, current_plan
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
        [pipeline.key(name) for name in pipeline.products],
        description="Builds what is missing or outdated. Never uploads.",
    )
    publish = dg.define_asset_job(
        pipeline.publish_job,
        [pipeline.key(name) for name in (*pipeline.products, "hub_blocks")],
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
        names = [
            pipeline.partitions_name
            for pipeline in pipelines
            if not (pipeline.recipe.is_mix or pipeline.recipe.reads_ids)
        ]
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
        assets = [(node.name, node.deps, node.partitions) for node in nodes_for(recipe)]
        return recipe.name, assets, recipe.hub is None

    for recipe in reload():
        if shape(recipe) == shape(loaded):
            return recipe
    raise TopkError(
        f"The recipe {loaded.name} has changed its name, its assets or the job to run. "
        "Press Reload definitions."
    )


def _decide(
    instance: dg.DagsterInstance, pipeline: Pipeline, recipe: Recipe
) -> dg.RunRequest | dg.SkipReason:
    if Store(recipe.folder).is_locked() or _has_run_starting(instance, pipeline):
        return dg.SkipReason(f"A build of {recipe.name} is running.")
    try:
        plan, name = current_plan(recipe), HUB_ASSETS[-1]
        published = recorded_lineage(instance, pipeline.key(name)).get(None)
        if recipe.hub and published != lineage(plan, name):
            raise Outdated("this build has not been published")
    except Outdated as reason:
        return dg.RunRequest(tags={"topk/reason": str(reason)})
    return dg.SkipReason(
        f"Nothing has changed: the source is still at {plan.revision}, and the recipe "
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
