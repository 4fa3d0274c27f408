"""The body of `sweep`."""

import dagster as dg

from topk_assets.assets.bodies import Outcome, outcome_of
from topk_assets.stages.build import Build
from topk_assets.stages.sweep.count import build_sweep, read_sweep
from topk_assets.stages.sweep.table import as_lines, as_markdown


def sweep(context: dg.AssetExecutionContext, build: Build) -> Outcome:
    manifest, rows = build_sweep(build), read_sweep(build)
    lines = [*as_lines(rows), f"The sweep is in {build.store.root / 'sweep.json'}"]
    return outcome_of(build, manifest, {"table": dg.MetadataValue.md(as_markdown(rows))}, lines)
