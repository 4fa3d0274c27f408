"""The end of a run: what it built moves into place, and what that replaces goes."""

import logging
import shutil
from collections.abc import Iterator, Sequence

from topk_assets.errors import TopkError
from topk_assets.graph import Build, Delivery, Role, Step
from topk_assets.steps.earlier import write_note
from topk_assets.steps.stories import Stories
from topk_assets.steps.study.draw import DrawStep
from topk_assets.store import Store, find_strays

log = logging.getLogger(__name__)


def finish(build: Build, coming: Sequence[Step] = ()) -> list[str]:
    """For when all but `coming` is built. Returns the keys of what it removed."""
    if any(store.waiting() for store in build.arms.values()):
        build.store.mark_unfinished()  # or one new arm beside an old one would pass for a study
    if any(isinstance(step, DrawStep) and not build.has_ensured(step) for step in build.steps):
        for store in (*build.arms.values(), build.store):  # only the draw can tell what is outdated
            store.install_pending()
            store.mark_finished()
        return []
    removed = [
        f"{place}/{name}"
        for place, store in build.arms.items()
        for name in _finish_folder(build, store, ())
    ]
    return removed + _finish_folder(build, build.store, [step.name for step in coming])


def _finish_folder(build: Build, store: Store, coming: Sequence[str]) -> list[str]:
    steps = [step for step in build.steps if build.store_of(step) is store]
    planned = {name: step for name, step in _planned(build, steps).items() if name not in coming}
    waiting, installed, removed = store.waiting(), store.installed(), list[str]()

    def is_in_place(name: str) -> bool:
        manifest, fingerprint = installed.get(name), build.fingerprint(planned[name])
        return manifest is not None and manifest.fingerprint == fingerprint

    stories = [step for step in steps if isinstance(step, Stories)]
    has_stories = all(step.name in waiting or is_in_place(step.name) for step in stories)
    if has_stories:
        _refuse_strays(store)
    elif any(part.name in waiting for step in stories for part in step.story_steps(build)):
        log.warning(
            "The folder's other shards are from other settings, so the new ones wait in "
            ".topk/pending. Materialize the blocks, or all partitions, to replace them."
        )
        return removed
    _keep_scores(build, store, steps)
    store.install_pending()
    if has_stories:
        store.retire(removed := [*_left_over(build, store, planned, coming)])
        write_note(build.notes[store.root], store)
    installed = store.installed()
    if outdated := [name for name in planned if installed.get(name) and not is_in_place(name)]:
        log.warning("Outdated, and not selected in this run: %s.", ", ".join(outdated[:8]))
    else:
        store.drop_pending()
    if has_stories:
        for step in steps:
            step.tidy(build)
    store.mark_finished()
    return removed


def _keep_scores(build: Build, store: Store, steps: list[Step]) -> None:
    """Outdated scores are replaced or removed, but their models stay, so a copy of them does."""
    installed = store.installed()
    if not (scores := installed.get("scores")):
        return
    if any(s.name == "scores" and build.fingerprint(s) == scores.fingerprint for s in steps):
        return
    folder = store.root / "earlier-scores" / scores.fingerprint[:8]
    models = installed.get("model")
    for file in (*scores.files, *(models.files if models else ())):
        if (store.root / file).exists() and not (folder / file).exists():
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(store.root / file, aside := store.scratch() / file)
            aside.replace(folder / file)
    log.info("The scores of the earlier build are kept in %s", folder)


def _planned(build: Build, steps: list[Step]) -> dict[str, Step]:
    """Every artifact that the recipe could ask for, by name."""
    assets = [step for step in steps if not isinstance(step, Delivery)]
    parts = [part for step in assets for part in build.parts(step)]
    return {
        step.name: step for step in (*assets, *parts, *(s for part in parts for s in part.inputs))
    }


def _refuse_strays(store: Store) -> None:
    known = [*filter(None, store.installed().values()), *store.waiting().values()]
    if strays := find_strays(store.root, known):
        raise TopkError(
            f"{store.root} holds {len(strays)} shard(s) that this build did not write, "
            f"such as {strays[0]}. Readers would take them for part of the data.\n"
            "Move them away, then run again."
        )


def _left_over(
    build: Build, store: Store, planned: dict[str, Step], coming: Sequence[str]
) -> Iterator[str]:
    installed = store.installed()

    def stays(name: str, fingerprint: str) -> bool:
        if name in planned:
            return build.fingerprint(planned[name]) == fingerprint
        manifest = installed.get(name)
        if not (manifest and manifest.fingerprint == fingerprint and manifest.stays_unlisted):
            return False
        return all(stays(*each) for each in manifest.inputs.items())

    for name, manifest in installed.items():
        if name in coming or (manifest and stays(name, manifest.fingerprint)):
            continue
        if name not in planned:
            if manifest and any(not file.startswith("data/") for file in manifest.files):
                log.warning("Removing %s: it is outdated and no longer in the recipe.", name)
            yield name
        elif planned[name].role is Role.ON_REQUEST:
            log.warning("Removing the %s: it describes an earlier build.", name)
            yield name
