"""What Dagster's own commands print in a terminal. The run's log in the UI keeps everything."""

import logging
import sys
from contextlib import nullcontext
from functools import cache

import dagster as dg
from dagster._core.execution import context_creation_job
from dagster._core.storage import local_compute_log_manager

from topk_assets import terminal

FORWARDED = "is_forwarded"  # an attribute of log records that the terminal has had already
SILENT = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}  # a run's config

_COMMANDS = (["asset", "materialize"], ["asset", "list"], ["job", "execute"], ["launch"])


def is_terminal_command() -> bool:
    """As against a server, or a run that the UI or the daemon launched."""
    return any(sys.argv[1 : 1 + len(words)] == words for words in _COMMANDS)


def keep_the_terminal() -> None:
    """Dagster would point the output at files, and copy those back through four more processes.

    They hide the terminal from bars, can lose the last lines, and print tracebacks on Ctrl-C.
    """
    local_compute_log_manager.mirror_stream_to_file = lambda *_: nullcontext()  # type: ignore[attr-defined, assignment]


def use_plain_console() -> None:
    """For runs whose config names no logger.

    `Definitions(loggers=...)` cannot do this: Dagster starts those only if the config names them.
    """
    context_creation_job.default_system_loggers = lambda instance: [(_plain, {})]  # type: ignore[attr-defined]


@dg.logger
def _plain(context: dg.InitLoggerContext) -> logging.Logger:
    return _logger()


@cache  # Dagster starts a logger twice in one run, and a failure is to be told once
def _logger() -> logging.Logger:
    logger = logging.Logger("console", logging.INFO)
    logger.addHandler(_Console(terminal.show_log()))
    return logger


class _Console(logging.Handler):
    """Dagster's messages without their prefixes, and a stack trace only for a bug."""

    def __init__(self, lines: terminal.Lines) -> None:
        super().__init__()
        self._lines, self._has_failed = lines, False

    def emit(self, record: logging.LogRecord) -> None:
        meta = record.__dict__["dagster_meta"]
        message, event = meta["orig_message"], meta["dagster_event"]
        error = getattr(event and event.event_specific_data, "error", None)
        if error and error.cls_name in ("DagsterExecutionInterruptedError", "KeyboardInterrupt"):
            message = "" if self._has_failed else terminal.INTERRUPTED
        elif error and error.cls_name == dg.Failure.__name__:
            message = ""  # the session prints it as the last line
        elif error and not (self._has_failed and event.is_job_failure):
            message = f"{message}\n{(error.cause or error).to_string()}"
        elif self._has_failed or getattr(record, FORWARDED, False):
            message = ""  # once a step has failed, Dagster only lists the ones that it skips
        self._has_failed |= bool(error or (event and event.is_failure))
        if message:
            self._lines.handle(logging.makeLogRecord({"msg": message, "levelno": record.levelno}))
