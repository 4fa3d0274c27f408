"""Run a target's rounds in a forked child, each under a cap on memory and on time."""

import json
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple, NoReturn, TextIO

import psutil

from topk_assets.engine.errors import TopkError

MOST_BYTES = 1 << 30  # of data, beyond what the child starts with
MOST_CPU_SECONDS = 5
_MOST_SECONDS = 120  # for a round that waits, and so uses no CPU


class Target(NamedTuple):
    """`run` writes a seeded input at a path of this name, and reads it."""

    file: str
    run: Callable[[Path, Random], None]


class Outcome(NamedTuple):
    kind: str  # read, refused or failed
    detail: str = ""
    cpu_seconds: float = 0
    peak_mb: float = 0


def outcomes(target: Target, seeds: list[str]) -> Iterator[Outcome]:
    """One for each seed. A child that dies fails its round, and a new one takes the rest."""
    done = 0
    while done < len(seeds):
        with tempfile.TemporaryDirectory(prefix="topk-fuzz-") as folder:
            reading, writing = os.pipe()
            sys.stdout.flush()
            if not (child := os.fork()):
                _serve(target, seeds[done:], folder, os.fdopen(writing, "w"))
            os.close(writing)
            with os.fdopen(reading) as lines:
                for line in lines:
                    done += 1
                    yield Outcome(*json.loads(line))
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if done < len(seeds):
            done += 1
            cause = signal.strsignal(-status) if status < 0 else f"status {status}"
            yield Outcome("failed", f"the process ended: {cause}")


def _serve(target: Target, seeds: list[str], folder: str, results: TextIO) -> NoReturn:
    try:
        most = psutil.Process().memory_info().data + MOST_BYTES
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for seed in seeds:
            with tempfile.TemporaryDirectory(dir=folder) as own:
                # Unhandled, these signals end the process even inside native code.
                signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
                signal.alarm(_MOST_SECONDS)
                started = time.process_time()
                kind, detail = _attempt(target, Path(own, target.file), Random(seed))
            peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
            outcome = Outcome(kind, detail, time.process_time() - started, peak_mb)
            print(json.dumps(outcome), file=results, flush=True)
    finally:
        os._exit(1)  # the parent counts the results, and looks at this only if some are missing


def _attempt(target: Target, path: Path, random: Random) -> tuple[str, str]:
    try:
        target.run(path, random)
    except TopkError as error:
        if target.file not in str(error):
            return "failed", f"the error does not name {target.file}: {error!s:.300}"
        return "refused", ""
    except BaseException as error:  # noqa: BLE001 (a Rust panic is not an Exception)
        places = "".join(traceback.format_tb(error.__traceback__, limit=-3))
        return "failed", f"{type(error).__name__}: {error!s:.300}\n{places}"
    return "read", ""
