"""Keeping Dagster's records true to the folder.

`dagster asset materialize --select blocks512` runs that one asset, and no selection can name
partitions that do not exist yet. So once the files are built, a nested run records whatever before
the asset has no true record. Nested runs are not a documented feature of Dagster, and this is the
only module that uses them.
"""

import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, Protocol

import dagster as dg
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.events import EngineEventData
from dagster._core.execution.api import create_execution_plan, execute_plan
from dagster._core.execution.context.metadata_logging import (
    AssetMetadataHandle,
    OutputMetadataAccumulator,
)

from topk_assets.assets import metadata
from topk_assets.assets.claims import claim_on
from topk_assets.assets.console import SILENT
from topk_assets.errors import TopkError
from topk_assets.graph import (
    Build,
    Check,
    CheckFailed,
    Delivery,
    Facts,
    Metadata,
    Step,
    with_upstream,
)
from topk_assets.progress import Progress, track_each
from topk_assets.recipe import Recipe

log = logging.getLogger(__name__)

NESTED_JOB, NESTED_TAG = "record_upstream_assets", "topk/for_run"
BACKFILL_TAG = "dagster/backfill"
RANGE_TAGS = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"
_NO_RETRIES = {"dagster/max_retries": "0"}  # only the run that nests one can start it

Context = dg.AssetExecutionContext


class Assets(Protocol):
    def key(self, step: Step) -> dg.AssetKey: ...

    def options(self, recipe: Recipe, step: Step) -> dict[str, Any]: ...


def events(
    context: Context, assets: Assets, recipe: Recipe, build: Build, step: Step
) -> Iterator[Any]:
    """The materialization first, so that the results of its checks are attached to it."""
    key, shown, facts = assets.key(step), dict[str, Any](), dict[str, Any]()
    if step.partition_keys is not None:
        keys, partitions = [*context.partition_keys], step.partitions(build)
        _add_metadata(context, key, metadata.describe_partitions(recipe, build, step, keys))
        for figure in (figure for check in step.checks for figure in check.figures):
            facts[figure] = sum(build.facts(partitions[each][0])[figure] for each in keys)
    else:
        shown = metadata.describe(recipe, build, step)
        facts = {} if isinstance(step, Delivery) else build.facts(step)
    context.set_data_version(
        key, dg.DataVersion(_data_version(context.instance, assets, recipe, build, step))
    )
    # With settings from the Launchpad, this is not the version that the definitions have.
    version = {"dagster/code_version": metadata.code_version(recipe, step)}
    yield dg.Output(None, metadata=shown, tags=version)
    for check in step.checks:
        if not check.passes(facts):
            log.warning(check.complaint(facts))
        yield dg.AssetCheckResult(asset_key=key, **_verdict(check, facts))


def with_progress(context: Context, step: Step, events: Iterable[Any]) -> Iterator[Any]:
    """Dagster turns the one output of a range of partitions into an event for each."""
    total = None if step.partition_keys is None else len(context.partition_keys)
    recording = Progress(f"recording {step.key}", total, "partitions")

    def count(entry: dg.EventLogEntry) -> None:
        if total and entry.dagster_event_type == dg.DagsterEventType.ASSET_MATERIALIZATION:
            recording.done += 1

    context.instance.add_event_listener(context.run.run_id, count)
    with recording:
        yield from events


def refresh(
    context: Context,
    assets: Assets,
    recipe: Recipe,
    build: Build,
    steps: Sequence[Step],
    *,
    for_backfill: bool = False,
) -> None:
    """Record those of `steps` that have no true record, or for a backfill, all of them."""
    batch, span = list[Step](), dict[str, str]()
    tags = {BACKFILL_TAG: context.run.tags[BACKFILL_TAG]} if for_backfill else {}

    def run_batch() -> None:
        _run_nested(context, assets, recipe, build, batch, span | tags)
        batch.clear()
        span.clear()

    for step in steps:
        key = assets.key(step)
        if isinstance(step, Delivery):
            run_batch()  # the local records are right whatever becomes of the upload
            build.deliver(step)
            batch.append(step)
        elif step.partition_keys is None:
            recorded = value_in(latest(context.instance, key).get(None), "lineage")
            if for_backfill or recorded != metadata.lineage(recipe, build, step):
                batch.append(step)
        else:
            if for_backfill:
                ranges = [[*step.partitions(build)]]
            else:
                ranges = _outdated_ranges(context.instance, key, recipe, build, step)
            for keys in ranges:
                if span:  # a run can have only one range of partitions
                    run_batch()
                batch.append(step)
                span.update(zip(RANGE_TAGS, (keys[0], keys[-1]), strict=True))
    run_batch()


def register_partitions(instance: dg.DagsterInstance, name: str, keys: Sequence[str]) -> None:
    """Make Dagster's partitions the source's shards. Both are 00000, 00001 and so on."""
    known = instance.get_dynamic_partitions(name)
    if known == list(keys):
        return
    in_place = next((n for n, key in enumerate(known) if keys[n : n + 1] != [key]), len(known))
    for key in track_each(known[in_place:], "removing old partitions", "partitions"):
        instance.delete_dynamic_partition(name, key)
    instance.add_dynamic_partitions(name, keys[in_place:])


def report_failure(context: Context, assets: Assets, build: Build, failed: CheckFailed) -> None:
    """Corrupt data is never committed, so its check has no materialization to go with."""
    owner = next(step for step in build.steps if failed.step in (step, *build.parts(step)))
    if failed.check in owner.checks:
        verdict = dg.AssetCheckEvaluation(assets.key(owner), **_verdict(failed.check, failed.facts))
        context.instance.report_runless_asset_event(verdict)


def forget(
    instance: dg.DagsterInstance, assets: Assets, recipe: Recipe, removed: Sequence[Step]
) -> None:
    """Dagster cannot mark an asset as deleted, except by wiping its history."""
    for key in map(assets.key, removed):
        if value_in(latest(instance, key).get(None), "folder") == str(recipe.folder):
            instance.wipe_assets([key])


def latest(
    instance: dg.DagsterInstance, asset: dg.AssetKey, partitions: Sequence[str | None] = (None,)
) -> dict[str | None, dg.AssetMaterialization]:
    """The latest materialization of each partition, the newest first. None is the whole asset."""
    found: dict[str | None, dg.AssetMaterialization] = {}
    wanted = set(partitions)
    if None not in wanted:
        wanted &= instance.get_materialized_partitions(asset)
    cursor, limit = None, min(len(wanted), 1000)
    with Progress("reading Dagster's records", len(wanted), "partitions", found.__len__):
        while not wanted <= found.keys():
            page = instance.fetch_materializations(asset, limit=limit, cursor=cursor)
            for record in page.records:
                if made := record.asset_materialization:
                    found.setdefault(made.partition, made)
            if not page.has_more:
                break
            cursor = page.cursor
    return found


def value_in(recorded: dg.AssetMaterialization | None, name: str) -> object:
    return recorded.metadata[name].value if recorded and name in recorded.metadata else None


def _add_metadata(context: Context, key: dg.AssetKey, described: Mapping[str, Metadata]) -> None:
    """`context.add_asset_metadata` for many partitions. Each call of that reads all their keys."""
    context.get_step_execution_context()._metadata_accumulator = OutputMetadataAccumulator(
        per_output_metadata={
            AssetMetadataHandle(asset_key=key, partition_key=partition): shown
            for partition, shown in described.items()
        }
    )


def _verdict(check: Check, facts: Facts) -> dict[str, Any]:
    return {
        "check_name": check.name,
        "passed": check.passes(facts),
        "severity": dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN,
        "metadata": {name: facts[name] for name in check.figures},
    }


def _outdated_ranges(
    instance: dg.DagsterInstance, key: dg.AssetKey, recipe: Recipe, build: Build, step: Step
) -> list[list[str]]:
    keys = [*step.partitions(build)]
    recorded = latest(instance, key, keys)

    def is_outdated(each: str) -> bool:
        lineage = metadata.lineage(recipe, build, step, each)
        return value_in(recorded.get(each), "lineage") != lineage

    ranges = [list(run) for outdated, run in groupby(keys, is_outdated) if outdated]
    # The newest record shows the totals, which also change when a partition goes.
    newest = next(iter(recorded.values()), None)
    has_totals = value_in(newest, "whole") == metadata.whole_of(build, step)
    return ranges or ([] if has_totals else [keys[-1:]])


def _data_version(
    instance: dg.DagsterInstance, assets: Assets, recipe: Recipe, build: Build, step: Step
) -> str:
    """Its fingerprint. But a new version of a source would show every shard as unsynced, so while
    any shard's record is still true, the source keeps the version that this record saw."""
    if isinstance(step, Delivery):
        return build.deliver(step).version
    for reader in build.steps:
        if step in reader.sources and reader.partition_keys is not None:
            partitions = reader.partitions(build)
            tag = f"dagster/input_data_version/{assets.key(step).to_user_string()}"
            for key, made in latest(instance, assets.key(reader), [*partitions]).items():
                parts = partitions.get(key or "")
                is_true = parts and value_in(made, "fingerprint") == build.fingerprint(parts[0])
                if is_true and tag in (tags := made.tags or {}):
                    return tags[tag]
    return build.fingerprint(step)


def _run_nested(
    context: Context,
    assets: Assets,
    recipe: Recipe,
    build: Build,
    steps: Sequence[Step],
    tags: Mapping[str, str],
) -> None:
    def recorder(step: Step) -> Any:
        options = assets.options(recipe, step)
        # The outer run will record it again, and Dagster shows only the checks planned last.
        is_selected = assets.key(step) in context.job_def.asset_layer.selected_asset_keys
        if is_selected and step.partition_keys is None:
            options["check_specs"] = []

        def record(context: dg.AssetExecutionContext) -> Iterator[Any]:
            made, *verdicts = events(context, assets, recipe, build, step)
            shown = [made, *verdicts] if options["check_specs"] else [made]
            yield from with_progress(context, step, shown)

        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
            return dg.asset(dagster_type=dg.Nothing, **options)(record)

    if not steps:
        return
    selection = dg.define_asset_job(NESTED_JOB, [*map(assets.key, steps)])
    definitions = dg.Definitions([*map(recorder, with_upstream(steps))], jobs=[selection])
    job = definitions.resolve_job_def(NESTED_JOB)
    tags = {NESTED_TAG: context.run.run_id, **claim_on(recipe), **_NO_RETRIES, **tags}
    instance, plan = context.instance, create_execution_plan(job, SILENT, tags=tags)
    # Never STARTED: run monitoring fails any started run that the launcher does not know.
    run = instance.create_run_for_job(
        job, plan, run_config=SILENT, tags=tags, status=dg.DagsterRunStatus.MANAGED
    )
    names, link = ", ".join(step.key for step in steps), dg.MetadataValue.dagster_run(run.run_id)
    instance.report_engine_event(f"Recording {names}", context.run, EngineEventData({"run": link}))
    try:
        happened = execute_plan(plan, InMemoryJob(job), instance, run, SILENT)
    except BaseException:
        instance.report_run_canceled(run, "The run that it was part of has ended.")
        raise
    if failed := [event.step_failure_data for event in happened if event.is_step_failure]:
        instance.report_run_failed(run)
        raise TopkError(
            f"The files are built, but Dagster could not record them: {failed[0].error}"
        )
    instance.report_dagster_event(
        dg.DagsterEvent(dg.DagsterEventType.RUN_SUCCESS.value, NESTED_JOB), run.run_id
    )
