"""Worker processes on this machine."""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from typing import Any

from topk_assets.workers import Result, Task, WorkerKilled
from topk_assets.workers.bundles import in_bundles

# The workers are the parallelism: a thread pool in each would only fight for the same cores.
_ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}
# Otherwise glibc hands each batch's arrays back to the system, and faults them in again.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}
# loky would restart a worker that grows by 300 MB, even if that is a mapped file.
_NO_RESTARTS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
_NO_BARS = {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}  # they would be drawn over the parent's


def usable_cores() -> int:
    """The cores that this process may use, after CPU affinity and container quotas."""
    import loky

    return int(loky.cpu_count())


class Processes:
    """Started on first need and kept for every stage of a build.

    They come from loky, which notices a dead worker and does not import the main program
    (and with it Dagster) again in each.
    """

    def __init__(self, count: int | None = None) -> None:
        self._count = count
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
            yield from in_bundles(self._pool.submit, function, tasks, size)
        except BrokenExecutor:
            raise WorkerKilled(
                "A worker process was killed, most often for lack of memory.\n"
                "Run again, with fewer `workers` if it recurs. Finished shards are kept."
            ) from None

    def warm_up(self, function: Callable[[], object], tasks: int) -> None:
        size = min(self._count or usable_cores(), tasks)
        if size > max(self._pool_size, 1):
            self._start(size)
            for _ in range(size):
                self._pool.submit(_load, function)  # if it fails, so will the tasks

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
        self._pool, self._pool_size = None, 0

    def _start(self, size: int) -> None:
        import loky

        self.close()
        self._pool_size = size
        self._pool = loky.ProcessPoolExecutor(
            size,
            initializer=_set_up_worker,
            initargs=(os.getpid(),),
            env=_ONE_THREAD | _KEEP_MEMORY | _NO_RESTARTS | _NO_BARS,
        )


def _load(function: Callable[[], object]) -> None:
    """What it loads stays, so the collector need never look at it."""
    gc.disable()
    try:
        function()
    finally:
        gc.freeze()
        gc.enable()


class _WithoutPandas:
    """pyarrow imports pandas if it can, for 0.3 s, only to ask whether a list is a Series."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("pandas is not loaded in workers", name=name)


def _set_up_worker(parent: int) -> None:
    """It leaves Ctrl-C to the parent, and does not outlive it after a `kill -9`."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGKILL)

    # Words and edits are many small objects without cycles, so collecting often only costs.
    gc.set_threshold(100_000)
    sys.meta_path.insert(0, _WithoutPandas())
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
