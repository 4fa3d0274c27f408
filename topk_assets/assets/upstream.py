"""Bring an asset's upstream up to date from inside its own run.

`dagster asset materialize --select blocks512` runs that one asset, and no selection can name
partitions that do not exist yet. So each asset's first step launches a nested run of whatever
before it is outdated, on disk or in Dagster's records. Nested runs are not a documented feature
of Dagster, and this is the only module that uses them.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import dagster as dg

from topk_assets.assets.metadata import lineage
from topk_assets.assets.session import NESTED_TAG, RESOURCE, session_of
from topk_assets.stages.build import Build
from topk_assets.stages.stories import warm_up

Assets = Mapping[str, dg.AssetsDefinition]


def register_partitions(instance: dg.DagsterInstance, name: str, keys: Sequence[str]) -> None:
    """Make Dagster's partitions the plan's shards. Both are 00000, 00001 and so on."""
    known = instance.get_dynamic_partitions(name)
    if known == list(keys):
        return
    in_place = next((n for n, key in enumerate(known) if keys[n : n + 1] != [key]), len(known))
    for key in known[in_place:]:
        instance.delete_dynamic_partition(name, key)
    instance.add_dynamic_partitions(name, keys[in_place:])


def refresh(
    context: dg.AssetExecutionContext, build: Build, assets: Assets, upstream: Sequence[str]
) -> None:
    """A run can have one range of partitions, so a second partitioned asset starts another."""
    outdated: list[str] = []
    tags: dict[str, str] = {}
    for name in upstream:
        if not (keys := _outdated_keys(context.instance, build, assets[name].key, name)):
            continue
        if name in build.plan.partitions:
            if tags:
                run_nested(context, assets, outdated, tags)
                outdated = []
            tags = {
                "dagster/asset_partition_range_start": str(keys[0]),
                "dagster/asset_partition_range_end": str(keys[-1]),
            }
        if name == "stories" and not all(map(build.current, build.plan.story_artifacts)):
            warm_up(build.workers, build.recipe, len(build.plan.shards))
        outdated.append(name)
    run_nested(context, assets, outdated, tags)


def _outdated_keys(
    instance: dg.DagsterInstance, build: Build, asset: dg.AssetKey, name: str
) -> list[str | None]:
    """The partitions that are outdated on disk or in Dagster's records. None is the whole asset."""
    made: Mapping[Any, list[str]] = build.plan.partitions.get(name) or {None: [name]}
    recorded, wanted = recorded_lineage(instance, asset, [*made]), lineage(build.plan, name)
    keys = [k for k in made if not all(map(build.current, made[k])) or recorded.get(k) != wanted]
    # Any partition of `stories` also writes the totals.
    return keys or ([*made][-1:] if name == "stories" and not build.current(name) else [])


def run_nested(
    context: dg.AssetExecutionContext,
    assets: Assets,
    names: Collection[str],
    tags: Mapping[str, str] | None = None,
) -> None:
    if selection := [name for name in assets if name in names]:
        context.log.info(f"First bringing up to date: {', '.join(selection)}")
        dg.materialize(
            list(assets.values()),
            selection=[assets[name] for name in selection],
            instance=context.instance,
            resources={RESOURCE: dg.ResourceDefinition.hardcoded_resource(session_of(context))},
            run_config={"loggers": context.run.run_config.get("loggers", {})},
            tags={NESTED_TAG: context.run.run_id, **(tags or {})},
        )


def recorded_lineage(
    instance: dg.DagsterInstance, asset: dg.AssetKey, partitions: Sequence[str | None] = (None,)
) -> dict[str | None, object]:
    """The lineage in the latest materialization of each partition."""
    found: dict[str | None, object] = {}
    wanted = set(partitions)
    if None not in wanted:
        wanted &= instance.get_materialized_partitions(asset)
    cursor = None
    while not wanted <= found.keys():
        page = instance.fetch_materializations(asset, limit=min(len(wanted), 1000), cursor=cursor)
        for record in page.records:
            if made := record.asset_materialization:
                entry = made.metadata.get("lineage")
                found.setdefault(made.partition, entry and entry.value)
        if not page.has_more:
            break
        cursor = page.cursor
    return found
