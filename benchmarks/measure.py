"""Run a command, and measure its whole process tree."""

import os
import resource
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

BIN = Path(sys.executable).parent
# Each stage ends with the last progress line that starts like this.
_STAGE_ENDS = {
    "start-up": "source:",
    "lexicon": "lexicon:",
    "stories": "stories:",
    "tokenizer": "tokenizer:",
}


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    peak_mb: float  # the most anonymous memory that any one process held
    lines: list[tuple[float, str]]

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.0f} s CPU, {self.peak_mb:,.0f} MB)"

    def stages(self) -> dict[str, float]:
        """Seconds by stage of `topk build`, from the times of its progress lines."""
        ends = {
            stage: max(times)
            for stage, mark in _STAGE_ENDS.items()
            if (times := [at for at, line in self.lines if line.startswith(mark)])
        } | {"blocks": self.seconds}
        starts = [0.0, *ends.values()]
        return {
            stage: end - start for (stage, end), start in zip(ends.items(), starts, strict=False)
        }


def measure(command: Sequence[object], env: Mapping[str, str] | None = None) -> Measured:
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    process = psutil.Popen(
        [str(part) for part in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, "HF_HUB_OFFLINE": "1", **(env or {})},
    )
    peak, over = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not over.wait(0.1):
            with suppress(psutil.NoSuchProcess):
                for each in (process, *process.children(recursive=True)):
                    memory = each.memory_info()
                    peak = max(peak, memory.rss - memory.shared)

    threading.Thread(target=watch, daemon=True).start()
    lines = [(time.monotonic() - started, line) for line in process.stdout]
    failed = process.wait()
    seconds, after = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    over.set()
    if failed:
        sys.exit(f"{command} failed:\n{''.join(line for _, line in lines[-30:])}")
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Measured(seconds, cpu, peak / 1e6, lines)


def median(runs: Sequence[Measured]) -> Measured:
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def spread(runs: Sequence[Measured]) -> str:
    seconds = [run.seconds for run in runs]
    return f"{statistics.median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f})"


def ratio(runs: Sequence[Measured], others: Sequence[Measured]) -> str:
    """Of the medians, and of the extremes."""
    above, below = ([run.seconds for run in each] for each in (runs, others))
    middle = statistics.median(above) / statistics.median(below)
    return f"{middle:.2f}x ({min(above) / max(below):.2f} to {max(above) / min(below):.2f})"


def dagster_home(folder: Path) -> dict[str, str]:
    """A set-up instance on disk, as a user has after their first run."""
    folder.mkdir(parents=True)
    (folder / "dagster.yaml").write_text("telemetry: {enabled: false}\n")
    env = {"DAGSTER_HOME": str(folder)}
    measure([BIN / "dagster", "instance", "info"], env)
    return env
