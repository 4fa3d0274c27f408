"""The one resource: it holds each recipe's lock and workers from a run's first step to its last."""

import atexit
import logging
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import dagster as dg
from pydantic import Field

from topk_assets.errors import TopkError, explain_disk_errors
from topk_assets.recipe import Recipe
from topk_assets.stages.build import Build, open_build
from topk_assets.workers import Workers

if TYPE_CHECKING:
    from topk_assets.stages.publish import Publisher

RESOURCE = "build"
NESTED_TAG = "topk/for_run"


@dataclass
class Session:
    """Shared by a run and the runs that it nests."""

    overrides: dict[str, object] = field(default_factory=dict)
    workers: Workers | None = None  # started ahead of the run, for its one recipe
    spare_others: bool = False  # the user chose neither a recipe nor a folder
    stack: ExitStack = field(default_factory=ExitStack)
    builds: dict[str, Build] = field(default_factory=dict)
    publishers: dict[str, "Publisher"] = field(default_factory=dict)
    # The assets finished, by recipe.
    done: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    closing_lines: list[str] = field(default_factory=list)
    failure: str | None = None

    def is_nested(self, context: dg.AssetExecutionContext) -> bool:
        return NESTED_TAG in context.run.tags

    @contextmanager
    def explaining(self, context: dg.AssetExecutionContext, recipe: Recipe) -> Iterator[Recipe]:
        """The recipe with the run's settings. The log goes to Dagster; errors are made plain."""
        try:
            settings = recipe.model_dump(exclude_unset=True) | self.overrides
            recipe = Recipe.from_settings(settings, origin="The run's config")
            with _logging_to(context), explain_disk_errors(recipe.folder):
                yield recipe
        except TopkError as error:
            self.failure = str(error)
        except dg.Failure as nested_failure:
            self.failure = nested_failure.description
        else:
            return
        # Raised out here, so that the UI shows the message and no chain of causes.
        raise dg.Failure(self.failure, allow_retries=False)

    @contextmanager
    def step(self, context: dg.AssetExecutionContext, recipe: Recipe) -> Iterator[Build]:
        with self.explaining(context, recipe) as configured:
            yield self._open(configured)

    def prepare_publishing(self, recipe: Recipe, assets: Collection[str]) -> None:
        from topk_assets.stages.publish import Publisher  # the Hub client is slow to import

        if recipe.name not in self.publishers:
            self.publishers[recipe.name] = Publisher(recipe, assets)

    def print_closing_lines(self) -> None:
        if self.closing_lines and not self.failure:
            notices = (notice for build in self.builds.values() for notice in build.notices)
            print("", *notices, *self.closing_lines, sep="\n", flush=True)

    def print_failure(self) -> None:
        if self.failure:
            print(f"\nError: {self.failure}", file=sys.stderr, flush=True)

    def _open(self, recipe: Recipe) -> Build:
        if recipe.name not in self.builds:
            if any(build.store.root == recipe.folder for build in self.builds.values()):
                raise TopkError("`out` is one folder, so select the assets of one recipe only.")
            opened = open_build(recipe, self.workers, spare_others=self.spare_others)
            self.builds[recipe.name] = self.stack.enter_context(opened)
        return self.builds[recipe.name]


def session_of(context: dg.AssetExecutionContext) -> Session:
    session: Session = getattr(context.resources, RESOURCE)
    return session


class BuildResource(dg.ConfigurableResource[Session]):
    """Settings for one run. They replace the recipe's, and change no data."""

    workers: int | None = Field(
        default=None, description="Processes to use. Default: the usable cores."
    )
    out: str | None = Field(default=None, description="The output folder. Default: the recipe's.")
    scheduler: str | None = Field(default=None, description="A Dask scheduler's address.")

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Session]:
        given = {"workers": self.workers, "out": self.out, "scheduler": self.scheduler}
        overrides: dict[str, object] = {k: value for k, value in given.items() if value is not None}
        session = Session(overrides)
        try:
            with session.stack:
                yield session
        finally:
            if context.run and context.run.job_code_origin:
                # Dagster launched this process, and still has lines and a stack trace to log.
                atexit.register(session.print_closing_lines)
                atexit.register(session.print_failure)
            else:
                session.print_closing_lines()


class _Forwarder(logging.Handler):
    def __init__(self, context: dg.AssetExecutionContext) -> None:
        super().__init__()
        self._context = context

    def emit(self, record: logging.LogRecord) -> None:
        self._context.log.log(record.levelno, record.getMessage())


@contextmanager
def _logging_to(context: dg.AssetExecutionContext) -> Iterator[None]:
    """Send the package's log to this step alone, even inside an outer run's step."""
    logger = logging.getLogger("topk_assets")
    before = logger.handlers
    others = [handler for handler in before if not isinstance(handler, _Forwarder)]
    logger.handlers = [*others, _Forwarder(context)]
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.handlers = before
