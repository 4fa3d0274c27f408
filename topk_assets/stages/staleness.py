"""Whether a folder needs a build, found without taking its lock or changing it."""

from pathlib import Path

from topk_assets.stages.plan import Plan
from topk_assets.store import Store, verify


def why_outdated(folder: Path, plan: Plan) -> str | None:
    installed = Store(folder).installed()
    for name, planned in plan.artifacts.items():
        if (manifest := installed.get(name)) is None:
            return f"{name} is not built"
        if manifest.fingerprint != planned.fingerprint:
            return f"{name} is outdated"
    return next(iter(verify(folder)[1]), None)
