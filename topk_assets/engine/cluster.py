"""The workers of a Dask scheduler, which share the output folder and any local source."""

import hashlib
import logging
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from topk_assets.engine.errors import TopkError, missing_extra
from topk_assets.engine.workers import Result, Task, WorkerKilled

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10
WAIT_FOR_WORKERS_SECONDS = 600
_LIBRARIES = ("ftfy", "lemminflect", "numpy", "pyarrow", "tokenizers")


@cache
def installed_version() -> dict[str, str]:
    """What decides a worker's bytes. Read once: a worker keeps the code that it first loaded."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return {"topk_assets": digest.hexdigest()[:12]} | {n: metadata.version(n) for n in _LIBRARIES}


class Cluster:
    """`marker` is a path that exists only in the shared folder, and only during this build."""

    def __init__(self, address: str, marker: Callable[[], Path]) -> None:
        self._address, self._marker = address, marker
        self._client: Any = None

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        if not tasks:
            return
        if self._client is None:
            self._connect()
        from distributed import KilledWorker, wait

        # Pickled here, so that a worker is checked before it has to unpickle our classes.
        payloads = [pickle.dumps((function, task)) for task in tasks]
        futures = self._client.map(self._guarded, payloads, pure=False)
        waiting = {future: number for number, future in enumerate(futures)}
        results: dict[int, Result] = {}
        del futures
        try:
            for wanted in range(len(tasks)):
                # Results are fetched as they end: one left on a worker would die with it.
                while wanted not in results:
                    try:
                        with self._client.as_current():
                            ended = wait(list(waiting), 2, return_when="FIRST_COMPLETED").done
                    except TimeoutError:
                        self._wait_for_workers()
                        continue
                    for future in ended:
                        problem, results[waiting[future]] = future.result()
                        if problem:
                            raise TopkError(problem)
                        del waiting[future]
                yield results.pop(wanted)
        except KilledWorker:
            raise WorkerKilled(
                "One task killed several Dask workers in turn, most likely for lack of memory.\n"
                "Give each worker thread 1.5 GB. Finished shards are kept."
            ) from None
        except _lost_errors():
            raise self._unreachable("The connection was lost") from None

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def _connect(self) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise missing_extra("A `scheduler`", "dask") from None
        try:
            self._client = Client(self._address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise self._unreachable(str(error).splitlines()[0].rstrip(".")) from None
        self._guarded = _guard(installed_version(), str(self._marker()))
        self._wait_for_workers()
        for problem, _ in self._client.run(self._guarded, None).values():
            if problem:
                raise TopkError(problem)

    def _wait_for_workers(self) -> None:
        deadline, told = time.monotonic() + WAIT_FOR_WORKERS_SECONDS, False
        while not self._client.nthreads():
            if time.monotonic() > deadline:
                raise TopkError(
                    f"The Dask scheduler at {self._address} has had no worker for "
                    f"{WAIT_FOR_WORKERS_SECONDS} s.\nStart some with `dask worker {self._address}`."
                )
            if not told:
                log.warning("The Dask scheduler at %s has no workers. Waiting.", self._address)
                told = True
            time.sleep(0.5)

    def _unreachable(self, cause: str) -> TopkError:
        return TopkError(
            f"Cannot reach the Dask scheduler at {self._address}. {cause}.\n"
            "Start it with `dask scheduler`, correct `scheduler` (--scheduler), or leave that out "
            "to build on this machine."
        )


def _lost_errors() -> tuple[type[BaseException], ...]:
    from concurrent.futures import CancelledError

    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    return CancelledError, ClosedClientError, CommClosedError, ConnectionError


def _guard(version: dict[str, str], marker: str) -> Callable[[bytes | None], tuple[str, Any]]:
    """A closure travels by value, so it also runs where the package is missing or different.

    It guards every task, because workers can join at any time.
    """

    def guarded(payload: bytes | None) -> tuple[str, Any]:
        import os
        import socket
        import sys

        worker = f"The Dask worker on {socket.gethostname()} (process {os.getpid()})"
        fix = "Install the same versions there and restart it."
        if not os.path.isdir(marker):
            folder = marker.split("/.topk/")[0]
            return f"{worker} cannot see {folder}.\nSet `out` to a folder that all share.", None
        try:
            from topk_assets.engine.cluster import installed_version
        except ImportError:
            return f"{worker} has no matching topk_assets in {sys.prefix}.\n{fix}", None
        for name, theirs in installed_version().items():
            if theirs != version.get(name):
                return f"{worker} has {name} {theirs}, not {version.get(name)}.\n{fix}", None
        if payload is None:
            return "", None
        function, task = pickle.loads(payload)
        return "", function(task)

    return guarded
