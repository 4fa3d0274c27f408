"""What every stage works with: a recipe, its plan, its locked folder and the workers."""

import logging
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
from topk_assets.stages.earlier import changes, move_other_build
from topk_assets.stages.inputs import Inputs
from topk_assets.stages.plan import Plan
from topk_assets.store import Draft, Manifest, Store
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
    notices: list[str]  # for the summary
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


@contextmanager
def open_build(
    recipe: Recipe, workers: Workers | None = None, *, spare_others: bool = False
) -> Iterator[Build]:
    """`spare_others` is for a folder that the user did not choose."""
    inputs, store, notices = Inputs(recipe), Store(recipe.folder), []
    if spare_others and (moved := move_other_build(recipe)):
        notices.append(f"The build from another source or word list is now in {moved}")
    elif changed := changes(recipe):
        notices.append(f"Changed since the last build: {'; '.join(changed)}")
    for notice in notices:
        log.info(notice)
    if recipe.scheduler:
        workers = Cluster(recipe.scheduler, store.scratch)
    with store.locked(), closing(workers or Processes(recipe.workers)) as started:
        plan = Plan(recipe, inputs, partial(_extract, started))
        yield Build(recipe, plan, store, started, notices)


def _extract(workers: Workers, extractions: Sequence[Extraction]) -> Iterator[list[Chunk]]:
    """Only files that are not cached go to the workers, so an unchanged rerun starts none."""
    cached = [extraction.cached() for extraction in extractions]
    lacking = [each for each, chunks in zip(extractions, cached, strict=True) if not chunks]
    if sum(each.file.size for each in lacking) > _WORTH_A_LINE:
        log.info("reading %s", name_some((each.file.name for each in lacking), 3))
    fresh = workers.map(Extraction.run, lacking)
    return (chunks or next(fresh) for chunks in cached)
