"""What many shards cost: the same stories in one shard, and in shards of 100 and of 10.

    python -m benchmarks.shards CORPUS [--sizes 100 10] [--rounds 3]

Each build has an empty folder and a Dagster history of its own, on disk. The cases take turns, and
the time is the CPU time of the whole process tree.
"""

import argparse
import statistics
import tempfile
from itertools import pairwise
from pathlib import Path

from benchmarks.measure import BIN, Measured, dagster_home, measure


def build(corpus: Path, stories: int, shard_size: int, workers: int) -> Measured:
    with tempfile.TemporaryDirectory() as scratch:
        flags = ["--limit", stories, "--shard-size", shard_size, "--workers", workers]
        command = [BIN / "topk", "build", "--source", corpus, "--out", Path(scratch, "out"), *flags]
        return measure(command, dagster_home(Path(scratch, "home")))


def longest_silence(run: Measured) -> float:
    times = [0.0, *(at for at, _ in run.lines), run.seconds]
    return max(later - earlier for earlier, later in pairwise(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--stories", type=int, default=20_000)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 10])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    runs = {size: list[Measured]() for size in (args.stories, *args.sizes)}
    build(args.corpus, args.stories, args.stories, args.workers)  # compiles the kernels
    for _ in range(args.rounds):
        for size, measured in runs.items():
            measured.append(build(args.corpus, args.stories, size, args.workers))
            print(f"shards of {size:,}: {measured[-1].cpu_seconds:.1f} s CPU", flush=True)
    one = statistics.median(run.cpu_seconds for run in runs[args.stories])
    for size, measured in runs.items():
        times = sorted(run.cpu_seconds for run in measured)
        middle = statistics.median(times)
        print(
            f"{-(-args.stories // size):,} shard(s): {middle:.1f} s CPU "
            f"({times[0]:.1f} to {times[-1]:.1f}), {middle / one:.2f}x one shard; "
            f"at most {max(map(longest_silence, measured)):.1f} s without a line"
        )


if __name__ == "__main__":
    main()
