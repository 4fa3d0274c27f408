"""A 5 x 5 sweep beside one default build at its largest k, each as a whole process.

python -m benchmarks.sweep CORPUS [--limit N] [--workers N] [--runs N]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.measure import BIN, measure, median
from benchmarks.speed import Bench

GRID = ["--k", "100,200,300,500,1000", "--max-unk", "0,2,4,8,16"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--limit", type=int, default=0)
    parser.add_argument("--sample", type=int, default=20_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    corpus = args.corpus.absolute()
    sweep = [BIN / "topk", "sweep", "--source", corpus, "--workers", args.workers, *GRID]
    sweep += ["--limit", args.limit]
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(corpus, Path(scratch), args.workers)
        bench.ours("--limit", 2000, "--k", 1000)  # so that no timed run compiles
        rounds = [
            (
                bench.ours("--k", 1000, "--limit", args.limit),
                measure(sweep),
                measure([*sweep, "--sample", args.sample]),
            )
            for _ in range(args.runs)
        ]
    build, *sweeps = (median(runs) for runs in zip(*rounds, strict=True))
    print(f"build at k=1000: {build}")
    for name, ours in zip(("sweep", f"sweep of {args.sample:,} stories"), sweeps, strict=True):
        wall, cpu = ours.seconds / build.seconds, ours.cpu_seconds / build.cpu_seconds
        print(f"{name}: {ours}: {wall:.2f}x the build's time, {cpu:.2f}x its CPU")


if __name__ == "__main__":
    main()
