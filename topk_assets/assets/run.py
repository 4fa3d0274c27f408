"""One run of a recipe, with or without Dagster.

It refuses what it can before any work, locks the folder, and builds. At the end, what it built
moves into place, and what that replaces goes.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, cached_property
from itertools import groupby
from tempfile import TemporaryDirectory, gettempdir
from typing import Protocol, TextIO

from topk_assets.assets import steps
from topk_assets.assets.blocks import Blocks
from topk_assets.assets.draw import DrawStep
from topk_assets.assets.last_build import make_way, note_of, refuse_other_build, write_note
from topk_assets.assets.leaks import LeakGuards
from topk_assets.assets.models import Models
from topk_assets.assets.report import PageStep
from topk_assets.assets.retellings import Retellings
from topk_assets.assets.scores import ScoresStep
from topk_assets.assets.source import OnlySource, SourceStep, prune_source_cache
from topk_assets.assets.stories import Stories
from topk_assets.assets.sweep import Row, Sweep
from topk_assets.engine import progress
from topk_assets.engine.cluster import Cluster
from topk_assets.engine.errors import NO_ROOM, TopkError, explain_disk_errors
from topk_assets.engine.graph import Build, Delivered, Delivery, Role, Step, with_upstream
from topk_assets.engine.paths import write_whole
from topk_assets.engine.store import EARLIER_SCORES, Store, find_strays
from topk_assets.engine.workers import Chore, Processes, Workers
from topk_assets.recipe import HubSpec, Recipe

log = logging.getLogger(__name__)


class History(Protocol):
    def record(self, run: Run, wanted: list[Step]) -> None: ...


def build_recipe(
    recipe: Recipe,
    *,
    upload: bool = False,
    report: bool = False,
    train: bool = False,
    spare_others: bool = False,
    open_history: Callable[[], History | None] = lambda: None,
) -> None:
    """What `topk build` does, and `topk train` with a recipe.

    The history, which takes half a second to open, is opened while the workers are busy.
    """
    if report and recipe.reads_ids:
        raise TopkError("Files of ids hold no stories to report on. Leave out --report.")
    if upload and not recipe.hub:
        recipe = recipe.model_copy(update={"hub": HubSpec()})
    open_history = cache(open_history)

    def open_early() -> None:
        with suppress(Exception):  # it fails again after the build, which it must not stop
            open_history()

    run = Run(recipe, spare_others=spare_others, meanwhile=open_early)
    asked_for = (["model", "scores"] if train else []) + (["report"] if report else [])
    wanted = products(run.steps.values()) + [run.steps[key] for key in asked_for]
    copies = [step for step in deliveries(run.steps.values()) if upload or step.group != "hub"]
    with run:
        try:
            with explain_disk_errors(recipe.folder):
                run.make([*wanted, *copies])
                for step in copies:
                    run.deliver(step)
        except TopkError:
            run.print_warnings(sys.stderr)
            raise
        finally:
            progress.end_all()
        run.print_summary()
        if history := open_history():
            history.record(run, [*wanted, *copies])


def products(every: Iterable[Step]) -> list[Step]:
    """What a recipe is built for. A study's products build those of its arms."""
    return [step for step in every if step.role is Role.PRODUCT and not step.place]


def deliveries(every: Iterable[Step]) -> list[Delivery]:
    """Those that the recipe asks for."""
    return [step for step in every if isinstance(step, Delivery) and not step.missing_key]


class Run(ExitStack):
    """A context manager. It holds the folder's lock from the first `make` until it ends."""

    def __init__(
        self, recipe: Recipe, *, spare_others: bool = False, meanwhile: Chore = lambda: None
    ) -> None:
        """`spare_others` is for a folder that the user did not choose."""
        super().__init__()
        self.recipe, self._spare_others, self._meanwhile = recipe, spare_others, meanwhile
        self.steps = {step.key: step for step in steps(recipe)}
        self.removed: list[Step] = []  # since they described an earlier build
        self.warnings: list[str] = []
        self._summary: list[str] = []
        self._made: set[Step] = set()
        self._delivered: set[Step] = set()

    @cached_property
    def build(self) -> Build:
        every = list(self.steps.values())
        for step in every:  # it reads what the recipe names, so a mistake leaves no folder behind
            step.stamp()
        self._summary += make_way(self.recipe, spare_others=self._spare_others)
        build = self.enter_context(open_build(self.recipe, every, self._meanwhile))
        build.warnings = self.warnings
        return build

    def make(self, wanted: Iterable[Step], partitions: Mapping[Step, Sequence[str]] = {}) -> None:
        """Build these steps and all before them. Of a step in `partitions`, only those keys."""
        wanted = [step for step in wanted if step not in self._made]
        if not wanted:
            return
        wanted += [step for step in self.renewed_with(with_upstream(wanted)) if step not in wanted]
        needed = with_upstream(wanted)
        for step in needed:
            step.prepare()
        copies = [step for step in needed if isinstance(step, Delivery)]
        for _, alike in groupby(copies, lambda step: (step.place, step.group)):
            group = list(alike)
            group[0].prepare_all(group)
        built = [step for step in needed if step not in copies]

        # Training takes hours, so the data moves into place first, and the folder is unlocked.
        models = [step for step in built if isinstance(step, Models)]
        later = [step for step in self.steps.values() if step in built and _waits(step, models)]
        for step in built:
            if step in partitions:
                self._make_partitions(step, partitions[step])
            elif step not in later:
                self.build.ensure(step)
        self._finish(coming=later)
        if later:
            scores = self.steps.get("scores")
            if isinstance(scores, ScoresStep) and (scores in later or self.recipe.scores):
                scores.refuse_unscorable(self.build)
            for step in models:
                step.train(self.build)
            self.build.ensure(*later)
            self._finish(coming=[])

        self._made.update(wanted)
        for step in wanted:
            lines = list(step.summary(self.build)) if step.role is not Role.INPUT else []
            if lines and lines[0] not in self._summary:  # a study's lengths share one
                self._summary += lines

    def renewed_with(self, made: Sequence[Step]) -> list[Step]:
        """The folder's report, if it shows models among `made`. It follows them, and stays."""
        page = self.steps.get("report")
        follows = isinstance(page, PageStep) and page.follows(made)
        return (
            [page]
            if page and follows and page.name in Store(self.recipe.folder).installed()
            else []
        )

    def deliver(self, step: Delivery) -> Delivered:
        """After `make`."""
        delivered = self.build.deliver(step)
        if step not in self._delivered:
            self._delivered.add(step)
            self._summary += delivered.summary
        return delivered

    def print_summary(self) -> None:
        if self._summary:
            print("", *self._summary, sep="\n", flush=True)
        self.print_warnings(sys.stdout)

    def print_warnings(self, file: TextIO) -> None:
        """They are kept for the end, where they are seen. They may also explain a failure."""
        for warning in dict.fromkeys(self.warnings):
            print(f"Warning: {warning}", file=file, flush=True)

    def _make_partitions(self, step: Step, keys: Sequence[str]) -> None:
        build = self.build
        build.ensure(*step.sources, *step.inputs)
        partitions = step.partitions(build)
        build.ensure(*(part for key in keys for part in partitions.get(key, ())))
        if all(build.is_current(part) for each in partitions.values() for part in each):
            build.ensure(step)

    def _finish(self, coming: Sequence[Step]) -> None:
        removed = finish(self.build, coming)
        self.removed += [self.steps[key] for key in removed if key in self.steps]


def _waits(step: Step, models: Sequence[Models]) -> bool:
    return any(each in (step, *step.upstream) for each in models)


@contextmanager
def open_build(
    recipe: Recipe, steps: Sequence[Step], meanwhile: Chore = lambda: None
) -> Iterator[Build]:
    store = Store(recipe.folder)
    workers: Workers = (
        Cluster(recipe.scheduler, store.scratch)
        if recipe.scheduler
        else Processes(recipe.workers, meanwhile)
    )
    arms = {place: Store(arm.folder) for place, arm in recipe.arms.items()}
    recipes = recipe, *recipe.arms.values()
    sources = [step for step in steps if isinstance(step, SourceStep)]
    notes = {each.folder: note_of(each, sources) for each in recipes}
    with ExitStack() as stack:
        for each, folder in zip(recipes, (store, *arms.values()), strict=True):
            stack.enter_context(folder.locked())
            refuse_other_build(each, sources)
        stack.enter_context(closing(workers))
        yield Build(steps, store, workers, arms, notes)


def finish(build: Build, coming: Sequence[Step] = ()) -> list[str]:
    """For when all but `coming` is built. Returns the keys of what it removed."""
    if any(store.waiting() for store in build.arms.values()):
        build.store.mark_unfinished()  # or one new arm beside an old one would pass for a study
    deciding = (step for step in build.steps if isinstance(step, DrawStep | Retellings))
    if not all(map(build.has_ensured, deciding)):  # only they can tell what is outdated
        for store in (*build.arms.values(), build.store):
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
        removed = list(_left_over(build, store, planned, coming))
        store.retire(removed)
        write_note(build.notes[store.root], store)
    installed = store.installed()
    if outdated := [name for name in planned if installed.get(name) and not is_in_place(name)]:
        log.warning("Outdated, and not selected in this run: %s.", ", ".join(outdated[:8]))
    else:
        store.drop_pending()
    if has_stories:
        _prune_caches(build, store, steps)
    store.mark_finished()
    return removed


def _prune_caches(build: Build, store: Store, steps: list[Step]) -> None:
    if store is build.store:
        prune_source_cache(build)
    for tokens in {step.tokens for step in steps if isinstance(step, Blocks)}:
        tokens.prune_cache(build)


def _keep_scores(build: Build, store: Store, steps: list[Step]) -> None:
    """Outdated scores are replaced or removed, but their models stay, so a copy of them does."""
    installed = store.installed()
    scores = installed.get("scores")
    if not scores:
        return
    if any(s.name == "scores" and build.fingerprint(s) == scores.fingerprint for s in steps):
        return
    folder = store.root / EARLIER_SCORES / scores.fingerprint[:8]
    models = installed.get("model")
    for file in (*scores.files, *(models.files if models else ())):
        if (store.root / file).exists() and not (folder / file).exists():
            write_whole(folder / file, (store.root / file).read_bytes())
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


def sweep_aside(recipe: Recipe) -> list[Row]:
    """A sweep in a temporary folder, so that the recipe's own is left as it is."""
    _require_sweepable(recipe)
    parent, fix = gettempdir(), "Set TMPDIR to another folder."
    if recipe.scheduler:  # its workers share the file system of `out`, and no other
        parent = str(next(p for p in (recipe.folder, *recipe.folder.parents) if p.is_dir()))
        fix = "Set `out` (--out) to another folder that the workers share."
    try:
        aside = TemporaryDirectory(prefix=".topk-sweep-", dir=parent)
    except OSError as error:
        raise TopkError(f"Cannot write in {parent}: {error.strerror}.\n{fix}") from None
    recipe = recipe.model_copy(update={"out": aside.name})
    sweep = Sweep(recipe, OnlySource(recipe), LeakGuards(recipe))
    try:
        with aside, open_build(recipe, [*sweep.upstream, sweep]) as build:
            return sweep.rows(build)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise TopkError(f"No room to write in {parent}: {error.strerror}.\n{fix}") from None


def _require_sweepable(recipe: Recipe) -> None:
    if recipe.is_mix:
        raise TopkError(
            f"{recipe.name} is a mix, which is read up to quotas of tokens, and a sweep has no "
            "tokenizer.\nSweep one source at a time, with --source and no recipe."
        )
