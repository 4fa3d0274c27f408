"""The package's log on standard error: plain lines, with progress as bars if it is a terminal."""

import atexit
import gc
import logging
import os
import re
import sys
import time
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from topk_assets import progress

if TYPE_CHECKING:
    import rich.progress

INTERRUPTED = "Interrupted. Finished work is kept."


def collect_less() -> None:
    """For a command. The collector would spend a second on the lasting objects of Dagster."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def printable(text: str) -> str:
    """Control characters and lone surrogates must not reach the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)


@cache
def show_log() -> "Lines":
    can_draw = sys.stderr.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")
    handler = _LinesAndBars() if can_draw else Lines()
    log = logging.getLogger("topk_assets")
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    return handler


class Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno == logging.WARNING else ""
        try:
            self.write(prefix + record.getMessage())
        except OSError:  # as in `logging`: a closed pipe does not end a build
            self.handleError(record)

    def write(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)


class _LinesAndBars(Lines):
    def __init__(self) -> None:
        super().__init__()
        # During a run, Dagster points standard error at a file.
        self._screen = os.fdopen(os.dup(sys.stderr.fileno()), "w", errors="backslashreplace")
        self._bars: rich.progress.Progress | None = None
        self._tasks: dict[progress.Progress, rich.progress.TaskID] = {}
        self.addFilter(lambda record: record.name != progress.log.name)
        progress.draw = self._draw

    def write(self, line: str) -> None:
        if bars := self._bars:
            bars.console.out(line, highlight=False)
        else:
            print(line, file=self._screen, flush=True)

    def _draw(self, running: Sequence[progress.Progress]) -> None:
        if not running:
            if self._bars:
                self._bars.stop()
            self._bars, self._tasks = None, {}
            return
        bars = self._bars = self._bars or self._start_bars()
        for ended in self._tasks.keys() - set(running):
            bars.remove_task(self._tasks.pop(ended))
        for each in running:
            if each not in self._tasks:
                self._tasks[each] = bars.add_task(each.doing, total=each.total, figures="")
            figures = each.figures(time.monotonic())
            bars.update(self._tasks[each], completed=each.done, figures=figures)
        bars.refresh()

    def _start_bars(self) -> "rich.progress.Progress":
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=30),
            TextColumn("{task.fields[figures]}", markup=False),
            console=Console(file=self._screen),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        bars.start()
        bars.console.show_cursor()  # or a killed build would leave the shell without one
        return bars
