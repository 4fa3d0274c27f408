"""One recipe's catalog as Dagster assets, each of which builds what it needs first."""

import logging
import re
from collections.abc import Iterator
from typing import Any

import dagster as dg

from topk_assets.assets import upstream
from topk_assets.assets.bodies import Outcome
from topk_assets.assets.catalog import HUB_ASSETS, Node, nodes_for
from topk_assets.assets.session import RESOURCE, session_of
from topk_assets.errors import TopkError
from topk_assets.recipe import Recipe
from topk_assets.stages.build import Build
from topk_assets.stages.finish import finish
from topk_assets.store import fingerprint

log = logging.getLogger(__name__)

_PRODUCTS = ("blocks", "export_", "perturbations")  # what a whole build is asked for


class Pipeline:
    def __init__(self, recipe: Recipe, *, prefixed: bool = False) -> None:
        self.recipe = recipe
        self.identifier = re.sub(r"\W", "_", recipe.name)
        nodes = nodes_for(recipe)
        self.products = [node.name for node in nodes if node.name.startswith(_PRODUCTS)]
        # Builds of one name into different folders may run at once, with different shards.
        is_usual = recipe.folder == recipe.model_copy(update={"out": None}).folder
        place = "" if is_usual else f"_{fingerprint(str(recipe.folder))[:8]}"
        self.partitions_name = f"{self.identifier}_shards{place}"
        self.build_job, self.publish_job = f"{self.identifier}_build", f"{self.identifier}_publish"
        self._prefixed = prefixed
        self._ancestors: dict[str, set[str]] = {}
        self.assets = {node.name: self._declare(node) for node in nodes}

    def key(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([self.recipe.name, name] if self._prefixed else name)

    def _declare(self, node: Node) -> dg.AssetsDefinition:
        """An asset of two steps: Dagster notes its inputs' versions before a step starts, so
        the step that rebuilds them cannot be the one that reads them."""
        key, prefix = self.key(node.name), f"{self.identifier}__" * self._prefixed
        self._ancestors[node.name] = set(node.deps).union(*(self._ancestors[d] for d in node.deps))
        specs = [
            dg.AssetCheckSpec(c.name, asset=key, description=c.description) for c in node.checked
        ]
        outputs = ["result", *(spec.get_python_identifier() for spec in specs)]

        @dg.op(
            name=f"{prefix}{node.name}_upstream",
            ins={dep: dg.In(dg.Nothing) for dep in node.deps},
            out=dg.Out(dg.Nothing, is_required=False),
            required_resource_keys={RESOURCE},
        )
        def refresh_upstream(context: dg.AssetExecutionContext) -> Iterator[dg.Output[None]]:
            if session_of(context).is_nested(context) or self._prepare(context, node.name):
                yield dg.Output(None)

        @dg.op(
            name=f"{prefix}{node.name}_build",
            ins={"refreshed": dg.In(dg.Nothing)},
            out={output: dg.Out(dg.Nothing) for output in outputs},
            required_resource_keys={RESOURCE},
        )
        def run_stage(context: dg.AssetExecutionContext) -> Iterator[Any]:
            outcome = self._run(context, node)
            for check in node.checked:
                yield check.result(key, outcome.facts)
            # No materialization is recorded, so every later run meets the same failure.
            with session_of(context).explaining(context, self.recipe):
                for check in node.checked:
                    if check.blocks and not check.passes(outcome.facts):
                        raise TopkError(f"{check.complaint(outcome.facts)} Please report this.")
            context.set_data_version(key, dg.DataVersion(outcome.version))
            yield dg.Output(None, metadata=outcome.metadata)

        def compose(**upstream_assets: Any) -> Any:
            results = run_stage(refreshed=refresh_upstream(**upstream_assets))
            return dict(zip(outputs, results, strict=True)) if specs else results

        options, mapping = node.options(), dg.AllPartitionMapping() if node.partitions else None
        if node.partitions is not None:
            options["partitions_def"] = (
                dg.StaticPartitionsDefinition(node.partitions)
                if node.partitions
                else dg.DynamicPartitionsDefinition(name=self.partitions_name)
            )
            options["backfill_policy"] = dg.BackfillPolicy.single_run()
        return dg.graph_asset(
            key=key,
            ins={
                dep: dg.AssetIn(self.key(dep), dagster_type=dg.Nothing, partition_mapping=mapping)
                for dep in node.deps
            },
            check_specs=specs,
            group_name=prefix + node.group,
            **options,
        )(compose)

    def _selected(self, context: dg.AssetExecutionContext) -> set[str]:
        keys = context.job_def.asset_layer.selected_asset_keys
        return {name for name in self.assets if self.key(name) in keys}

    def _repos_wanted(self, context: dg.AssetExecutionContext) -> set[str]:
        """The Hub assets that this run publishes. Without `hub`, only a deliberate choice does."""
        selected = self._selected(context)
        if self.recipe.hub is None:
            if context.job_name == self.publish_job:
                raise TopkError(
                    f"The recipe {self.recipe.name} has no `hub`, so its jobs do not upload.\n"
                    "Add `hub: {user: <your user>}` to it, or launch the build job."
                )
            # A run from the UI or the daemon has an origin. One from a terminal has none.
            is_launched_by_dagster = context.run.remote_job_origin or context.run.parent_run_id
            if is_launched_by_dagster or not selected <= set(HUB_ASSETS):
                return set()
        return selected.union(*(self._ancestors[name] for name in selected)) & set(HUB_ASSETS)

    def _prepare(self, context: dg.AssetExecutionContext, name: str) -> bool:
        """Bring everything before this asset up to date. False skips the asset."""
        session = session_of(context)
        with session.explaining(context, self.recipe):
            if repos := self._repos_wanted(context):
                session.prepare_publishing(self.recipe, repos)
        if name in HUB_ASSETS and not repos:
            context.log.warning(
                "Nothing is uploaded: add `hub` to the recipe, or run "
                f"`dagster asset materialize --select {name}`."
            )
            return False
        with session.step(context, self.recipe) as build:
            upstream.register_partitions(
                context.instance, self.partitions_name, [*build.plan.shards]
            )
            earlier = [each for each in self.assets if each in self._ancestors[name]]
            local = [each for each in earlier if each not in HUB_ASSETS]
            upstream.refresh(context, build, self.assets, local)
            if name in HUB_ASSETS:
                # The local build is whole whatever becomes of the upload.
                self._finish_if_all_built(context, build)
                unpublished = set(earlier) - set(local) - session.done[self.recipe.name]
                upstream.run_nested(context, self.assets, unpublished)
        return True

    def _run(self, context: dg.AssetExecutionContext, node: Node) -> Outcome:
        session = session_of(context)
        with session.step(context, self.recipe) as build:
            if node.name in HUB_ASSETS:  # a re-execution may run this step alone
                session.prepare_publishing(self.recipe, {node.name, *self._ancestors[node.name]})
            outcome = node.body(context, build)
            failed = [check for check in node.checked if not check.passes(outcome.facts)]
            for check in failed:
                log.warning(check.complaint(outcome.facts))
            if any(check.blocks for check in failed):
                return outcome
            session.done[self.recipe.name].add(node.name)
            if not session.is_nested(context) and node.name not in HUB_ASSETS:
                self._finish_if_all_built(context, build)
            session.closing_lines += outcome.closing_lines
            return outcome

    def _finish_if_all_built(self, context: dg.AssetExecutionContext, build: Build) -> None:
        done = session_of(context).done[self.recipe.name]
        lacking = self._selected(context) - set(HUB_ASSETS) - done
        if all(name in build.plan.artifacts and build.is_built(name) for name in lacking):
            finish(build)
