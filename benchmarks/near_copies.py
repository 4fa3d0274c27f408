"""Near copies: what is found, how fast beside datatrove's MinHash, and what the check costs.

    python -m benchmarks.near_copies STORIES [--datatrove PYTHON] [--costs CORPUS] [--memory CORPUS]

STORIES is a folder of Parquet files with unrelated stories, each of which gets a twin. Ours and
datatrove each run in one process, from Parquet to Parquet, and start-up counts.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import measure, median
from benchmarks.speed import HERE, Bench
from topk_assets.engine.texts import as_texts
from topk_assets.engine.workers import Processes
from topk_assets.stories.copies import Similar, sign
from topk_assets.stories.leaks import StoryFile, find_leaks

_OURS = """import sys
from topk_assets.recipe import Recipe
from topk_assets.assets import steps
from topk_assets.assets.run import open_build
settings = {"source": sys.argv[1], "out": sys.argv[2], "clean": {"near_duplicates": 0.8}}
recipe = Recipe(name="near", workers=1, **settings)
with open_build(recipe, steps(recipe)) as build:
    build.ensure(*(step for step in build.steps if step.name == "stories"))
"""


def twin_of(story: str, random: np.random.Generator, edits: int = 1) -> str:
    words = story.split(" ")
    for place in random.choice(len(words), edits, replace=False):
        words[place] = "indeed"
    return " ".join(words)


def accuracy(stories: list[str], scratch: Path) -> None:
    for edits in (1, 2, 3):
        random = np.random.default_rng(0)
        twins = sign(as_texts([twin_of(story, random, edits) for story in stories]))
        shares = []
        for threshold in (0.8, 0.6):
            index = Similar(scratch, threshold)
            unrelated = index.add_unless_near(sign(as_texts(stories))).sum()
            found = index.add_unless_near(twins).mean()
            shares.append(f"at {threshold}, {found:.2%} found and {unrelated} unrelated dropped")
        print(f"{len(stories):,} twins with {edits} word(s) changed: {'; '.join(shares)}")


def speed(stories: list[str], datatrove: str, scratch: Path) -> None:
    random, corpus = np.random.default_rng(0), scratch / "twins"
    corpus.mkdir()
    texts = stories + [twin_of(story, random) for story in stories]
    pq.write_table(pa.table({"text": texts}), corpus / "train.parquet", row_group_size=1000)
    ours = median([measure([sys.executable, "-c", _OURS, corpus, scratch / n]) for n in "abc"])
    theirs = measure([datatrove, HERE / "datatrove_minhash.py", corpus, scratch / "datatrove"])
    for name, run in ("a", ours), ("datatrove", theirs):
        rows = sum(pq.read_metadata(f).num_rows for f in scratch.glob(f"{name}/data/*.parquet"))
        rows += sum(
            pq.read_metadata(f).num_rows
            for f in scratch.glob(f"{name}/.topk/pending/*/data/*.parquet")
        )
        print(f"{'ours' if run is ours else name}: {run}, kept {rows:,} of {len(texts):,}")
    print(f"{theirs.cpu_seconds / ours.cpu_seconds:.1f}x as fast, by CPU time", flush=True)


def costs(bench: Bench) -> None:
    default = bench.ours()
    patterns = "data/train-*", "leak-check/validation-*"
    files = [[*map(StoryFile, sorted(bench.out.glob(pattern)))] for pattern in patterns]
    find_leaks(Processes(1), bench.scratch, files[0][:1], files[1][:1])  # loads the kernels
    started = time.process_time()
    found = find_leaks(Processes(1), bench.scratch, *files)
    leaks = sum(int((each.is_equal | each.is_near).sum()) for each in found)
    share = (time.process_time() - started) / default.cpu_seconds
    print(f"{bench.corpus.name}: {default}; the check is {share:.1%} of it, and counts {leaks:,}")
    for flags in (["--near-duplicates", 0.8], ["--decontaminate"]):
        run = bench.ours(*flags)
        print("   ", *flags, f"{run}: {run.cpu_seconds / default.cpu_seconds:.2f}x", flush=True)


def memory(corpus: Path, scratch: Path) -> None:
    """Without a vocabulary nearly every story is kept, so the index is at its largest."""
    run = measure([sys.executable, "-c", _OURS, corpus, scratch / "out"])
    print(f"{corpus.name}, every word kept: {run}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stories", type=Path)
    parser.add_argument("--datatrove", help="a Python that has it")
    parser.add_argument("--costs", type=Path, help="a corpus for whole builds")
    parser.add_argument("--memory", type=Path, nargs="+", default=[], help="corpora")
    args = parser.parse_args()
    stories = pq.read_table(args.stories, columns=["text"])["text"].to_pylist()
    with tempfile.TemporaryDirectory() as scratch:
        accuracy(stories, Path(scratch))
        if args.datatrove:
            speed(stories, args.datatrove, Path(scratch))
        if args.costs:
            costs(Bench(args.costs.absolute(), Path(scratch), 2))
    for corpus in args.memory:
        with tempfile.TemporaryDirectory() as scratch:
            memory(corpus, Path(scratch))


if __name__ == "__main__":
    main()
