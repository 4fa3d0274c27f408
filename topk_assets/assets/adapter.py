"""The one adapter from steps to Dagster assets.

Whichever assets a run selects, its first op builds all of them, with all that they need, and moves
the result into place. After that, every op only records. So Dagster never holds a record of a file
that a failed run left behind, and all progress is in the log of the user's own run.
"""

import inspect
import re
import warnings
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import dagster as dg

from topk_assets.assets import claims, history, records
from topk_assets.assets.metadata import code_version
from topk_assets.assets.session import RESOURCE, Work, session_of
from topk_assets.errors import TopkError
from topk_assets.graph import Build, CheckFailed, Delivery, Step, with_upstream
from topk_assets.recipe import Recipe
from topk_assets.steps import steps
from topk_assets.steps.finish import finish
from topk_assets.store import fingerprint


class Pipeline:
    """One recipe's assets. Unless `prefixed`, their keys are the bare names of the steps."""

    def __init__(self, recipe: Recipe, *, prefixed: bool = False) -> None:
        self.recipe, self.steps = recipe, {step.key: step for step in steps(recipe)}
        self.identifier = re.sub(r"\W", "_", recipe.name)
        # Builds of one name into different folders may run at once, with different shards.
        is_usual = recipe.folder == recipe.model_copy(update={"out": None}).folder
        place = "" if is_usual else f"_{fingerprint(str(recipe.folder))[:8]}"
        self.partitions_name = f"{self.identifier}_shards{place}"
        self.build_job, self.publish_job = f"{self.identifier}_build", f"{self.identifier}_publish"
        self._key_prefix = [recipe.name] if prefixed else []
        self._op_prefix = f"{self.identifier}__" if prefixed else ""

    def key(self, step: Step) -> dg.AssetKey:
        return dg.AssetKey([*self._key_prefix, *step.key.split("/")])

    def asset(self, step: Step) -> dg.AssetsDefinition:
        """An asset of two ops: Dagster notes its inputs' versions before an op starts, so the op
        that records those inputs cannot be the one that reads them."""
        options = self.options(self.recipe, step)
        outputs = ["result", *(spec.get_python_identifier() for spec in options["check_specs"])]

        @dg.op(
            name=f"{self._op_prefix}{_identifier(step)}_upstream",
            ins={dep: dg.In(dg.Nothing) for dep in options["ins"]},
            out=dg.Out(dg.Nothing, is_required=False),
            required_resource_keys={RESOURCE},
        )
        def build_all(context: dg.AssetExecutionContext) -> Iterator[dg.Output[None]]:
            if self._prepare(context, step.key):
                yield dg.Output(None)

        @dg.op(
            name=f"{self._op_prefix}{_identifier(step)}_build",
            ins={"refreshed": dg.In(dg.Nothing)},
            out={output: dg.Out(dg.Nothing) for output in outputs},
            required_resource_keys={RESOURCE},
        )
        def record(context: dg.AssetExecutionContext) -> Iterator[Any]:
            yield from records.with_progress(context, step, self._record(context, step.key))
            self._end_backfill(context, step.key)

        def compose(**upstream_assets: Any) -> Any:
            results = record(refreshed=build_all(**upstream_assets))
            return dict(zip(outputs, results, strict=True)) if step.checks else results

        asset: dg.AssetsDefinition = dg.graph_asset(**options)(compose)
        return asset

    def unavailable(self, step: Step) -> dg.AssetSpec:
        """The asset as one that is shown, and that no button can launch."""
        return dg.AssetSpec(
            self.key(step),
            deps=[*map(self.key, step.inputs)],
            group_name=self._group(step),
            kinds=set(step.kinds),
            description=f"{step.how_to_ask} {step.description}",
        )

    def options(self, recipe: Recipe, step: Step) -> dict[str, Any]:
        """Arguments for Dagster's asset decorators."""
        mapping = dg.AllPartitionMapping() if step.partition_keys else None
        options: dict[str, Any] = {
            "key": self.key(step),
            "ins": {
                _identifier(each): dg.AssetIn(
                    self.key(each), dagster_type=dg.Nothing, partition_mapping=mapping
                )
                for each in (*step.sources, *step.inputs)
            },
            "check_specs": [
                dg.AssetCheckSpec(
                    c.name, asset=self.key(step), description=c.description, blocking=c.blocking
                )
                for c in step.checks
            ],
            "group_name": self._group(step),
            "description": step.description,
            "kinds": set(step.kinds),
            "metadata": _definition_metadata(step),
            "code_version": code_version(recipe, step),
        }
        if step.partition_keys is not None:
            options["partitions_def"] = (
                dg.StaticPartitionsDefinition(step.partition_keys)
                if step.partition_keys
                else dg.DynamicPartitionsDefinition(name=self.partitions_name)
            )
            options["backfill_policy"] = dg.BackfillPolicy.single_run()
        return options

    def _group(self, step: Step) -> str:
        return self._op_prefix + (step.place or step.group)

    def _prepare(self, context: dg.AssetExecutionContext, name: str) -> bool:
        """Build, and bring the records of all before this asset up to date. False skips it."""
        with session_of(context).working(context, self.recipe) as work:
            step = work.steps[name]
            if step not in self._wanted(context, work):
                is_upload = isinstance(step, Delivery)
                undone, key = ("uploaded", "hub") if is_upload else ("trained", "model")
                context.log.warning(
                    f"Nothing is {undone}: add `{key}` to the recipe, or run "
                    f"`dagster asset materialize --select {name}`."
                )
                return False
            build = self._build(context, work)
            # A delivery that the run selected has been made and recorded by its own op.
            made = [each for each in self._selected(context, work) if isinstance(each, Delivery)]
            records.refresh(
                context, self, work.recipe, build, [s for s in step.upstream if s not in made]
            )
            return True

    def _record(self, context: dg.AssetExecutionContext, name: str) -> list[Any]:
        session = session_of(context)
        with session.working(context, self.recipe) as work:
            build, step = self._build(context, work), work.steps[name]  # a re-execution starts here
            events = [*records.events(context, self, work.recipe, build, step)]
            if isinstance(step, Delivery):
                unselected = [s for s in step.upstream if s not in self._selected(context, work)]
                for each in (*unselected, step):
                    if isinstance(each, Delivery):
                        session.closing_lines += build.deliver(each).summary
            elif step.is_product or step.on_request:
                lines = [*step.summary(build)]
                if lines and lines[0] not in session.closing_lines:  # as in a study's lengths
                    session.closing_lines += lines
            return events

    def _end_backfill(self, context: dg.AssetExecutionContext, name: str) -> None:
        """Left to itself, a backfill waits half a minute before each layer of the graph."""
        with session_of(context).working(context, self.recipe) as work:
            work.recorded.add(name)
            rest = self._rest_of_backfill(context, work)
            if rest and work.recorded >= {step.key for step in self._selected(context, work)}:
                build, done = self._build(context, work), {*rest, *self._selected(context, work)}
                between = [step for step in with_upstream(rest) if step not in done]
                records.refresh(context, self, work.recipe, build, between)
                records.refresh(context, self, work.recipe, build, rest, for_backfill=True)

    def _rest_of_backfill(self, context: dg.AssetExecutionContext, work: Work) -> list[Step]:
        """What the run's backfill would launch later, unless that is only some partitions."""
        backfill_id = context.run.tags.get(records.BACKFILL_TAG)
        backfill = context.instance.get_backfill(backfill_id) if backfill_id else None
        keys = backfill.asset_selection or () if backfill else ()
        so_far = with_upstream(self._selected(context, work))
        rest = [s for s in work.steps.values() if self.key(s) in keys and s not in so_far]
        return [s for s in with_upstream(s for s in rest if s.partition_keys is None) if s in rest]

    def _build(self, context: dg.AssetExecutionContext, work: Work) -> Build:
        """All that the run selected, once."""
        if work.build:
            return work.build
        wanted = self._wanted(context, work)
        deliveries = [step for step in wanted if isinstance(step, Delivery)]
        for _, alike in groupby(deliveries, lambda step: (step.place, step.group)):
            (group := list(alike))[0].prepare_all(group)
        for step in (needed := with_upstream(wanted)):
            step.prepare()
        build = session_of(context).open(work)
        claims.claim_folder(context, work.recipe)
        for step in work.steps.values():
            if step.partition_keys == ():
                records.register_partitions(
                    context.instance, self.partitions_name, [*step.partitions(build)]
                )
        unlocked = [step for step in needed if step.works_unlocked]
        later = [
            step
            for step in needed
            if any(each in unlocked for each in with_upstream([step, *step.shows]))
        ]
        before = [step for each in (*deliveries, *later) for step in each.upstream]
        self._make(context, work, build, [s for s in (*wanted, *before) if s not in later], later)
        if later:
            jobs = [step.unlocked_work(build) for step in unlocked]
            with claims.without_claim(context, work.recipe), build.unlocked():
                for job in jobs:
                    job()
            self._make(context, work, build, later, [])
        work.build = build
        return build

    def _make(
        self,
        context: dg.AssetExecutionContext,
        work: Work,
        build: Build,
        steps: list[Step],
        later: list[Step],
    ) -> None:
        try:
            for step in (step for step in steps if not isinstance(step, Delivery)):
                if step in self._selected(context, work) and step.partition_keys is not None:
                    _ensure_partitions(context, build, step)
                else:
                    build.ensure(step)
        except CheckFailed as failed:
            records.report_failure(context, self, build, failed)
            raise
        removed = [work.steps[n] for n in finish(build, later) if n in work.steps]
        records.forget(context.instance, self, work.recipe, removed)

    def _selected(self, context: dg.AssetExecutionContext, work: Work) -> list[Step]:
        keys = context.job_def.asset_layer.selected_asset_keys
        return [step for step in work.steps.values() if self.key(step) in keys]

    def _wanted(self, context: dg.AssetExecutionContext, work: Work) -> list[Step]:
        """What the run makes. To upload or train without the recipe's wish takes a clear choice."""
        selected = self._selected(context, work)
        offered = [step for step in work.steps.values() if isinstance(step, Delivery)]
        if context.job_name == self.publish_job and not any(step.is_asked_for for step in offered):
            raise TopkError(
                f"The recipe {self.recipe.name} has no `hub` or `mirror`, so no job uploads.\n"
                "Add `hub: {user: <your user>}` to it, or launch the build job."
            )
        # A run from the UI or the daemon has an origin. One from a terminal has none.
        is_from_terminal = not (context.run.remote_job_origin or context.run.parent_run_id)
        uploads = [isinstance(step, Delivery) for step in selected]

        def is_wanted(step: Step) -> bool:
            # A selection such as `*` or `blocks512+` takes in both the Hub and the models.
            is_chosen = all(uploads) if isinstance(step, Delivery) else not any(uploads)
            return step.is_asked_for or (is_from_terminal and is_chosen)

        named = [*selected, *self._rest_of_backfill(context, work)]
        needed = [step for step in with_upstream(named) if step in named or step in offered]
        return [*filter(is_wanted, needed)]


def _identifier(step: Step) -> str:
    return step.key.replace("/", "__")


def _ensure_partitions(context: dg.AssetExecutionContext, build: Build, step: Step) -> None:
    tags, partitions = context.run.tags, step.partitions(build)
    ends = [tags.get(tag) or tags["dagster/partition"] for tag in records.RANGE_TAGS]
    if gone := [key for key in ends if key not in partitions]:
        raise TopkError(
            f"Partition {gone[0]} is not in the source, which has {len(partitions)} shards now. "
            "Materialize the blocks, or choose the partitions again."
        )
    first, last = map([*partitions].index, ends)
    advice = context.run.remote_job_origin and history.advice(context.instance, last - first + 1)
    if advice:
        context.log.info(advice)
    build.ensure(*step.sources, *step.inputs)
    build.ensure(*(part for parts in [*partitions.values()][first : last + 1] for part in parts))
    if all(build.is_current(part) for each in step.partitions(build).values() for part in each):
        build.ensure(step)


def _definition_metadata(step: Step) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        code = dg.LocalFileCodeReference(
            file_path=inspect.getfile(type(step)), line_number=1, label="step"
        )
        shown: dict[str, Any] = {
            "dagster/code_references": dg.CodeReferencesMetadataValue(code_references=[code])
        }
    if step.columns:
        shown["dagster/column_schema"] = dg.TableSchema([dg.TableColumn(*c) for c in step.columns])
    return shown
