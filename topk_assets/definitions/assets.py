"""Each step of a recipe as one plain Dagster asset.

An asset builds whatever it needs, logs the upstream assets that it built, and returns its own
result. The first asset of a run also builds the others that the run selected, and they move into
place together. So Dagster never holds a record of a file that a failed run left behind.
"""

import inspect
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, cast

import dagster as dg

from topk_assets.assets import steps
from topk_assets.assets.run import Run, deliveries, products
from topk_assets.definitions.records import Records, code_version
from topk_assets.definitions.session import RESOURCE, Session
from topk_assets.engine.errors import TopkError
from topk_assets.engine.graph import CheckFailed, Step, with_upstream
from topk_assets.engine.manifest import fingerprint
from topk_assets.recipe import Recipe

TRIALS, TRIAL_TAG = "trials", "topk/trial"

Context = dg.AssetExecutionContext


class RecipeAssets:
    """The names that a recipe has in Dagster. Unless `prefixed`, its keys are its steps' own."""

    def __init__(self, recipe: Recipe, *, prefixed: bool = False) -> None:
        self.recipe, self.steps = recipe, steps(recipe)
        self.identifier = re.sub(r"\W", "_", recipe.name)
        self.prefix = [recipe.name] if prefixed else []
        # Builds of one name into different folders may run at once, with different shards.
        is_usual = recipe.folder == recipe.model_copy(update={"out": None}).folder
        place = "" if is_usual else f"_{fingerprint(str(recipe.folder))[:8]}"
        self.shards = f"{self.identifier}_shards{place}"
        self.build_job, self.publish_job = f"{self.identifier}_build", f"{self.identifier}_publish"

    def key(self, step: Step) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, *step.key.split("/")])

    def of_job(self, job: str) -> list[Step]:
        return {
            self.build_job: products(self.steps),
            self.publish_job: [*products(self.steps), *deliveries(self.steps)],
        }.get(job, [])


def declare_all(assets: RecipeAssets) -> list[dg.AssetsDefinition | dg.AssetSpec]:
    # Backfill policies and links to code are in beta, which every command would say.
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return [_declare(assets, step) for step in assets.steps]


def _declare(assets: RecipeAssets, step: Step) -> dg.AssetsDefinition | dg.AssetSpec:
    key, before = assets.key(step), (*step.sources, *step.inputs)
    if step.missing_key:
        # It is shown, and no selection can launch it. With an edge from an asset that can be
        # launched, Dagster would refuse a selection such as `tokenizer*`.
        before = tuple(each for each in before if each.missing_key)
    mapping = dg.AllPartitionMapping() if step.partition_keys else None
    shown: dict[str, Any] = {
        "key": key,
        "deps": [dg.AssetDep(assets.key(each), partition_mapping=mapping) for each in before],
        "group_name": (f"{assets.identifier}__" if assets.prefix else "")
        + (step.place or step.group),
        "kinds": set(step.kinds),
    }
    if step.missing_key:
        advice = f"Add `{step.missing_key}: {{}}` to the recipe to materialize this."
        return dg.AssetSpec(**shown, description=f"{advice} {step.description}")

    @dg.asset(
        **shown,
        description=step.description,
        metadata=_definition_metadata(step),
        code_version=code_version(assets.recipe, step),
        check_specs=[
            dg.AssetCheckSpec(c.name, asset=key, description=c.description, blocking=c.blocking)
            for c in step.checks
        ],
        partitions_def=_partitions_def(assets, step),
        backfill_policy=None if step.partition_keys is None else dg.BackfillPolicy.single_run(),
        required_resource_keys={RESOURCE},
        dagster_type=dg.Nothing,
        output_required=False,  # a trial materializes nothing of the recipe's
    )
    def materialize(context: Context) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        session: Session = getattr(context.resources, RESOURCE)
        with session.working(context, assets.recipe) as run:
            own = run.steps[step.key]
            selected = [*_selected(context, assets, run), own]
            is_trial = run.recipe.folder != assets.recipe.folder
            results = (_try_out if is_trial else _materialize)(context, assets, run, selected, own)
        yield from results
        # A report's record points to that of its scores, so it comes after the result.
        renewed = [] if any(own in each.upstream for each in selected) else run.renewed_with([own])
        if renewed and not is_trial:
            with session.working(context, assets.recipe):
                for each in with_upstream(renewed):
                    Records(context, run, assets.prefix).log(each)

    return cast(dg.AssetsDefinition, materialize)


def _materialize(
    context: Context, assets: RecipeAssets, run: Run, selected: Sequence[Step], own: Step
) -> list[Any]:
    records = Records(context, run, assets.prefix)
    partitions = {
        step: _chosen_partitions(context, assets, step)
        for step in selected
        if step.partition_keys is not None
    }
    needed = with_upstream(selected)
    lost = records.find_lost([*needed, *run.renewed_with(needed)])
    try:
        run.make([*selected, *lost], partitions)
    except CheckFailed as failed:
        records.log_failed_check(failed)
        raise
    # A backfill fails if a partition that it targets is deleted, and so does a run.
    may_delete = not (partitions or "dagster/backfill" in context.run.tags)
    for step in run.steps.values():
        if step.partition_keys == ():
            _update_shards(context, assets.shards, [*step.partitions(run.build)], may_delete)
    records.log_removed()
    for step in with_upstream([*own.upstream, *lost]):
        if step is not own:
            records.log(step)
    return [records.result(own, partitions.get(own))]


def _try_out(
    context: Context, assets: RecipeAssets, run: Run, selected: Sequence[Step], own: Step
) -> list[Any]:
    """The Launchpad's settings lead to another folder. Its assets get keys of their own."""
    name = run.recipe.folder.name
    context.instance.add_run_tags(context.run.run_id, {TRIAL_TAG: name})
    run.make(selected)
    of_recipe = Records(context, run, assets.prefix)
    of_trial = Records(context, run, [TRIALS, name], compared_with=of_recipe)
    for step in with_upstream(selected):
        of_trial.log(step, by_partition=False)
    # Dagster has planned the recipe's checks, and would show them as skipped.
    for step in selected:
        for verdict in of_recipe.recorded_verdicts(step) if step is not own else ():
            context.log_event(dg.AssetCheckEvaluation(assets.key(step), **verdict))
    return [dg.AssetCheckResult(**verdict) for verdict in of_recipe.recorded_verdicts(own)]


def _selected(context: Context, assets: RecipeAssets, run: Run) -> list[Step]:
    """The run's steps of this recipe, in the order of the graph."""
    if context.job_name == assets.publish_job and not deliveries(assets.steps):
        raise TopkError(
            f"The recipe {assets.recipe.name} has no `hub` or `mirror`, so no job uploads.\n"
            "Add `hub: {user: <your user>}` to it, or launch the build job."
        )
    keys = context.run.asset_selection or {*map(assets.key, assets.of_job(context.job_name))}
    return [step for step in run.steps.values() if assets.key(step) in keys]


def _chosen_partitions(context: Context, assets: RecipeAssets, step: Step) -> list[str]:
    """Also for an asset other than the one that is running."""
    keys = [*(step.partition_keys or context.instance.get_dynamic_partitions(assets.shards))]
    first, last = context.partition_key_range
    return keys[keys.index(first) : keys.index(last) + 1]


def _update_shards(context: Context, name: str, shards: Sequence[str], may_delete: bool) -> None:
    """Make Dagster's partitions the source's shards. Both are 00000, 00001 and so on."""
    known = set(context.instance.get_dynamic_partitions(name))
    context.instance.add_dynamic_partitions(name, [key for key in shards if key not in known])
    if may_delete:
        for key in known.difference(shards):
            context.instance.delete_dynamic_partition(name, key)


def _partitions_def(assets: RecipeAssets, step: Step) -> "dg.PartitionsDefinition[str] | None":
    if step.partition_keys:
        return dg.StaticPartitionsDefinition(step.partition_keys)
    if step.partition_keys is not None:
        return dg.DynamicPartitionsDefinition(name=assets.shards)
    return None


def _definition_metadata(step: Step) -> dict[str, Any]:
    code = dg.LocalFileCodeReference(
        file_path=inspect.getfile(type(step)), line_number=1, label="step"
    )
    shown: dict[str, Any] = {
        "dagster/code_references": dg.CodeReferencesMetadataValue(code_references=[code])
    }
    if step.columns:
        shown["dagster/column_schema"] = dg.TableSchema([dg.TableColumn(*c) for c in step.columns])
    return shown
