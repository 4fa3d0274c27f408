"""Run a command as a user would, measure its whole process tree, and print figures as Markdown."""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import yaml

CHECKOUT = Path(__file__).resolve().parents[1]
BIN = Path(sys.executable).parent
TOPK = BIN / "topk"
OUT = "<a new folder>"  # stands for one in a command


class Failed(Exception):
    pass


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    peak_mb: float  # the most anonymous memory that any one process held
    total_mb: float  # and that all held together
    lines: list[tuple[float, str]]  # of its output, each with its time
    out: Path

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} s of CPU, {self.peak_mb:,.0f} MB"


class Runner:
    """It has a Dagster history on disk, as a user has after their first run."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.env = os.environ | {"DAGSTER_HOME": str(self.folder()), "HF_HUB_OFFLINE": "1"}
        self.env["PYTHONPATH"] = str(CHECKOUT)
        self.env.pop("OMP_NUM_THREADS", None)  # the defaults are what is measured
        Path(self.env["DAGSTER_HOME"], "dagster.yaml").write_text("telemetry: {enabled: false}\n")
        self.run(BIN / "dagster", "instance", "info")
        subprocess.run([TOPK, "init"], cwd=scratch, check=True, stdout=subprocess.DEVNULL)
        self.recommended = yaml.safe_load((scratch / "topk.yaml").read_text())["vocabulary"]

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def recipe(self, source: Path, **keys: Any) -> Path:
        path = self.folder() / "recipe.yaml"
        path.write_text(yaml.safe_dump({"name": "timed", "source": str(source), **keys}))
        return path

    def build(self, source: Path, **keys: Any) -> Measured:
        return self.run(TOPK, "build", self.recipe(source, **keys), "--out", OUT)

    def run(self, *command: object, **env: str) -> Measured:
        """In a new folder. If it had to compile one of the package's kernels, it runs again."""
        before, run = _kernels(), self._run(command, env)
        if _kernels() == before:
            return run
        shutil.rmtree(run.out.parent)
        return self._run(command, env)

    def _run(self, command: tuple[object, ...], env: dict[str, str]) -> Measured:
        out = self.folder() / "out"
        words = [str(word).replace(OUT, str(out)) for word in command]
        env = {name: value.replace(OUT, str(out)) for name, value in env.items()}
        cpu, started = _cpu_of_children(), time.monotonic()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with psutil.Popen(words, cwd=out.parent, env=self.env | env, **pipes) as process:
            held, over = [[0.0]], threading.Event()
            threading.Thread(target=_watch, args=(process, held, over), daemon=True).start()
            lines = [(time.monotonic() - started, line) for line in process.stdout]
        seconds, cpu = time.monotonic() - started, _cpu_of_children() - cpu
        over.set()
        if process.returncode:
            said = "".join(line for _, line in lines[-30:])
            raise Failed(f"{' '.join(words)} ended with status {process.returncode}:\n{said}")
        return Measured(seconds, cpu, max(map(max, held)), max(map(sum, held)), lines, out)


def _kernels() -> dict[Path, float]:
    return {path: path.stat().st_mtime for path in (CHECKOUT / "topk_assets").rglob("*.nbi")}


def _cpu_of_children() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _watch(process: psutil.Process, held: list[list[float]], over: threading.Event) -> None:
    while not over.wait(0.1):
        with suppress(psutil.NoSuchProcess):
            every = [each.memory_info() for each in (process, *process.children(recursive=True))]
            held.append([(memory.rss - memory.shared) / 1e6 for memory in every])


def existing(text: str) -> Path:
    """For a command's arguments."""
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).absolute()


def print_header(words: list[str], figures: list[str]) -> None:
    print()
    print_row(*words, *figures)
    print("|" + "---|" * len(words) + "--:|" * len(figures), flush=True)


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
