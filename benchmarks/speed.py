"""Whole builds beside their baselines, on any folder of Parquet files with a `text` column.

    python -m benchmarks.speed CORPUS [--script FILE] [--datatrove PYTHON --tokenizer FILE]

Each build goes into an empty folder. Ours run before and after their baseline; the median counts.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.measure import BIN, Measured, dagster_home, measure, median

HERE = Path(__file__).parent
# In process, like ours: Dagster's default executor would add 2 s to the baseline.
NO_OP = """import dagster as dg
defs = dg.Definitions([dg.asset(lambda: None, name="a")], executor=dg.in_process_executor)
"""


class Bench:
    def __init__(self, corpus: Path, scratch: Path, workers: int) -> None:
        self.corpus, self.scratch, self.workers = corpus, scratch, workers
        self.out = scratch / "out"
        self.env = dagster_home(scratch / "home")

    def fresh(self, *command: object, **env: str) -> Measured:
        shutil.rmtree(self.out, ignore_errors=True)
        return measure(command, self.env | env)

    def flags(self, *more: object) -> list[object]:
        return ["--source", self.corpus, "--out", self.out, "--workers", self.workers, *more]

    def ours(self, *flags: object, **env: str) -> Measured:
        return self.fresh(BIN / "topk", "build", *self.flags(*flags), **env)

    def compare(self, baseline: Callable[[], Measured], rows: dict[str, list[object]]) -> None:
        runs = {name: [self.ours(*flags)] for name, flags in rows.items()}
        theirs = baseline()
        for name, flags in rows.items():
            runs[name] += [self.ours(*flags) for _ in range(2)]
            ours, times = median(runs[name]), sorted(run.seconds for run in runs[name])
            stages = ", ".join(f"{k} {v / ours.seconds:.0%}" for k, v in ours.stages().items())
            print(f"{name}: {ours} against {theirs}: {theirs.seconds / ours.seconds:.1f}x as fast")
            print(f"    three runs from {times[0]:.1f} to {times[-1]:.1f} s; {stages}", flush=True)

    def compile_time(self) -> None:
        cache = {"NUMBA_CACHE_DIR": str(self.scratch / "kernels")}
        cold, warm = (self.ours("--limit", 200_000, **cache) for _ in range(2))
        print(f"compiling: {cold.seconds - warm.seconds:.1f} s, once", flush=True)

    def floor(self) -> None:
        command = [sys.executable, "-m", "benchmarks.floor", self.corpus, self.workers]
        floor, ours = (
            median([run() for _ in range(3)]) for run in (lambda: measure(command), self.ours)
        )
        print(f"floor: {floor}; the k=300 build takes {ours.seconds / floor.seconds:.1f}x that")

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
        ours, theirs = (median(runs) for runs in zip(*pairs, strict=True))
        print(
            f"rerun: {ours} against {theirs}: {ours.seconds / theirs.seconds:.2f}x its time",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--script", type=Path, help="build_topk_dataset.py")
    parser.add_argument("--k", type=int, nargs="+", default=[300, 1000])
    parser.add_argument("--datatrove", type=Path, nargs="+", default=[], help="Pythons with it")
    parser.add_argument("--tokenizer", type=Path, help="a tokenizer.json with <|endoftext|>")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.corpus.absolute(), Path(scratch), args.workers)
        bench.compile_time()
        bench.floor()
        bench.rerun()
        for python in args.datatrove:
            command = [
                python,
                HERE / "datatrove_baseline.py",
                bench.corpus,
                args.tokenizer,
                bench.out,
            ]
            flags = ["--no-vocabulary", "--tokenizer", args.tokenizer]
            bench.compare(
                partial(bench.fresh, *command, args.workers), {f"no vocabulary ({python})": flags}
            )
        for k in args.k if args.script else ():
            rows: dict[str, list[object]] = {f"k={k}": ["--k", k]}
            if k == args.k[0]:
                rows[f"k={k}, original"] = ["--k", k, "--rules", "original"]
            command = [sys.executable, args.script, *bench.flags("--k", k, "--no-upload")]
            bench.compare(partial(bench.fresh, *command), rows)


if __name__ == "__main__":
    main()
