"""The end of a run: what it built moves into place, and what that replaces goes."""

import logging
import shutil
from collections.abc import Iterable, Iterator
from functools import partial

from topk_assets.errors import TopkError
from topk_assets.stages.artifacts import ON_REQUEST, holds_stories
from topk_assets.stages.build import Build
from topk_assets.stages.card import write_card
from topk_assets.stages.earlier import note_recipe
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
    if "card" in build.plan.artifacts and build.is_built("stories"):
        build.ensure("card", partial(write_card, build))
    build.store.install_pending()
    if has_stories:
        build.store.retire(_left_over(build))
        note_recipe(build.recipe, build.store)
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


def _left_over(build: Build) -> Iterator[str]:
    """What the recipe no longer lists stays while all that it was made from does."""
    installed, planned = build.store.installed(), build.plan.artifacts

    def holds(name: str, fingerprint: str | None = None) -> bool:
        if name in planned and fingerprint:
            return planned[name].fingerprint == fingerprint
        manifest = installed.get(name)
        if manifest is None or fingerprint not in (None, manifest.fingerprint):
            return False
        is_core = name.startswith(("source", "lexicon", "stories"))
        return not is_core and all(holds(*each) for each in manifest.inputs.items())

    for name, manifest in installed.items():
        if name not in planned and not holds(name):
            if manifest and manifest.files and not holds_stories(name):
                log.warning("Removing %s: it is outdated and no longer in the recipe.", name)
            yield name
        elif (
            name in planned
            and name in ON_REQUEST
            and not (manifest and holds(name, manifest.fingerprint))
        ):
            log.warning("Removing the %s: it describes an earlier build.", name)
            yield name
