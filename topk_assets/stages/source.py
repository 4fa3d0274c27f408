"""`source`, and `source_<name>` in a mix: the revision that the build is pinned to."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from topk_assets.sources import Source
from topk_assets.sources.files import DataFile, name_some
from topk_assets.stages.artifacts import source_artifact
from topk_assets.stages.build import Build
from topk_assets.store import Manifest, seal

log = logging.getLogger(__name__)


def build_source(build: Build) -> Manifest:
    if ids := build.plan.inputs.ids:
        sizes = {"source_files": len(ids.files), "source_bytes": sum(f.size for f in ids.files)}
        spec = build.recipe.source[0]
        about = {"source": spec.shared_path, "revision": ids.revision, "license": spec.license}
        return build.ensure("source", lambda: seal(build.store.scratch(), about | sizes))
    snapshot, shards = build.plan.snapshot, build.plan.shards.values()
    rows = sum(shard.stop - shard.start for shard in shards)
    facts = _describe(build.plan.inputs.sources[0], snapshot.revision) | {
        "rows": rows,
        "shards": len(shards),
        "source_files": len(snapshot.choices),
        "source_bytes": sum(file.size for file in snapshot.choices),
        "detected": report_choices(snapshot.choices),
    }
    log.info(f"source: {rows:,} rows at revision {snapshot.revision}")
    return build.ensure("source", lambda: seal(build.store.scratch(), facts))


def build_mixed_source(build: Build, label: str) -> Manifest:
    source = build.source(label)
    quota = build.recipe.quota_of(source.spec)
    facts = _describe(source, source.revision) | {
        "wanted_tokens": quota,
        "wanted_share": quota and round(build.recipe.share_of(source.spec), 6),
    }
    log.info("source: %s at revision %s", label, source.revision)
    return build.ensure(source_artifact(source.spec), lambda: seal(build.store.scratch(), facts))


def report_choices(choices: Mapping[DataFile, dict[str, str]]) -> str | None:
    """Say what was detected about the files, since a wrong guess would otherwise go unseen."""
    files = defaultdict(list)
    for file, found in choices.items():
        if shown := ", ".join(
            f"{k}: {v}" for k, v in found.items() if (k, v) != ("column", "text")
        ):
            files[shown].append(file.name)
    lines = [f"{shown} (in {name_some(names, 3)})" for shown, names in files.items()][:20]
    for line in lines:
        log.info("detected %s", line)
    return "; ".join(lines) or None


def _describe(source: Source, revision: str) -> dict[str, Any]:
    if skipped := source.listing.skipped:
        log.warning("%d file(s) of the source are not read: %s", len(skipped), name_some(skipped))
    return {"source": source.spec.shared_path, "revision": revision, "license": source.license}
