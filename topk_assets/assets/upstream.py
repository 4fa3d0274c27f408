"""Bring an asset's upstream up to date from inside its own run.

`dagster asset materialize --select blocks512` runs that one asset, and no selection can name
partitions that do not exist yet. So each asset's first step launches a nested run of whatever
before it is outdated, on disk or in Dagster's records. Nested runs are not a documented feature
of Dagster, and this is the only module that uses them.
"""

from collections.abc import Collection, Mapping, Sequence

import dagster as dg

from topk_assets.assets.metadata import lineage
from topk_assets.assets.session import NESTED_TAG, RESOURCE, session_of
from topk_assets.stages.build import Build
from topk_assets.stages.plan import shard_artifact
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
    def is_outdated(asset: str, artifact: str, recorded: object) -> bool:
        return not build.current(artifact) or recorded != lineages[asset]

    lineages = {name: lineage(build.plan, name) for name in upstream}
    outdated, tags = [], {}
    for name in upstream:
        if assets[name].partitions_def is None:
            if is_outdated(
                name, name, recorded_lineage(context.instance, assets[name].key).get(None)
            ):
                outdated.append(name)
            continue
        shards = list(build.plan.shards)
        recorded = recorded_lineage(context.instance, assets[name].key, shards)
        keys = [key for key in shards if is_outdated(name, shard_artifact(key), recorded.get(key))]
        if keys := keys or ([] if build.current("stories") else shards[-1:]):
            outdated.append(name)
            tags["dagster/asset_partition_range_start"] = keys[0]
            tags["dagster/asset_partition_range_end"] = keys[-1]
    if (
        not all(build.current(shard_artifact(key)) for key in build.plan.shards)
        and "stories" in outdated
    ):
        warm_up(build.workers, build.recipe, len(build.plan.shards))
    run_nested(context, assets, outdated, tags)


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
