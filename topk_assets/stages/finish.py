"""The end of a run: what it built moves into place, and what that replaces goes."""

import logging
import shutil
from collections.abc import Iterable

from topk_assets.errors import TopkError
from topk_assets.stages.artifacts import ON_REQUEST, holds_stories
from topk_assets.stages.build import Build
from topk_assets.store import Manifest, find_strays

log = logging.getLogger(__name__)


def finish(build: Build) -> None:
    """For when all that the run asked for is built."""
    waiting = build.store.waiting()
    has_stories = "stories" in waiting or "stories" not in _outdated(build, missing=True)
    if not has_stories and any(map(holds_stories, waiting)):
        log.warning(
            "The folder's other shards are from other settings, so the new ones wait in "
            ".topk/pending. Materialize the blocks, or all partitions, to replace them."
        )
        return
    if has_stories:
        _refuse_strays(build, waiting.values())
    build.store.install_pending()
    if has_stories:
        installed = build.store.installed()
        build.store.retire(
            name for name in installed if _is_left_over(build, name, installed[name])
        )
    if outdated := _outdated(build, missing=False):
        log.warning("Outdated, and not selected in this run: %s.", ", ".join(outdated[:8]))
    else:
        build.store.drop_pending()
    if has_stories:
        _prune_cache(build)
    build.store.mark_finished()


def _prune_cache(build: Build) -> None:
    sources = {source.spec.label: source for source in build.plan.inputs.sources}
    for folder in build.store.cache.glob("*"):
        if not folder.is_dir():  # a file manager's, and no business of the build
            continue
        if source := sources.get(folder.name):
            saw_some = source.listing.commit if build.recipe.is_mix else build.recipe.limit
            source.prune_cache(saw_every_file=not saw_some)
        else:
            shutil.rmtree(folder)


def _outdated(build: Build, *, missing: bool) -> list[str]:
    """The planned artifacts of which another version is in place, or if asked, none."""
    installed = build.store.installed()
    return [
        name
        for name, planned in build.plan.artifacts.items()
        if (m.fingerprint != planned.fingerprint if (m := installed.get(name)) else missing)
    ]


def _refuse_strays(build: Build, waiting: Iterable[Manifest]) -> None:
    known = [*filter(None, build.store.installed().values()), *waiting]
    if strays := find_strays(build.store.root, known):
        raise TopkError(
            f"{build.store.root} holds {len(strays)} shard(s) that this build did not write, "
            f"such as {strays[0]}. Readers would take them for part of the data.\n"
            "Move them away, then run again."
        )


def _is_left_over(build: Build, name: str, manifest: Manifest | None) -> bool:
    """Blocks of a length that the recipe no longer lists stay while their inputs do."""
    if planned := build.plan.artifacts.get(name):
        is_current = manifest is not None and manifest.fingerprint == planned.fingerprint
        if is_stale := name in ON_REQUEST and not is_current:
            log.warning("Removing the %s: it describes an earlier build.", name)
        return is_stale
    if manifest is None or not name.startswith("blocks"):
        return True
    outdated = any(
        each not in build.plan.artifacts or build.plan.artifacts[each].fingerprint != built_from
        for each, built_from in manifest.inputs.items()
    )
    if outdated:
        log.warning("Removing %s: it is outdated and no longer in the recipe.", name)
    return outdated
