"""A map over tasks, on this machine's processes. `cluster.py` has the same on Dask.

Tasks carry paths and row ranges, so no corpus text crosses a process. A task may run twice, so
it writes only to its own scratch files.
"""

import functools
import gc
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from multiprocessing.shared_memory import SharedMemory
from statistics import median
from typing import Any, Protocol, TypeVar

from topk_assets.engine import progress
from topk_assets.engine.errors import TopkError

Task = TypeVar("Task")
Result = TypeVar("Result")
Chore = Callable[[], object]

_ALONE = 16  # tasks for each worker. The first quarter are timed while the others keep it busy.
_SECONDS_A_BUNDLE = 0.05
_MOST_IN_A_BUNDLE = 16  # since later tasks may be far longer than those that were timed

# The workers are the parallelism: a thread pool in each would only fight for the same cores.
_ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}
# Otherwise glibc and Arrow hand each batch's arrays back to the system, and fault them in again.
_KEEP_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
# loky would restart a worker that grows by 300 MB, even if that is a mapped file.
_NO_RESTARTS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
_NO_BARS = {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}  # they would be drawn over the parent's


class WorkerKilled(TopkError):
    """A caller that knows what the tasks were reading can add that."""


class Workers(Protocol):
    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        """The results in the order of `tasks`."""

    def close(self) -> None: ...


class Processes:
    """Started on first need and kept for every stage of a build.

    They come from loky, which notices a dead worker and does not import the main program
    (and with it Dagster) again in each.
    """

    def __init__(self, count: int | None = None, meanwhile: Chore = lambda: None) -> None:
        """`meanwhile` is called whenever this process begins to wait for the others."""
        self._count, self._meanwhile = count, meanwhile
        self._pool: Any = None
        self._pool_size = 0

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        size = min(self._count or usable_cores(), len(tasks))
        if size <= 1 and self._pool is None:
            yield from map(function, tasks)
            return
        if size > self._pool_size:
            self._start(size)
        try:
            yield from in_bundles(self._pool.submit, function, tasks, size, self._meanwhile)
        except BrokenExecutor:
            raise WorkerKilled(
                "A worker process was killed, most often for lack of memory.\n"
                "Run again, with fewer `workers` if it recurs. Finished shards are kept."
            ) from None

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._rows_done.unlink()  # it can still be added to here
        self._pool, self._pool_size = None, 0

    def _start(self, size: int) -> None:
        import loky

        self.close()
        self._pool_size = size
        shared: Any = SharedMemory(create=True, size=8)
        shared.buf[:8] = progress.rows_done.buf[:8]
        progress.rows_done = self._rows_done = shared
        self._pool = loky.ProcessPoolExecutor(
            size,
            initializer=_set_up_worker,
            initargs=(os.getpid(), self._rows_done),
            env=_ONE_THREAD | _KEEP_MEMORY | _NO_RESTARTS | _NO_BARS,
        )


def usable_cores() -> int:
    """The cores that this process may use, after CPU affinity and container quotas."""
    import loky

    return int(loky.cpu_count())


def in_bundles(
    submit: Callable[..., Future[tuple[list[Result], float]]],
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    workers: int,
    meanwhile: Chore = lambda: None,
) -> Iterator[Result]:
    """The results in order. Sending a task costs a millisecond, so short ones go together."""
    alone, times = _ALONE * workers, []
    # Popped as they are read, so that finished results do not pile up.
    futures = deque(submit(_run, function, [task]) for task in tasks[:alone])
    meanwhile()
    while futures:
        results, seconds = futures.popleft().result()
        times.append(seconds)
        if len(times) == alone // 4:
            size = min(int(_SECONDS_A_BUNDLE / median(times)) or 1, _MOST_IN_A_BUNDLE)
            starts = range(alone, len(tasks), size)
            futures += (submit(_run, function, tasks[start : start + size]) for start in starts)
        yield from results


def _run(function: Callable[[Task], Result], tasks: Sequence[Task]) -> tuple[list[Result], float]:
    started = time.perf_counter()
    return list(map(function, tasks)), time.perf_counter() - started


def reused(make: Callable[..., Result]) -> Callable[..., Result]:
    """Keep the last result between tasks, one for each thread of a Dask worker."""
    kept = threading.local()

    @functools.wraps(make)
    def get(*arguments: Hashable) -> Result:
        if getattr(kept, "arguments", None) != arguments:
            kept.result, kept.arguments = make(*arguments), arguments
        result: Result = kept.result
        return result

    return get


class _WithoutPandas:
    """pyarrow imports pandas if it can, for 0.3 s, only to ask whether a list is a Series."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("pandas is not loaded in workers", name=name)


def _set_up_worker(parent: int, rows_done: SharedMemory) -> None:
    """It leaves Ctrl-C to the parent, and does not outlive it after a `kill -9`."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGKILL)

    progress.rows_done = rows_done
    # Words and edits are many small objects without cycles, so collecting often only costs.
    gc.set_threshold(100_000)
    sys.meta_path.insert(0, _WithoutPandas())
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
