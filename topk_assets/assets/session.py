"""The one resource: it holds each recipe's lock and workers from a run's first step to its last."""

import atexit
import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import dagster as dg
from pydantic import Field

from topk_assets import graph, progress
from topk_assets.assets.console import FORWARDED
from topk_assets.assets.launchpad import with_overrides
from topk_assets.errors import TopkError, explain_disk_errors
from topk_assets.graph import Build, Step
from topk_assets.recipe import Recipe
from topk_assets.steps import steps
from topk_assets.steps.earlier import make_way
from topk_assets.steps.opening import open_build
from topk_assets.terminal import HELD_BACK
from topk_assets.workers import Workers

RESOURCE = "build"


@dataclass
class Work:
    """One recipe in one run."""

    recipe: Recipe  # with the run's settings
    steps: dict[str, Step]
    build: Build | None = None  # once all that the run selected is built
    recorded: set[str] = field(default_factory=set)  # by the run's own ops


@dataclass
class Session:
    overrides: dict[str, Any] = field(default_factory=dict)
    workers: Workers | None = None  # started ahead of the run, for its one recipe
    spare_others: bool = False  # the user chose neither a recipe nor a folder
    stack: ExitStack = field(default_factory=ExitStack)
    closing_lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # the steps', for the closing summary
    failure: str | None = None
    _work: dict[str, Work] = field(default_factory=dict)

    @contextmanager
    def working(self, context: dg.AssetExecutionContext, recipe: Recipe) -> Iterator[Work]:
        """The log goes to Dagster, and errors are made plain. After one, every step fails."""
        try:
            if self.failure is None:
                work = self._work_on(recipe)
                with _logging_to(context, self.warnings), explain_disk_errors(work.recipe.folder):
                    yield work
                return
        except TopkError as error:
            self.failure = str(error)
        while self.warnings:  # there will be no summary, and they may explain the failure
            print(f"Warning: {self.warnings.pop(0)}", file=sys.stderr, flush=True)
        # Raised out here, so that the UI shows the message and no chain of causes.
        raise dg.Failure(self.failure, allow_retries=False)

    def open(self, work: Work) -> Build:
        every = [*work.steps.values()]
        for step in every:  # before the folder is touched
            step.open()
        self.closing_lines += make_way(work.recipe, spare_others=self.spare_others)
        return self.stack.enter_context(open_build(work.recipe, every, self.workers))

    def print_closing_lines(self) -> None:
        warnings = [f"Warning: {warning}" for warning in dict.fromkeys(self.warnings)]
        if (lines := [*self.closing_lines, *warnings]) and not self.failure:
            print("", *lines, sep="\n", flush=True)

    def print_failure(self) -> None:
        if self.failure:
            print(f"\nError: {self.failure}", file=sys.stderr, flush=True)

    def _work_on(self, declared: Recipe) -> Work:
        if declared.name not in self._work:
            recipe = with_overrides(declared, self.overrides)
            if any(work.recipe.folder == recipe.folder for work in self._work.values()):
                raise TopkError("`out` is one folder, so select the assets of one recipe only.")
            self._work[declared.name] = Work(recipe, {step.key: step for step in steps(recipe)})
        return self._work[declared.name]


def session_of(context: dg.AssetExecutionContext) -> Session:
    session: Session = getattr(context.resources, RESOURCE)
    return session


class BuildResource(dg.ConfigurableResource[Session]):
    """Settings for one run. If they change the data, it goes to a folder of its own."""

    k: int | None = Field(default=None, description="Lemmas in the vocabulary.")
    max_unk: int | None = Field(default=None, description="Most <UNK>s in a kept story.")
    limit: int | None = Field(default=None, description="Use only this many source stories.")
    recipe: dict[str, Any] = Field(
        default={}, description="Any other keys of the recipe, such as {tokenizer: {kind: word}}."
    )
    workers: int | None = Field(
        default=None, description="Processes to use. Default: the usable cores."
    )
    out: str | None = Field(default=None, description="The output folder. Default: the recipe's.")
    scheduler: str | None = Field(default=None, description="A Dask scheduler's address.")

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Session]:
        given = {name: getattr(self, name) for name in BuildResource.model_fields}
        session = Session({name: value for name, value in given.items() if value is not None})
        try:
            with session.stack:
                yield session
        finally:
            if context.run and context.run.job_code_origin:
                # Dagster launched this process, and still has lines to print.
                atexit.register(session.print_closing_lines)
                atexit.register(session.print_failure)
            else:
                session.print_closing_lines()


class _Forwarder(logging.Handler):
    def __init__(self, context: dg.AssetExecutionContext) -> None:
        super().__init__()
        self._context = context

    def emit(self, record: logging.LogRecord) -> None:
        self._context.log.log(record.levelno, record.getMessage(), extra={FORWARDED: True})


@contextmanager
def _logging_to(context: dg.AssetExecutionContext, warnings: list[str]) -> Iterator[None]:
    def hold_back(record: logging.LogRecord) -> bool:
        if record.levelno == logging.WARNING:
            setattr(record, HELD_BACK, True)
            warnings.append(record.getMessage())
        return True

    logger, forwarder = logging.getLogger("topk_assets"), _Forwarder(context)
    logger.setLevel(logging.INFO)
    logger.addHandler(forwarder)
    graph.log.addFilter(hold_back)  # it logs each `Step.warnings`
    try:
        yield
    finally:
        progress.end_all()
        graph.log.removeFilter(hold_back)
        logger.removeHandler(forwarder)
