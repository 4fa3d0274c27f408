"""The body of `report`."""

import base64
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

import dagster as dg

from topk_assets.assets.bodies import Outcome, outcome_of
from topk_assets.stages.build import Build
from topk_assets.stages.report.page import NOTEBOOK, PAGE, PLOT, build_report

_LOCATION = "topk_assets.definitions"  # as workspace.yaml has it, for runs from outside the UI


def report(context: dg.AssetExecutionContext, build: Build) -> Outcome:
    manifest, root = build_report(build), build.store.root
    plot = base64.b64encode(build.store.path("report", PLOT).read_bytes()).decode()
    shown = {
        "plot": dg.MetadataValue.md(f"![The report's main plot](data:image/png;base64,{plot})"),
        "page": _link(context, root / NOTEBOOK),
    }
    outcome = outcome_of(build, manifest, shown, [f"Report: {root / PAGE}"])
    return replace(
        outcome, metadata=outcome.metadata | {"path": dg.MetadataValue.path(root / PAGE)}
    )


def _link(context: dg.AssetExecutionContext, notebook: Path) -> dg.UrlMetadataValue | str:
    """Browsers refuse file:// links from the UI, and its overview shows notebook metadata as a
    bare path. So this links to its notebook viewer, which reads under its own folder only."""
    if not notebook.is_relative_to(Path.cwd()):
        return "Copy `path` into the address bar. The UI opens only files under its working folder."
    origin = context.run.remote_job_origin
    query = {"path": notebook, "repoLocName": origin.location_name if origin else _LOCATION}
    return dg.MetadataValue.url(f"/notebook?{urlencode(query)}")
