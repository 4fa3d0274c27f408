"""One run of a recipe, with or without Dagster: refuse early, lock, build, move into place."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import groupby
from typing import TextIO

from topk_assets import progress
from topk_assets.errors import TopkError, explain_disk_errors
from topk_assets.graph import Build, Delivered, Delivery, Role, Step, with_upstream
from topk_assets.recipe import HubSpec, Recipe
from topk_assets.steps import steps
from topk_assets.steps.earlier import make_way
from topk_assets.steps.finish import finish
from topk_assets.steps.models import Models
from topk_assets.steps.opening import open_build


class Run(ExitStack):
    """A context manager. It holds the folder's lock from the first `make` until it ends."""

    def __init__(self, recipe: Recipe, *, spare_others: bool = False) -> None:
        """`spare_others` is for a folder that the user did not choose."""
        super().__init__()
        self.recipe, self._spare_others = recipe, spare_others
        self.steps = {step.key: step for step in steps(recipe)}
        self.removed: list[Step] = []  # since they described an earlier build
        self.warnings: list[str] = []
        self._summary: list[str] = []
        self._made: set[Step] = set()
        self._delivered: set[Step] = set()

    @cached_property
    def build(self) -> Build:
        every = [*self.steps.values()]
        for step in every:  # it reads what the recipe names, so a mistake leaves no folder behind
            step.stamp()
        self._summary += make_way(self.recipe, spare_others=self._spare_others)
        build = self.enter_context(open_build(self.recipe, every))
        build.warnings = self.warnings
        return build

    def make(self, wanted: Iterable[Step], partitions: Mapping[Step, Sequence[str]] = {}) -> None:
        """Build these steps and all before them. Of a step in `partitions`, only those keys."""
        wanted = [step for step in wanted if step not in self._made]
        if not wanted:
            return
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
            for step in models:
                step.train(self.build)
            self.build.ensure(*later)
            self._finish(coming=[])

        self._made.update(wanted)
        for step in wanted:
            lines = [*step.summary(self.build)] if step.role is not Role.INPUT else []
            if lines and lines[0] not in self._summary:  # a study's lengths share one
                self._summary += lines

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
    """For the models, if there are any. A report shows their scores."""
    is_needed_first = any(step in each.upstream for each in models)
    return bool(models) and step.role is Role.ON_REQUEST and not is_needed_first


def products(every: Iterable[Step]) -> list[Step]:
    """What a recipe is built for. A study's products build those of its arms."""
    return [step for step in every if step.role is Role.PRODUCT and not step.place]


def deliveries(every: Iterable[Step]) -> list[Delivery]:
    """Those that the recipe asks for."""
    return [step for step in every if isinstance(step, Delivery) and not step.missing_key]


def build_recipe(
    recipe: Recipe,
    *,
    upload: bool = False,
    report: bool = False,
    spare_others: bool = False,
    record: Callable[[Run, list[Step]], None] | None = None,
) -> None:
    """What `topk build` does. `record` is given the finished run, and the steps that it wanted."""
    if report and recipe.reads_ids:
        raise TopkError("Files of ids hold no stories to report on. Leave out --report.")
    if upload and not recipe.hub:
        recipe = recipe.model_copy(update={"hub": HubSpec()})
    run = Run(recipe, spare_others=spare_others)
    wanted = products(run.steps.values()) + ([run.steps["report"]] if report else [])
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
        if record:
            record(run, [*wanted, *copies])
