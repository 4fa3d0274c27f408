"""What every stage works with: a recipe, its plan, its locked folder and the workers."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from topk_assets.errors import TopkError
from topk_assets.recipe import Recipe
from topk_assets.sources import Source
from topk_assets.sources.chunks import Chunk, Extraction
from topk_assets.sources.files import name_some
from topk_assets.stages.inputs import Inputs
from topk_assets.stages.plan import ON_REQUEST, Plan, holds_stories
from topk_assets.store import Draft, Manifest, Store, find_strays
from topk_assets.workers import Workers
from topk_assets.workers.cluster import Cluster
from topk_assets.workers.local import Processes

log = logging.getLogger(__name__)

_WORTH_A_LINE = 10 << 20  # bytes of source files


@dataclass
class Build:
    recipe: Recipe
    plan: Plan
    store: Store
    workers: Workers
    computed: set[str] = field(default_factory=set)  # as against found current
    _built: set[str] = field(default_factory=set)

    def current(self, name: str) -> Manifest | None:
        return self.store.current(name, self.plan.artifacts[name].fingerprint)

    def is_built(self, name: str) -> bool:
        """Whether the artifact and everything that it is made from are current."""
        inputs = self.plan.artifacts[name].inputs
        if name not in self._built and self.current(name) and all(map(self.is_built, inputs)):
            self._built.add(name)
        return name in self._built

    def require(self, name: str) -> Manifest:
        if self.is_built(name) and (manifest := self.current(name)):
            return manifest
        raise TopkError(
            f"{name} is missing or outdated in {self.store.root}: something has changed since "
            "the run began. Start a new run."
        )

    def ensure(self, name: str, compute: Callable[[], Draft]) -> Manifest:
        """The artifact, computed only if it is not current."""
        for upstream in self.plan.artifacts[name].inputs:
            self.require(upstream)
        return self.current(name) or self.commit(name, compute())

    def commit(self, name: str, draft: Draft) -> Manifest:
        planned = self.plan.artifacts[name]
        self.computed.add(name)
        return self.store.commit(name, planned.fingerprint, planned.inputs, draft)

    def source(self, label: str) -> Source:
        return next(source for source in self.plan.inputs.sources if source.spec.label == label)

    def extract(self, extractions: Sequence[Extraction]) -> Iterator[list[Chunk]]:
        return _extract(self.workers, extractions)

    def files_of(self, artifacts: Iterable[str], prefix: str = "") -> Iterator[Path]:
        for name in artifacts:
            files = self.require(name).files
            yield from (self.store.path(name, file) for file in files if file.startswith(prefix))

    def story_files(self, split: str) -> list[Path]:
        return list(self.files_of(self.plan.story_artifacts, f"data/{split}-"))

    def finish(self) -> None:
        """Once all that a run asked for is built: put it in place, and remove what it replaces."""
        waiting = self.store.waiting()
        has_stories = "stories" in waiting or "stories" not in self._outdated(missing=True)
        if not has_stories and any(map(holds_stories, waiting)):
            log.warning(
                "The folder's other shards are from other settings, so the new ones wait in "
                ".topk/pending. Materialize the blocks, or all partitions, to replace them."
            )
            return
        if has_stories:
            self._refuse_strays(waiting.values())
        self.store.install_pending()
        if has_stories:
            installed = self.store.installed()
            self.store.retire(
                name for name in installed if self._is_left_over(name, installed[name])
            )
        if outdated := self._outdated(missing=False):
            log.warning("Outdated, and not selected in this run: %s.", ", ".join(outdated[:8]))
        else:
            self.store.drop_pending()
        if has_stories:
            self._prune_cache()
        self.store.mark_finished()

    def _prune_cache(self) -> None:
        sources = {source.spec.label: source for source in self.plan.inputs.sources}
        for folder in self.store.cache.glob("*"):
            if not folder.is_dir():  # a file manager's, and no business of the build
                continue
            if source := sources.get(folder.name):
                saw_some = source.listing.commit if self.recipe.is_mix else self.recipe.limit
                source.prune_cache(saw_every_file=not saw_some)
            else:
                shutil.rmtree(folder)

    def _outdated(self, *, missing: bool) -> list[str]:
        """The planned artifacts of which another version is in place, or if asked, none."""
        installed = self.store.installed()
        return [
            name
            for name, planned in self.plan.artifacts.items()
            if (m.fingerprint != planned.fingerprint if (m := installed.get(name)) else missing)
        ]

    def _refuse_strays(self, waiting: Iterable[Manifest]) -> None:
        known = [*filter(None, self.store.installed().values()), *waiting]
        if strays := find_strays(self.store.root, known):
            raise TopkError(
                f"{self.store.root} holds {len(strays)} shard(s) that this build did not write, "
                f"such as {strays[0]}. Readers would take them for part of the data.\n"
                "Move them away, then run again."
            )

    def _is_left_over(self, name: str, manifest: Manifest | None) -> bool:
        """Blocks of a length that the recipe no longer lists stay while their inputs do."""
        if planned := self.plan.artifacts.get(name):
            is_current = manifest is not None and manifest.fingerprint == planned.fingerprint
            if is_stale := name in ON_REQUEST and not is_current:
                log.warning("Removing the %s: it describes an earlier build.", name)
            return is_stale
        if manifest is None or not name.startswith("blocks"):
            return True
        outdated = any(
            each not in self.plan.artifacts or self.plan.artifacts[each].fingerprint != built_from
            for each, built_from in manifest.inputs.items()
        )
        if outdated:
            log.warning("Removing %s: it is outdated and no longer in the recipe.", name)
        return outdated


@contextmanager
def open_build(recipe: Recipe, workers: Workers | None = None) -> Iterator[Build]:
    inputs, store = Inputs(recipe), Store(recipe.folder)
    if recipe.scheduler:
        workers = Cluster(recipe.scheduler, store.scratch)
    with store.locked(), closing(workers or Processes(recipe.workers)) as started:
        yield Build(recipe, Plan(recipe, inputs, partial(_extract, started)), store, started)


def _extract(workers: Workers, extractions: Sequence[Extraction]) -> Iterator[list[Chunk]]:
    """Only files that are not cached go to the workers, so an unchanged rerun starts none."""
    cached = [extraction.cached() for extraction in extractions]
    lacking = [each for each, chunks in zip(extractions, cached, strict=True) if not chunks]
    if sum(each.file.size for each in lacking) > _WORTH_A_LINE:
        log.info("reading %s", name_some((each.file.name for each in lacking), 3))
    fresh = workers.map(Extraction.run, lacking)
    return (chunks or next(fresh) for chunks in cached)
