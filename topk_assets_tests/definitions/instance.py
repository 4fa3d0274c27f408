"""What Dagster itself makes of an instance's records."""

import dagster as dg
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from topk_assets.definitions.assets import RecipeAssets
from topk_assets.definitions.project import definitions_for


def materialize(recipe, *keys, instance, settings=None, tags=None):
    """A run in this process: of these assets, or else of the build job."""
    definitions = definitions_for(lambda: [recipe])
    if keys:
        job = definitions.resolve_implicit_global_asset_job_def()
    else:
        job = definitions.resolve_job_def(RecipeAssets(recipe).build_job)
    return job.execute_in_process(
        {"resources": {"build": {"config": settings or {}}}},
        instance,
        asset_selection=[*map(dg.AssetKey.from_user_string, keys)] or None,
        tags=tags,
    )


def not_fresh(recipes, ignoring=("hub_", "report", "sweep", "model", "scores")):
    """The assets and partitions that the UI would show as missing or unsynced."""
    graph = definitions_for(lambda: recipes).resolve_asset_graph()
    with dg.DagsterInstance.get() as instance:
        resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
        return {
            (key.to_user_string(), partition)
            for key in graph.get_all_asset_keys()
            for partition in _partitions(instance, graph.get(key).partitions_def)
            if resolver.get_status(key, partition).value != "FRESH"
            and not key.path[-1].startswith(ignoring)
        }


def _partitions(instance, definition):
    return (
        definition.get_partition_keys(dynamic_partitions_store=instance) if definition else [None]
    )


def recorded(asset):
    """The metadata of every materialization, oldest first."""
    with dg.DagsterInstance.get() as instance:
        records = instance.fetch_materializations(dg.AssetKey.from_user_string(asset), 1000).records
    made = [record.asset_materialization for record in reversed(records)]
    return [{"partition": m.partition} | {k: v.value for k, v in m.metadata.items()} for m in made]


def check_results():
    with dg.DagsterInstance.get() as instance:
        kind = dg.DagsterEventType.ASSET_CHECK_EVALUATION
        runs = reversed(instance.get_runs())
        events = [e for run in runs for e in instance.all_logs(run.run_id, of_type=kind)]
    results = [event.dagster_event.event_specific_data for event in events]
    return {result.check_name: result for result in results}
