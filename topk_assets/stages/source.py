"""`source`: the revision and the rows that the build is pinned to. It copies no text."""

import logging

from topk_assets.stages.build import Build
from topk_assets.store import Manifest, seal

log = logging.getLogger(__name__)


def build_source(build: Build) -> Manifest:
    snapshot = build.plan.snapshot
    if snapshot.skipped:
        shown = ", ".join(snapshot.skipped[:5])
        log.warning("%d file(s) of the source are not read: %s", len(snapshot.skipped), shown)
    log.info(f"source: {build.plan.rows:,} rows at revision {snapshot.revision}")
    facts = {
        "source": build.recipe.source_label,
        "revision": snapshot.revision,
        "license": build.plan.license,
        "rows": build.plan.rows,
        "shards": len(build.plan.shards),
        "source_files": len(snapshot.files),
        "source_bytes": snapshot.size,
    }
    return build.ensure("source", lambda: seal(build.store.scratch(), facts))
