"""Whole builds beside the research script and beside bare gigatoken.

    python -m benchmarks.headline CORPUS --script build_topk_dataset.py \\
        --gigatoken bare_gigatoken.py --tokenizer tokenizer.json

CORPUS is a folder with one Parquet file that has a `text` column. Each build goes into an empty
folder. Three runs of each of ours take turns with three of bare gigatoken and two of the script,
which is slow. A row whose baseline is not given is timed alone.
"""

import argparse
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.corpora import parquet_file
from benchmarks.measure import OUT, Failed, Measured, Runner, existing, print_header, print_row
from topk_assets.engine.workers import usable_cores

RUNS, RUNS_OF_THE_SCRIPT = 3, 2
SCRIPT, GIGATOKEN = "The research script", "Bare gigatoken"
# A stage ends with the first line of output that starts like this, and the last with the process.
STAGES = {
    "Start-up": "source:",
    "Lexicon": "lexicon:",
    "Stories": "stories:",
    "Leaks and tokenizer": "tokenizer:",
    "Blocks": "timed:",
}
LAST_STAGE = "Dagster's record"

Runs = dict[str, list[Measured]]


def plan(runner: Runner, args: argparse.Namespace) -> dict[str, Callable[[], Measured]]:
    """One turn, in order."""
    build, python = partial(runner.build, args.corpus), partial(runner.run, sys.executable)
    passages = {key: value for key, value in runner.recommended.items() if key != "max_unk"}
    passages |= {"keep": "passages", "max_unk_share": 0.05}
    turn = {
        "k=300, as `topk init` has it": partial(build, vocabulary=runner.recommended),
        "The same with passages": partial(build, vocabulary=passages),
        "k=300 with no substitutes": partial(build, vocabulary={"k": 300}),
    }
    if args.tokenizer:
        turn["No vocabulary, a given tokenizer"] = partial(build, tokenizer=str(args.tokenizer))
    else:
        turn["No vocabulary, a trained tokenizer"] = build
    if args.gigatoken:
        files = parquet_file(args.corpus), args.tokenizer, OUT
        turn[GIGATOKEN] = partial(python, args.gigatoken, *files)
    if args.script:
        flags = "--source", args.corpus, "--out", OUT, "--workers", usable_cores(), "--k", 300
        turn[SCRIPT] = partial(python, args.script, *flags, "--no-upload")
    return turn


def take_turns(turn: dict[str, Callable[[], Measured]]) -> Runs:
    runs: Runs = defaultdict(list)
    for number in range(1, RUNS + 1):
        for name, work in turn.items():
            if name != SCRIPT or number <= RUNS_OF_THE_SCRIPT:
                run = work()
                shutil.rmtree(run.out.parent)
                runs[name].append(run)
                print(f"{name}, run {number}: {run}", flush=True)
    return dict(runs)


def print_times(ours: Runs, baselines: Runs) -> None:
    memory = ["Largest process", "All processes", "All of the baseline's"]
    print_header(["Work", "Baseline"], ["Ours", "Its time", "Ratio", *memory])
    for name, runs in ours.items():
        baseline = GIGATOKEN if name.startswith("No vocabulary") else SCRIPT
        peak = f"{max(run.peak_mb for run in runs):,.0f} MB"
        if not (theirs := baselines.get(baseline)):
            print_row(name, "", _time(runs), "", "", peak, _total_memory(runs), "")
            continue
        if baseline == SCRIPT:
            ratio = f"{_ratio(theirs, runs, digits=1)} as fast"
        else:
            ratio = f"{_ratio(runs, theirs, digits=2)} its time"
        times = _time(runs), _time(theirs), ratio
        print_row(name, baseline, *times, peak, _total_memory(runs), _total_memory(theirs))


def print_stages(ours: Runs) -> None:
    """Of each row's median run."""
    print_header(["Work"], [*STAGES, LAST_STAGE])
    for name, runs in ours.items():
        run, shares, start = sorted(runs, key=lambda run: run.seconds)[len(runs) // 2], [], 0.0
        for mark in STAGES.values():
            end = next((at for at, line in run.lines if line.startswith(mark)), None)
            shares.append(f"{(end - start) / run.seconds:.0%}" if end else "")
            start = end or start
        print_row(name, *shares, f"{1 - start / run.seconds:.0%}")


def _time(runs: list[Measured]) -> str:
    seconds = [run.seconds for run in runs]
    return f"{median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f})"


def _ratio(runs: list[Measured], others: list[Measured], digits: int) -> str:
    """Of the medians, and of the extremes."""
    above, below = ([run.seconds for run in each] for each in (runs, others))
    ratios = median(above) / median(below), min(above) / max(below), max(above) / min(below)
    return "{}× ({} to {})".format(*(f"{ratio:.{digits}f}" for ratio in ratios))


def _total_memory(runs: list[Measured]) -> str:
    return f"{max(run.total_mb for run in runs):,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=existing)
    parser.add_argument("--script", type=existing, help="build_topk_dataset.py")
    parser.add_argument("--gigatoken", type=existing, help="bare_gigatoken.py")
    parser.add_argument("--tokenizer", type=existing, help="GPT-2's tokenizer.json")
    args = parser.parse_args()
    if args.gigatoken and not args.tokenizer:
        parser.error("--gigatoken needs --tokenizer")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            ours = take_turns(plan(Runner(Path(scratch)), args))
    except Failed as error:
        sys.exit(str(error))
    baselines = {name: ours.pop(name) for name in (SCRIPT, GIGATOKEN) if name in ours}
    print_times(ours, baselines)
    print_stages(ours)


if __name__ == "__main__":
    main()
