"""What Dagster's history says of a build, and keeping that true to the folder.

`dagster asset materialize --select blocks512` runs one asset, which builds those before it. It logs
a materialization for each of them whose latest record is no longer true. Dagster reads provenance
from a materialization's tags, so these are the tags that it would write if it ran the step itself.
"""

import posixpath
import socket
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from topk_assets.assets.hub import HubRepo
from topk_assets.assets.models import Models
from topk_assets.assets.retellings import Retellings, replies_are_gone
from topk_assets.assets.run import Run
from topk_assets.engine.graph import (
    Check,
    CheckFailed,
    Delivery,
    Facts,
    Link,
    Markdown,
    Metadata,
    Step,
)
from topk_assets.engine.manifest import fingerprint
from topk_assets.engine.markdown import table
from topk_assets.engine.progress import track_each
from topk_assets.engine.store import Store
from topk_assets.recipe import Recipe
from topk_assets.recipe.shown import main_settings

_POINTER = "dagster/input_event_pointer/"
_GONE = {"dagster/partition_row_count": 0, "note": "The source no longer reaches this shard."}


def code_version(recipe: Recipe, step: Step) -> str:
    """Dagster shows an asset as unsynced once this differs from that of its materialization."""
    return fingerprint(recipe.name, str(recipe.folder), step.definition)[:12]


def signature(recipe: Recipe, step: Step) -> str:
    """Changes if the recipe or any file that it names may have. No data is read for it."""
    stamps = [each.stamp() for each in (*step.upstream, step)]
    return fingerprint(code_version(recipe, step), stamps)


def latest_figures(instance: dg.DagsterInstance, key: dg.AssetKey) -> dict[str, Any]:
    """The metadata of an asset's latest materialization, or nothing."""
    event = instance.get_latest_materialization_event(key)
    made = event and event.asset_materialization
    return {name: each.value for name, each in made.metadata.items()} if made else {}


def is_in_folder(recipe: Recipe, step: Step, recorded: Facts) -> bool:
    folder = recipe.arms[step.place].folder if step.place else recipe.folder
    return Store(folder).holds(step.name, recorded["fingerprint"])


class Records:
    """The records of one run's assets, under the keys that start with `prefix`."""

    def __init__(
        self,
        context: dg.AssetExecutionContext,
        run: Run,
        prefix: Sequence[str],
        compared_with: "Records | None" = None,
    ) -> None:
        self._context, self._instance, self._run = context, context.instance, run
        self._prefix, self._compared_with = prefix, compared_with

    def key(self, step: Step) -> dg.AssetKey:
        return dg.AssetKey([*self._prefix, *step.key.split("/")])

    def result(self, step: Step, keys: Sequence[str] | None) -> dg.MaterializeResult[None]:
        """For the asset that is running, or for those partitions of it."""
        for key, shown in self._describe_partitions(step, keys or ()).items():
            self._context.add_asset_metadata(shown, partition_key=key)
        verdicts = self._verdicts(step, keys)
        return dg.MaterializeResult(
            metadata={} if keys else self._describe(step),
            data_version=dg.DataVersion(self._data_version(step)),
            tags=self._provenance(step),
            check_results=[dg.AssetCheckResult(**verdict) for verdict in verdicts],
        )

    def log(self, step: Step, *, by_partition: bool = True) -> None:
        """Record a built asset, or each of its partitions, unless its latest record is true."""
        tags, key = self._provenance(step), self.key(step)
        described: Mapping[Any, Metadata]
        if by_partition and step.partition_keys is not None:
            keys = [*step.partitions(self._run.build)]
            recorded = self._latest(step, keys)
            outdated = [k for k in keys if not self._is_true(recorded.get(k), tags, step, k)]
            described = self._describe_partitions(step, outdated)
        elif self._is_true(self._latest(step, [None]).get(None), tags, step, None):
            return
        else:
            described = {None: self._describe(step)}
        for partition in track_each(described, f"recording {step.key}", "partitions"):
            self._context.log_event(
                dg.AssetMaterialization(
                    key, metadata=described[partition], partition=partition, tags=tags
                )
            )
        if described:
            for verdict in self._verdicts(step, None):
                self._context.log_event(dg.AssetCheckEvaluation(key, **verdict))

    def recorded_verdicts(self, step: Step) -> list[dict[str, Any]]:
        """On the latest materialization, from its own figures. With none, on the run's files."""
        recorded = latest_figures(self._instance, self.key(step))
        if all(recorded.keys() >= {*check.figures} for check in step.checks):
            return [_verdict(check, recorded) for check in step.checks]
        note = {"description": f"Of {self._run.recipe.folder}"}
        return [verdict | note for verdict in self._verdicts(step, None)]

    def log_failed_check(self, failed: CheckFailed) -> None:
        """Corrupt data is never committed, so its check has no materialization to go with."""
        build = self._run.build
        owner = next(step for step in build.steps if failed.step in (step, *build.parts(step)))
        if failed.check in owner.checks:
            verdict = _verdict(failed.check, failed.facts)
            self._context.log_event(dg.AssetCheckEvaluation(self.key(owner), **verdict))

    def log_removed(self) -> None:
        while self._run.removed:
            note = {"removed": "Its files described an earlier build. Materialize it again."}
            key = self.key(self._run.removed.pop())
            self._context.log_event(dg.AssetObservation(key, metadata=note))

    def find_lost(self, coming: Collection[Step]) -> list[Step]:
        """Assets that Dagster shows as in sync, though their files are gone. No button selects
        those, so any run makes them again, unless that means training. It makes `coming` anyway."""
        recipe, lost = self._run.recipe, []
        for step in self._run.steps.values():
            if step.partition_keys is not None or isinstance(step, Delivery):
                continue
            recorded = latest_figures(self._instance, self.key(step))
            if recorded.get("folder") != str(recipe.folder) or is_in_folder(recipe, step, recorded):
                continue
            if isinstance(step, Retellings) and not step.has_replies:
                raise replies_are_gone(step.recipe.folder)
            is_outdated = recorded.get("signature") != signature(recipe, step)
            if is_outdated or step in self._run.removed or step in coming:
                continue
            if any(isinstance(each, Models) for each in (*step.upstream, step)):
                self._run.warnings.append(f"The files of {step.key} are gone. Materialize it.")
            else:
                lost.append(step)
        return lost

    def _verdicts(self, step: Step, keys: Sequence[str] | None) -> Iterator[dict[str, Any]]:
        build = self._run.build
        for check in step.checks:
            if keys is None:
                yield _verdict(check, build.facts(step))
                continue
            partitions = step.partitions(build)
            each = [build.facts(partitions[key][0]) for key in keys if key in partitions]
            yield _verdict(check, {name: sum(f[name] for f in each) for name in check.figures})

    def _data_version(self, step: Step) -> str:
        """Partitions share that of the whole, since a run of a range can give only one."""
        if isinstance(step, Delivery):
            return self._run.deliver(step).version
        return self._run.build.fingerprint(step)

    def _provenance(self, step: Step) -> dict[str, str]:
        tags = {
            "dagster/code_version": code_version(self._run.recipe, step),
            "dagster/data_version": self._data_version(step),
            "dagster/data_version_is_user_provided": "true",
        }
        for each in (*step.sources, *step.inputs):
            name = self.key(each).to_user_string()
            [record] = self._instance.fetch_materializations(self.key(each), limit=1).records
            tags[f"dagster/input_data_version/{name}"] = self._data_version(each)
            tags[f"{_POINTER}{name}"] = str(record.storage_id)
        return tags

    def _latest(
        self, step: Step, partitions: Collection[str | None]
    ) -> dict[str | None, dg.AssetMaterialization]:
        """The latest materialization of each partition. None stands for the whole asset."""
        found: dict[str | None, dg.AssetMaterialization] = {}
        cursor, limit = None, min(len(partitions), 1000)
        while True:
            page = self._instance.fetch_materializations(self.key(step), limit, cursor)
            for record in page.records:
                if made := record.asset_materialization:
                    found.setdefault(made.partition, made)
            if found.keys() >= {*partitions} or not page.has_more:
                return found
            cursor, limit = page.cursor, 1000

    def _is_true(
        self,
        made: dg.AssetMaterialization | None,
        tags: Mapping[str, str],
        step: Step,
        key: str | None,
    ) -> bool:
        if made is None or "lineage" not in made.metadata:
            return False
        versions = {name: tag for name, tag in tags.items() if not name.startswith(_POINTER)}
        has_versions = versions.items() <= (made.tags or {}).items()
        return has_versions and made.metadata["lineage"].value == self._lineage(step, key)

    def _lineage(self, step: Step, key: str | None) -> str:
        """A digest of what a record says besides its versions: the files, and where they are."""
        build = self._run.build
        if isinstance(step, Delivery):
            return signature(self._run.recipe, step)
        parts = step.partitions(build)[key] if key else [step]
        files = [(str(build.path(part)), [*build.files([part]).values()]) for part in parts]
        has_totals = build.has_ensured(step)
        return fingerprint(files, has_totals if key else signature(self._run.recipe, step))

    def _describe(self, step: Step) -> Metadata:
        build = self._run.build
        if isinstance(step, Delivery):
            delivered = self._run.deliver(step)
            shown = delivered.metadata | step.metadata(build) | {"fingerprint": delivered.version}
        else:
            shown = self._of_artifact(step)
            if self._compared_with:
                shown = {"compared_with_recipe": self._compared_with._compare(step)} | shown
        shown["lineage"] = self._lineage(step, None)
        shown["signature"] = signature(self._run.recipe, step)
        to_read = {name: each for name, each in shown.items() if isinstance(each, Markdown | Link)}
        return _for_dagster(to_read | self._of_recipe(step) | shown)  # a verdict comes first

    def _describe_partitions(self, step: Step, keys: Sequence[str]) -> dict[str, Metadata]:
        """The asset's page shows its latest partition, so each starts with the whole's figures."""
        if not keys:
            return {}
        build, described = self._run.build, {}
        whole = (step.metadata(build) if build.has_ensured(step) else {}) | self._of_recipe(step)
        partitions = step.partitions(build)
        for key in track_each(keys, f"describing {step.key}", "partitions"):
            shown = _GONE
            if key in partitions:
                shown = self._of_artifact(partitions[key][0])
                rows = shown.pop("dagster/row_count", shown.get("kept"))
                shown |= {"dagster/partition_row_count": rows, "lineage": self._lineage(step, key)}
            described[key] = _for_dagster(whole | shown)
        return described

    def _of_recipe(self, step: Step) -> Metadata:
        recipe, build = self._run.recipe, self._run.build
        origin = next(each.all_sources for each in build.steps if isinstance(each, HubRepo))
        return {
            "recipe": recipe.name,
            **main_settings(recipe.arms[step.place] if step.place else recipe),
            "source_revision": origin.revision(build),
            "folder": str(recipe.folder),
            "host": socket.gethostname(),
        }

    def _of_artifact(self, step: Step) -> Metadata:
        build = self._run.build
        manifest, shown = build.manifest(step), step.metadata(build)
        about = {
            "path": build.path(step, posixpath.commonpath([*manifest.files] or [""])),
            "files": {name: record.size for name, record in manifest.files.items()},
            "size_bytes": manifest.size,
            "reused": step not in build.made,
            "fingerprint": manifest.fingerprint,
        }
        if "revision" in manifest.facts:
            about["source_revision"] = manifest.facts["revision"]
        return shown | manifest.facts | about | shown  # first in order, and last word

    def _compare(self, step: Step) -> Markdown | None:
        """A trial's figures beside those that these records have."""
        recorded, build = latest_figures(self._instance, self.key(step)), self._run.build
        # The other figures of a partitioned asset's record are of one partition only.
        figures = step.metadata(build) if step.partition_keys is not None else build.facts(step)
        rows = [
            [name, recorded[name], figure]
            for name, figure in figures.items()
            if isinstance(figure, int | float) and name in recorded
        ]
        return Markdown(table(["Figure", "Recipe", "Trial"], rows)) if rows else None


def _verdict(check: Check, facts: Facts) -> dict[str, Any]:
    return {
        "check_name": check.name,
        "passed": check.passes(facts),
        "severity": dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN,
        "metadata": {name: facts[name] for name in check.figures},
    }


def _for_dagster(metadata: Metadata) -> Metadata:
    def convert(value: Any) -> Any:
        if isinstance(value, Markdown):
            return dg.MetadataValue.md(str(value))
        if isinstance(value, Link):
            return dg.MetadataValue.url(str(value))
        return dg.MetadataValue.path(value) if isinstance(value, Path) else value

    return {name: convert(value) for name, value in metadata.items() if value is not None}
