"""The log on standard error, and how far long work has come: as lines, or on a terminal as bars.

The work only adds to a number. A thread does the telling, so it goes on through one long task.
"""

import atexit
import gc
import logging
import os
import re
import signal
import struct
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self, TypeVar

if TYPE_CHECKING:
    import rich.progress

log = logging.getLogger(__name__)

INTERRUPTED = "Interrupted. Finished work is kept."
SECONDS_A_LINE = 5.0
SECONDS_A_FRAME = 0.2
SECONDS_UNSHOWN = 1.0  # shorter work is never shown

Item = TypeVar("Item")
Batch = TypeVar("Batch", bound=Sized)

# Set by a terminal. It is given all the work that should have a bar just now.
draw: Callable[[Sequence["Progress"]], None] | None = None

# One number, shared with local workers. It has no lock: if an addition is lost, `track` catches up.
rows_done: Any = SimpleNamespace(buf=bytearray(8))  # or a `SharedMemory`

_running: list["Progress"] = []
_lock = threading.RLock()
_teller: threading.Thread | None = None
_interrupted = threading.Event()


@dataclass(eq=False)
class Progress:
    """A context manager. Add to `done`, or give `poll` to have it asked for."""

    doing: str
    total: float | None = None
    unit: str = ""
    poll: Callable[[], float] | None = None
    has_bar: bool = True  # false where a library draws its own
    done: float = 0
    started: float = field(default_factory=time.monotonic)

    def __enter__(self) -> Self:
        global _teller
        with _lock:
            _running.append(self)
            if _teller is None:
                _teller = threading.Thread(target=_tell, daemon=True)
                _teller.start()
        return self

    def __exit__(self, *_: object) -> None:
        with _lock:
            if self in _running:
                _running.remove(self)
                _draw()

    def figures(self, now: float) -> str:
        """
        >>> Progress("reading", 9000, "rows", done=3000, started=0).figures(now=2)
        '3,000 of 9,000 rows, 1,500/s, 0:00:04 left'
        >>> Progress("learning", started=0).figures(now=61)
        '0:01:01 so far'
        """
        seconds, parts = now - self.started, []
        if self.total or self.done:
            of_total = f" of {self.total:,.0f}" if self.total else ""
            parts.append(f"{self.done:,.0f}{of_total} {self.unit}")
        if rate := self.done / seconds:
            parts.append(f"{rate:,.0f}/s" if rate >= 10 else f"{rate:.2g}/s")
        if rate and self.total and self.done < self.total:
            parts.append(f"{timedelta(seconds=round((self.total - self.done) / rate))} left")
        else:
            parts.append(f"{timedelta(seconds=round(seconds))} so far")
        return ", ".join(parts)


def track(results: Iterable[Item], doing: str, sizes: Iterable[float], unit: str) -> Iterator[Item]:
    """The results as they come. `sizes` has the amount of work behind each, in `unit`.

    Work in "rows" also moves between results, with each batch that a task takes from `counted`.
    """
    amounts, ended, before = list(sizes), 0.0, _rows_done()
    total = sum(amounts)

    def done() -> float:
        seen = _rows_done() - before if unit == "rows" else 0
        return min(max(seen, ended), total)

    with Progress(doing, total, unit, poll=done) as progress:
        for number, (result, amount) in enumerate(zip(results, amounts, strict=True), start=1):
            if _interrupted.is_set():
                raise KeyboardInterrupt
            ended += amount
            if number == len(amounts):
                progress.__exit__()  # a caller that knows the count never asks for more
            yield result


def counted(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The rows of a batch are done once the next is asked for."""
    for batch in batches:
        yield batch
        struct.pack_into("q", rows_done.buf, 0, _rows_done() + len(batch))


def _rows_done() -> int:
    return int(struct.unpack_from("q", rows_done.buf)[0])


def track_each(items: Collection[Item], doing: str, unit: str) -> Iterator[Item]:
    """For a loop whose body does the work."""
    with Progress(doing, len(items), unit) as progress:
        for item in items:
            yield item
            progress.done += 1


def track_files(results: Iterable[Item], doing: str, count: int) -> Iterator[Item]:
    return track(results, doing, [1] * count, "files")


def end_all() -> None:
    """After an error, whose traceback can keep an unfinished `track` alive."""
    with _lock:
        _running.clear()
        _draw()


def _long_running() -> list[Progress]:
    return [each for each in _running if time.monotonic() - each.started > SECONDS_UNSHOWN]


def _draw() -> None:
    if draw:
        draw([each for each in _long_running() if each.has_bar])


def _tell() -> None:
    global _teller
    told = busy = time.monotonic()
    while True:
        time.sleep(SECONDS_A_FRAME)
        with _lock:
            if not _running:
                # It waits for more work, or a row of stages of four seconds each would be silent.
                if time.monotonic() - busy < SECONDS_A_LINE:
                    continue
                _teller = None
                return
            busy = time.monotonic()
            for each in _running:
                each.done = each.poll() if each.poll else each.done
            _draw()
            now = time.monotonic()
            shown = _long_running()
            if shown and now - told >= SECONDS_A_LINE:
                told = now
                log.info("; ".join(f"{each.doing}: {each.figures(now)}" for each in shown))


def remember_ctrl_c() -> None:
    """For a command. A call into numba can swallow the exception, so `track` raises it again."""

    def interrupt(*_: object) -> None:
        _interrupted.set()
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)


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
        global draw
        super().__init__()
        # During a run, Dagster points standard error at a file.
        self._screen = os.fdopen(os.dup(sys.stderr.fileno()), "w", errors="backslashreplace")
        self._bars: rich.progress.Progress | None = None
        self._tasks: dict[Progress, rich.progress.TaskID] = {}
        self.addFilter(lambda record: record.name != log.name)
        draw = self._draw

    def write(self, line: str) -> None:
        if bars := self._bars:
            bars.console.out(line, highlight=False)
        else:
            print(line, file=self._screen, flush=True)

    def _draw(self, running: Sequence[Progress]) -> None:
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
            bars.update(
                self._tasks[each],
                description=each.doing,
                total=each.total,
                completed=each.done,
                figures=figures,
            )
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
