"""Whole builds beside their baselines, on any folder of Parquet files with a `text` column.

    python -m benchmarks.speed CORPUS [--script FILE] [--datatrove PYTHON --tokenizer FILE]

Each build goes into an empty folder. Ours and its baseline take turns, and the medians count.
With neither baseline, it measures compiling, the floor and an unchanged rerun.
"""

import argparse
import math
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.measure import BIN, Measured, dagster_home, measure, median, ratio, spread

HERE = Path(__file__).parent
# In process, like ours: Dagster's default executor would add 2 s to the baseline.
NO_OP = """import dagster as dg
defs = dg.Definitions([dg.asset(lambda: None, name="a")], executor=dg.in_process_executor)
"""


class Bench:
    def __init__(self, corpus: Path, scratch: Path, workers: int, turns: int = 2) -> None:
        self.corpus, self.scratch, self.workers, self.turns = corpus, scratch, workers, turns
        self.out = scratch / "out"
        self.env = dagster_home(scratch / "home")

    def fresh(self, *command: object, **env: str) -> Measured:
        shutil.rmtree(self.out, ignore_errors=True)
        return measure(command, self.env | env)

    def flags(self, *more: object) -> list[object]:
        return ["--source", self.corpus, "--out", self.out, "--workers", self.workers, *more]

    def ours(self, *flags: object, **env: str) -> Measured:
        return self.fresh(BIN / "topk", "build", *self.flags(*flags), **env)

    def compare(self, name: str, flags: list[object], baseline: Callable[[], Measured]) -> None:
        """Ours runs first and last, so once more than the baseline."""
        ours, theirs = [self.ours(*flags)], []
        for _ in range(self.turns):
            theirs.append(baseline())
            ours.append(self.ours(*flags))
            print(f"    {theirs[-1]}, then ours {ours[-1]}", flush=True)
        typical = median(ours)
        stages = ", ".join(f"{k} {v / typical.seconds:.0%}" for k, v in typical.stages().items())
        print(f"{name}: {spread(ours)} against {spread(theirs)}: {ratio(theirs, ours)} as fast")
        print(f"    {stages}; {typical.peak_mb:,.0f} MB", flush=True)

    def compile_time(self) -> None:
        cache = {"NUMBA_CACHE_DIR": str(self.scratch / "kernels")}
        cold, warm = (self.ours("--limit", 200_000, **cache) for _ in range(2))
        print(f"compiling: {cold.seconds - warm.seconds:.1f} s, once", flush=True)

    def floor(self) -> None:
        command = [sys.executable, "-m", "benchmarks.floor", self.corpus, self.workers]
        floor, ours = zip(*((measure(command), self.ours()) for _ in range(3)), strict=True)
        print(f"floor: {spread(floor)}; the k=300 build takes {ratio(ours, floor)} that")

    def rerun(self) -> None:
        recipe = self.scratch / "recipe.yaml"
        recipe.write_text(f"name: a\nsource: {self.corpus}\nvocabulary: {{}}\nout: {self.out}\n")
        (no_op := self.scratch / "no_op.py").write_text(NO_OP)
        materialize = [BIN / "dagster", "asset", "materialize", "--select"]
        env = self.env | {"TOPK_RECIPE": str(recipe)}
        self.fresh(*materialize, "blocks512", **env)
        commands = (
            [*materialize, "blocks512", "-m", "topk_assets"],
            [*materialize, "a", "-f", no_op],
        )
        pairs = [[measure(command, env) for command in commands] for _ in range(5)]
        ours, theirs = zip(*pairs, strict=True)
        print(f"rerun: {spread(ours)} against {spread(theirs)}: {ratio(ours, theirs)} its time")

    def a_file_for_each_core(self) -> Path:
        """datatrove divides its work by file."""
        (folder := self.scratch / "divided").mkdir()
        table = pq.read_table(self.corpus, columns=["text"])
        rows = math.ceil(len(table) / self.workers)
        for number in range(self.workers):
            part, path = table.slice(number * rows, rows), folder / f"train-{number}.parquet"
            pq.write_table(part, path, row_group_size=1024, compression="zstd")
        return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--script", type=Path, help="build_topk_dataset.py")
    parser.add_argument("--k", type=int, nargs="+", default=[300, 1000])
    parser.add_argument("--datatrove", type=Path, help="a Python that has it")
    parser.add_argument("--tokenizer", type=Path, help="a tokenizer.json with <|endoftext|>")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--turns", type=int, default=2, help="runs of each baseline")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.corpus.absolute(), Path(scratch), args.workers, args.turns)
        bench.ours("--limit", 200_000)  # so that no timed run compiles
        if not (args.script or args.datatrove):
            bench.compile_time()
            bench.floor()
            bench.rerun()
        for k in args.k if args.script else ():
            command = [sys.executable, args.script, *bench.flags("--k", k, "--no-upload")]
            bench.compare(f"k={k}", ["--k", k], partial(bench.fresh, *command))
        if args.datatrove:
            bench.corpus = bench.a_file_for_each_core()
            command = [args.datatrove, HERE / "datatrove_baseline.py", bench.corpus, args.tokenizer]
            flags = ["--no-vocabulary", "--tokenizer", args.tokenizer]
            baseline = partial(bench.fresh, *command, bench.out, args.workers)
            bench.compare("no vocabulary", flags, baseline)


if __name__ == "__main__":
    main()
