"""Bring an asset's upstream up to date from inside its own run.

`dagster asset materialize --select blocks512` runs that one asset, and no selection can name
partitions that do not exist yet. So each asset's first step launches a nested run of whatever
before it is outdated, on disk or in Dagster's records. Nested runs are not a documented feature
of Dagster, and this is the only module that uses them.
"""

from collections.abc import Mapping, Sequence

import dagster as dg

from topk_assets.assets.metadata import lineage
from topk_assets.assets.session import RESOURCE, Session
from topk_assets.stages.build import Build
from topk_assets.stages.plan import shard_artifact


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
    context: dg.AssetExecutionContext,
    session: Session,
    build: Build,
    assets: Mapping[str, dg.AssetsDefinition],
    upstream: Sequence[str],
) -> None:
    outdated, tags = [], {"topk/for_run": context.run.run_id}
    for name in upstream:
        if name != "stories":
            if _is_outdated(
                build, name, name, _recorded(context.instance, assets[name].key, [None])
            ):
                outdated.append(name)
        elif keys := _outdated_shards(context.instance, build, assets[name].key):
            outdated.append(name)
            tags["dagster/asset_partition_range_start"] = keys[0]
            tags["dagster/asset_partition_range_end"] = keys[-1]
    if outdated:
        context.log.info(f"First building what is missing or outdated: {', '.join(outdated)}")
        dg.materialize(
            [assets[name] for name in upstream],
            selection=[assets[name] for name in outdated],
            instance=context.instance,
            resources={RESOURCE: dg.ResourceDefinition.hardcoded_resource(session)},
            run_config={"loggers": context.run.run_config.get("loggers", {})},
            tags=tags,
        )


Recorded = dict[str | None, object]


def _is_outdated(
    build: Build, asset: str, artifact: str, recorded: Recorded, partition: str | None = None
) -> bool:
    return not build.current(artifact) or recorded.get(partition) != lineage(build, asset)


def _outdated_shards(instance: dg.DagsterInstance, build: Build, asset: dg.AssetKey) -> list[str]:
    keys = list(build.plan.shards)
    recorded = _recorded(instance, asset, keys)
    outdated = [k for k in keys if _is_outdated(build, "stories", shard_artifact(k), recorded, k)]
    return outdated or ([] if build.current("stories") else keys[-1:])


def _recorded(
    instance: dg.DagsterInstance, asset: dg.AssetKey, partitions: Sequence[str | None]
) -> Recorded:
    """The lineage in the latest materialization of each partition."""
    found: Recorded = {}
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
