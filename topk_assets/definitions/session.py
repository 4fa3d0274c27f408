"""What lasts from a Dagster run's first step to its last: its settings, its locks and its log."""

import atexit
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar

import dagster as dg
from pydantic import Field

from topk_assets.assets.run import Run
from topk_assets.definitions.launchpad import with_overrides
from topk_assets.engine import progress
from topk_assets.engine.errors import TopkError, explain_disk_errors
from topk_assets.recipe import Recipe

RESOURCE = "build"


class Session(ExitStack):
    def __init__(self, overrides: Mapping[str, Any], *runs: Run) -> None:
        super().__init__()
        self._overrides, self._runs = overrides, {run.recipe.name: run for run in runs}
        self._failure: str | None = None

    @contextmanager
    def working(self, context: dg.AssetExecutionContext, recipe: Recipe) -> Iterator[Run]:
        """The log goes to Dagster, and errors are made plain. After one, every step fails."""
        if self._failure is None:
            try:
                run = self._run_of(recipe)
                with _logging_to(context, run), explain_disk_errors(run.recipe.folder):
                    yield run
                return
            except TopkError as error:
                self._failure = str(error)
            except dg.DagsterExecutionInterruptedError:
                self._failure, _DagsterErrors.are_explained = progress.INTERRUPTED, True
                raise
            _DagsterErrors.are_explained = True
        # Raised out here, so that the UI shows the message and no chain of causes.
        raise dg.Failure(self._failure, allow_retries=False)

    def print_ending(self) -> None:
        for run in self._runs.values():
            if self._failure:
                run.print_warnings(sys.stderr)
            else:
                run.print_summary()
        if self._failure:
            prefix = "" if self._failure == progress.INTERRUPTED else "\nError: "
            print(prefix + self._failure, file=sys.stderr, flush=True)

    def _run_of(self, declared: Recipe) -> Run:
        if declared.name not in self._runs:
            recipe = with_overrides(declared, self._overrides)
            if any(run.recipe.folder == recipe.folder for run in self._runs.values()):
                raise TopkError("`out` is one folder, so select the assets of one recipe only.")
            self._runs[declared.name] = self.enter_context(Run(recipe))
        return self._runs[declared.name]


class BuildResource(dg.ConfigurableResource[Session]):
    """Settings for one run. If they change the data, it is a trial in a folder of its own."""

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
            with session:
                yield session
        finally:
            if context.run and context.run.job_code_origin:
                atexit.register(session.print_ending)  # Dagster's command has more lines to print
            else:
                session.print_ending()


@dg.logger
def plain_logger(context: dg.InitLoggerContext) -> logging.Logger:
    """For a terminal: the build's own lines, and none of Dagster's but its errors."""
    progress.collect_less()
    progress.show_log()
    logger = logging.Logger("plain", logging.ERROR)
    logger.addHandler(_DagsterErrors())
    return logger


class _DagsterErrors(logging.Handler):
    """The first error with its stack trace, unless the session has a plain message for it."""

    are_explained: ClassVar[bool] = False

    def emit(self, record: logging.LogRecord) -> None:
        if not _DagsterErrors.are_explained:
            _DagsterErrors.are_explained = True  # the rest only list the steps that were skipped
            print(record.getMessage(), file=sys.stderr, flush=True)


class _Forwarder(logging.Handler):
    def __init__(self, context: dg.AssetExecutionContext) -> None:
        super().__init__()
        self._context = context

    def emit(self, record: logging.LogRecord) -> None:
        self._context.log.log(record.levelno, record.getMessage())


@contextmanager
def _logging_to(context: dg.AssetExecutionContext, run: Run) -> Iterator[None]:
    logger, forwarder = logging.getLogger("topk_assets"), _Forwarder(context)
    logger.setLevel(logging.INFO)
    logger.addHandler(forwarder)
    known = {*run.warnings}
    try:
        yield
    finally:
        progress.end_all()
        logger.removeHandler(forwarder)
        for warning in dict.fromkeys(run.warnings):
            if warning not in known:
                context.log.warning(warning)
