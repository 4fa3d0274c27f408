"""What a materialization carries."""

from typing import Any

import dagster as dg

from topk_assets.stages.build import Build
from topk_assets.store import Manifest, fingerprint

_CHAIN = ("source", "lexicon", "stories", "tokenizer")


def lineage(build: Build, asset: str) -> str:
    """A digest of the folder, this asset and all before it: is Dagster's record still true?"""
    earlier = _CHAIN[: _CHAIN.index(asset)] if asset in _CHAIN else _CHAIN
    planned = [build.plan.artifacts[name].fingerprint for name in (*earlier, asset)]
    return fingerprint(str(build.store.root), planned)


def describe(build: Build, asset: str, manifest: Manifest) -> dict[str, Any]:
    folders = {file.partition("/")[0] for file in manifest.files}
    path = build.store.root / folders.pop() if len(folders) == 1 else build.store.root
    return {
        **{name: value for name, value in manifest.facts.items() if value is not None},
        "path": dg.MetadataValue.path(path),
        "files": dg.MetadataValue.json({f: record.size for f, record in manifest.files.items()}),
        "size_bytes": manifest.size,
        "source_revision": build.plan.snapshot.revision,
        "fingerprint": manifest.fingerprint,
        "lineage": lineage(build, asset),
        "reused": manifest.name not in build.computed,
    }
