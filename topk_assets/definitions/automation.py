"""Each recipe's build job, publish job and schedule, and the sensor that gives it a partition."""

import socket
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg

from topk_assets.assets import steps
from topk_assets.assets.run import deliveries, products
from topk_assets.definitions.assets import RecipeAssets
from topk_assets.definitions.launchpad import shape
from topk_assets.definitions.records import is_in_folder, latest_figures, signature
from topk_assets.engine.errors import TopkError
from topk_assets.engine.graph import Delivery, with_upstream
from topk_assets.engine.manifest import fingerprint
from topk_assets.engine.store import Store, verify
from topk_assets.recipe import Recipe

# A started run holds the folder's lock within this time. After it, only the lock counts, since
# a run that was killed stays "started" in Dagster's records.
_START_UP = timedelta(minutes=5)

Job = Any  # the class that `define_asset_job` returns is not public


def jobs_of(assets: RecipeAssets) -> list[Job]:
    descriptions = {
        assets.build_job: "Builds what is missing or outdated. Never uploads.",
        assets.publish_job: "Builds, then copies the result to the recipe's `hub` and `mirror`.",
    }
    return [
        dg.define_asset_job(name, [*map(assets.key, assets.of_job(name))], description=description)
        for name, description in descriptions.items()
    ]


def schedule_of(assets: RecipeAssets, reload: Callable[[], list[Recipe]]) -> dg.ScheduleDefinition:
    """`reload` reads the recipes again: the code server outlives edits to them."""

    def tick(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        recipe = _read_again(assets.recipe, reload)
        if Store(recipe.folder).is_locked() or _has_run_starting(context.instance, assets):
            return dg.SkipReason(f"A build of {recipe.name} is running.")
        if reason := _why_run(context.instance, assets, recipe):
            return dg.RunRequest(tags={"topk/reason": reason})
        return dg.SkipReason(
            "Nothing has changed: the recipe and its sources are as they were built."
        )

    try:
        return dg.ScheduleDefinition(
            name=f"{assets.identifier}_rebuild",
            job_name=assets.publish_job if deliveries(assets.steps) else assets.build_job,
            cron_schedule=assets.recipe.schedule,
            execution_fn=tick,
            description="Rebuilds when the source, the recipe or a file has changed.",
        )
    except dg.DagsterInvalidDefinitionError:
        raise TopkError(
            f"The recipe {assets.recipe.name} has the schedule {assets.recipe.schedule!r}, which "
            'is not a cron time. "0 3 * * *" is every day at 03:00 UTC.'
        ) from None


def first_partition_sensor(every: list[RecipeAssets]) -> dg.SensorDefinition:
    """Without a partition, the UI's "Materialize all" cannot be launched. A sensor with a new name
    ticks at once, so the name follows the recipes."""
    names = [each.shards for each in every if any(s.partition_keys == () for s in each.steps)]

    @dg.sensor(
        name=f"housekeeping_{fingerprint([each.shards for each in every])[:6]}",
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=300,
        description="Gives a new recipe its first partition.",
    )
    def housekeeping(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        return dg.SensorResult(
            dynamic_partitions_requests=[
                dg.AddDynamicPartitionsRequest(name, ["00000"])
                for name in names
                if not context.instance.get_dynamic_partitions(name)
            ]
        )

    return housekeeping


def _read_again(loaded: Recipe, reload: Callable[[], list[Recipe]]) -> Recipe:
    for recipe in reload():
        if recipe.name == loaded.name and shape(recipe) == shape(loaded):
            return recipe
    raise TopkError(
        f"The recipe {loaded.name} has changed its name, its assets or the job to run. "
        "Press Reload definitions."
    )


def _why_run(instance: dg.DagsterInstance, assets: RecipeAssets, recipe: Recipe) -> str | None:
    """A tick has a minute, and may not see the output disk. So it reads no data: it compares sizes,
    times and commits with Dagster's records, and leaves it to the run to find what is outdated."""
    every, has_build = steps(recipe), bool(Store(recipe.folder).installed())
    for step in with_upstream([*products(every), *deliveries(every)]):
        if step.partition_keys is not None:  # those after it tell
            continue
        recorded = latest_figures(instance, assets.key(step))
        if recorded.get("signature") != signature(recipe, step):
            if isinstance(step, Delivery):
                return "this build has not been published"
            return f"{step.key} is outdated" if recorded else f"{step.key} is not built"
        sees_folder = has_build or recorded["host"] == socket.gethostname()
        if sees_folder and not (isinstance(step, Delivery) or is_in_folder(recipe, step, recorded)):
            return f"{step.key} is not in {recipe.folder} as it was built"
    return next(iter(verify(recipe.folder, by_size=True)[1]), None) if has_build else None


def _has_run_starting(instance: dg.DagsterInstance, assets: RecipeAssets) -> bool:
    status, lately = dg.DagsterRunStatus, datetime.now(UTC) - _START_UP
    starting = [status.NOT_STARTED, status.STARTING, status.STARTED]
    return any(
        instance.get_run_records(wanted, limit=1)
        for job in (assets.build_job, assets.publish_job)
        for wanted in (
            dg.RunsFilter(job_name=job, statuses=[status.QUEUED]),
            dg.RunsFilter(job_name=job, statuses=starting, updated_after=lately),
        )
    )
