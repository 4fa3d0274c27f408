"""What a materialization carries, and how to tell whether a recorded one is still true."""

import posixpath
import socket
from pathlib import Path
from typing import Any

import dagster as dg

from topk_assets.graph import Build, Delivery, Link, Markdown, Metadata, Step
from topk_assets.progress import track_each
from topk_assets.recipe import Recipe
from topk_assets.recipe.shown import main_settings
from topk_assets.steps.hub import HubRepo
from topk_assets.store import fingerprint


def code_version(recipe: Recipe, step: Step) -> str:
    """Dagster shows an asset as unsynced once this differs from that of its materialization."""
    return fingerprint(recipe.name, str(recipe.folder), step.definition)[:12]


def signature(recipe: Recipe, step: Step) -> str:
    """Changes if the recipe or any file that it names may have. No data is read for it."""
    return fingerprint(
        code_version(recipe, step), [each.stamp() for each in (*step.upstream, step)]
    )


def lineage(recipe: Recipe, build: Build, step: Step, key: str | None = None) -> str:
    """A digest of all that a materialization of the step, or of one partition, would say."""
    parts = step.partitions(build)[key] if key else [step]
    places = [
        (build.fingerprint(part), str(build.path(part)), [*build.files([part]).values()])
        for part in parts
    ]
    if key:
        return fingerprint(code_version(recipe, step), places)
    return fingerprint(signature(recipe, step), places, [*map(build.fingerprint, step.sources)])


def describe(recipe: Recipe, build: Build, step: Step) -> Metadata:
    if isinstance(step, Delivery):
        delivered = build.deliver(step)
        shown = delivered.metadata | step.metadata(build) | {"fingerprint": delivered.version}
    else:
        shown = _of_artifact(build, step) | {"lineage": lineage(recipe, build, step)}
    return _for_dagster(
        _of_recipe(recipe, build, step) | shown | {"signature": signature(recipe, step)}
    )


def describe_partitions(
    recipe: Recipe, build: Build, step: Step, keys: list[str]
) -> dict[str, Metadata]:
    """The asset's page shows its latest partition, so each starts with the figures of the whole."""
    whole = step.metadata(build) if build.has_ensured(step) else {}
    whole |= _of_recipe(recipe, build, step) | {"whole": whole_of(build, step)}
    described, partitions = {}, step.partitions(build)
    for key in track_each(keys, f"describing {step.key}", "partitions"):
        shown = _of_artifact(build, partitions[key][0])
        rows = shown.pop("dagster/row_count", shown.get("kept"))
        shown |= {"dagster/partition_row_count": rows, "lineage": lineage(recipe, build, step, key)}
        described[key] = _for_dagster(whole | shown)
    return described


def whole_of(build: Build, step: Step) -> str:
    return build.fingerprint(step) if build.has_ensured(step) else "incomplete"


def _of_recipe(recipe: Recipe, build: Build, step: Step) -> Metadata:
    origin = next(each.origin for each in build.steps if isinstance(each, HubRepo))
    return {
        "recipe": recipe.name,
        **main_settings(recipe.arms[step.place] if step.place else recipe),
        "source_revision": origin.revision(build),
        "folder": str(recipe.folder),
        "host": socket.gethostname(),
    }


def _of_artifact(build: Build, step: Step) -> Metadata:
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


def _for_dagster(metadata: Metadata) -> Metadata:
    def convert(value: Any) -> Any:
        if isinstance(value, Markdown):
            return dg.MetadataValue.md(str(value))
        if isinstance(value, Link):
            return dg.MetadataValue.url(str(value))
        return dg.MetadataValue.path(value) if isinstance(value, Path) else value

    return {name: convert(value) for name, value in metadata.items() if value is not None}
