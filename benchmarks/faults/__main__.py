"""python -m benchmarks.faults [--rounds 50] [--seed 0] [--fault ...] [--recipe ...]

Linux only. Exits with 1 if any round broke a promise.
"""

import argparse
import gc
import os
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, chdir
from itertools import product
from pathlib import Path
from random import Random

from benchmarks.faults import disk
from benchmarks.faults.bench import Bench, Broken
from benchmarks.faults.corpora import CORPORA
from benchmarks.faults.rounds import FAULTS, NEED_MOUNTS, Result, play


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=50, help="of each fault, for each recipe")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fault", nargs="+", choices=FAULTS, default=[*FAULTS])
    parser.add_argument("--recipe", nargs="+", choices=CORPORA, default=[*CORPORA])
    options = parser.parse_args()
    if has_mounts := bool(NEED_MOUNTS.intersection(options.fault)):
        disk.enter_namespace()
    os.environ.pop("DAGSTER_HOME", None)
    # A thread pool does not survive a fork.
    os.environ["TOKENIZERS_PARALLELISM"] = "false"

    results: dict[tuple[str, str], list[Result | None]] = defaultdict(list)
    with ExitStack() as stack:
        stack.callback(_summarize, results)  # after Ctrl-C too
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="topk-faults-"))
        stack.enter_context(chdir(folder))
        Path("disk").mkdir()
        os.environ["TOPK_CACHE"] = str(Path("loader-cache").absolute())
        if has_mounts:
            stack.enter_context(disk.small_disk(Path("disk").absolute()))
        for fault, recipe, result in _play_all(options):
            results[fault, recipe].append(result)
    sys.exit(any(None in each for each in results.values()))


def _play_all(options: argparse.Namespace) -> Iterator[tuple[str, str, Result | None]]:
    benches = {recipe: Bench(recipe) for recipe in options.recipe}
    gc.freeze()  # or each child's collector copies every page
    for number, fault, recipe in product(range(options.rounds), options.fault, options.recipe):
        name, result = f"{fault} {recipe} round {number}", None
        try:
            result = play(benches[recipe], fault, number, Random(f"{options.seed} {name}"))
        except Broken as problem:
            print(f"BROKEN: {name}: {problem}", file=sys.stderr)
        else:
            print(f"{name}: {result}", file=sys.stderr)
        yield fault, recipe, result


def _summarize(results: dict[tuple[str, str], list[Result | None]]) -> None:
    print(
        "| Fault | Recipe | Rounds | Broken | Stopped the build | `verify` | Mirror | Stages hit |"
    )
    print("|---" * 8 + "|")
    for (fault, recipe), every in results.items():
        held = [result for result in every if result]
        counts = len(every), len(every) - len(held), sum(result.stopped for result in held)
        verified, stages = _tally([r.verified for r in held]), _tally([r.stage for r in held])
        mirrored = _tally([r.mirrored for r in held if r.mirrored])
        print("|", *(f"{cell} |" for cell in (fault, recipe, *counts, verified, mirrored, stages)))
    print(f"{sum(os.times()[:4]):.0f} s of CPU")


def _tally(values: list[str]) -> str:
    return ", ".join(f"{value} {count}" for value, count in sorted(Counter(values).items()))


if __name__ == "__main__":
    main()
