"""What substitutes, passages and a study cost, beside plain builds in the same run.

python -m benchmarks.features CORPUS [--limit N] [--workers N] [--runs N]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.measure import Measured, median
from benchmarks.speed import Bench

BROADER = ["--substitute", "broader", "--substitute-names"]
KEEPING_MORE = {
    "synonyms": ["--substitute", "synonyms"],
    "broader, with names": BROADER,
    "and passages": [*BROADER, "--keep", "passages", "--max-unk-share", "0.05"],
}
ARMS = [["--k", "200"], ["--k", "300"], ["--k", "1000"], ["--no-vocabulary"]]
STUDY = ["--k", "200,300,1000", "--control"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--limit", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--runs", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.corpus.absolute(), Path(scratch), args.workers)

        def timed(flags: list[str]) -> Measured:
            return median([bench.ours(*flags, "--limit", args.limit) for _ in range(args.runs)])

        bench.ours("--limit", 5000, *KEEPING_MORE["and passages"])  # so that no timed run compiles
        arms = [timed(flags) for flags in ARMS]
        print(f"k=300: {(plain := arms[1])}")
        for name, flags in KEEPING_MORE.items():
            print(
                f"{name}: {(run := timed(flags))}: {run.seconds / plain.seconds:.2f}x", flush=True
            )
        four = sum(arm.seconds for arm in arms)
        print(f"four builds: {four:.1f} s, at most {max(arm.peak_mb for arm in arms):,.0f} MB")
        for match in "tokens", "stories":
            run = timed([*STUDY, "--match", match])
            print(f"a study, by {match}: {run}: {run.seconds / four:.0%} of those", flush=True)


if __name__ == "__main__":
    main()
