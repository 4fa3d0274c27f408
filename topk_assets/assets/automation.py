"""Each recipe's build job, publish job and schedule, and the sensor that gives it a partition."""

import socket
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg

from topk_assets.assets import claims, records
from topk_assets.assets.adapter import Pipeline
from topk_assets.assets.launchpad import shape
from topk_assets.assets.metadata import signature
from topk_assets.errors import TopkError
from topk_assets.graph import Delivery, Step, with_upstream
from topk_assets.recipe import Recipe
from topk_assets.steps import steps
from topk_assets.store import Store, fingerprint, verify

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
        [pipeline.key(step) for step in scheduled(pipeline.steps.values()) if step.is_product],
        description="Builds what is missing or outdated. Never uploads.",
    )
    publish = dg.define_asset_job(
        pipeline.publish_job,
        [*map(pipeline.key, scheduled(pipeline.steps.values()))],
        description="Builds, then copies the result to the recipe's `hub` and `mirror`.",
    )

    def tick(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        return _decide(context.instance, pipeline, _read_again(recipe, reload))

    try:
        schedule = dg.ScheduleDefinition(
            name=f"{pipeline.identifier}_rebuild",
            job=publish if _delivers(recipe) else build,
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


def housekeeping_sensor(pipelines: list[Pipeline]) -> dg.SensorDefinition:
    """Without a partition, the UI's "Materialize all" cannot be launched. A sensor with a new name
    ticks at once, so the name follows the recipes."""

    @dg.sensor(
        name=f"housekeeping_{fingerprint([each.partitions_name for each in pipelines])[:6]}",
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=300,
        description="Gives a new recipe its first partition, and marks killed runs as failed.",
    )
    def housekeeping(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        for pipeline in pipelines:
            claims.end_killed_runs(context.instance, pipeline.recipe)
        names = [
            pipeline.partitions_name
            for pipeline in pipelines
            if any(step.partition_keys == () for step in pipeline.steps.values())
        ]
        return dg.SensorResult(
            dynamic_partitions_requests=[
                dg.AddDynamicPartitionsRequest(name, ["00000"])
                for name in names
                if not context.instance.get_dynamic_partitions(name)
            ]
        )

    return housekeeping


def scheduled(every: Iterable[Step]) -> list[Step]:
    """The products, and the deliveries that the recipe asks for. A study builds its arms."""
    return [
        step
        for step in every
        if (step.is_asked_for if isinstance(step, Delivery) else step.is_product and not step.place)
    ]


def _delivers(recipe: Recipe) -> list[str]:
    return [step.key for step in scheduled(steps(recipe)) if isinstance(step, Delivery)]


def _read_again(loaded: Recipe, reload: Callable[[], list[Recipe]]) -> Recipe:
    for recipe in (each for each in reload() if each.name == loaded.name):
        if shape(recipe) == shape(loaded) and _delivers(recipe) == _delivers(loaded):
            return recipe
    raise TopkError(
        f"The recipe {loaded.name} has changed its name, its assets or the job to run. "
        "Press Reload definitions."
    )


def _decide(
    instance: dg.DagsterInstance, pipeline: Pipeline, recipe: Recipe
) -> dg.RunRequest | dg.SkipReason:
    claims.end_killed_runs(instance, recipe)
    if Store(recipe.folder).is_locked() or _has_run_starting(instance, pipeline):
        return dg.SkipReason(f"A build of {recipe.name} is running.")
    if reason := _why_run(instance, pipeline, recipe):
        return dg.RunRequest(tags={"topk/reason": reason})
    return dg.SkipReason("Nothing has changed: the recipe and its sources are as they were built.")


def _why_run(instance: dg.DagsterInstance, pipeline: Pipeline, recipe: Recipe) -> str | None:
    """A tick has a minute, and may not see the output disk. So it reads no data: it compares sizes,
    times and commits with Dagster's records, and leaves it to the run to find what is outdated."""
    folders = {place: each.folder for place, each in {"": recipe, **recipe.arms}.items()}
    installed = {place: Store(folder).installed() for place, folder in folders.items()}
    for step in with_upstream(scheduled(steps(recipe))):
        if step.partition_keys is not None:  # those after it tell
            continue
        recorded = records.latest(instance, pipeline.key(step)).get(None)
        if records.value_in(recorded, "signature") != signature(recipe, step):
            if isinstance(step, Delivery):
                return "this build has not been published"
            return f"{step.key} is outdated" if recorded else f"{step.key} is not built"
        sees_folder = installed[""] or records.value_in(recorded, "host") == socket.gethostname()
        if sees_folder and not isinstance(step, Delivery):
            manifest = installed[step.place].get(step.name)
            if not manifest or manifest.fingerprint != records.value_in(recorded, "fingerprint"):
                return f"{step.key} is not in {recipe.folder} as it was built"
    return next(iter(verify(recipe.folder, by_size=True)[1]), None) if installed[""] else None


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
