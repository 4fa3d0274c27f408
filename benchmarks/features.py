"""Every feature, through the interface that users call, beside a baseline in the same run.

    python -m benchmarks.features CORPUS [--only NAME...]
    python -m benchmarks.features CORPUS --only scale --larger CORPUS [--tokenizer FILE]

CORPUS is a folder with one Parquet file that has a `text` column. Each row is run once on a small
and once on a large part of it. A ratio is our time over the baseline's, so lower is better.
`scale` builds all of both corpora, and compares the time a story.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from benchmarks.bench import K300, Bench
from benchmarks.corpora import distinct_words, first_stories, one_document, parquet_file
from benchmarks.measure import (
    OUT,
    TOPK,
    Failed,
    Measured,
    Runner,
    existing,
    print_header,
    print_row,
)
from topk_assets.engine.workers import usable_cores

Work = Callable[[Bench], Measured]


class Case(NamedTuple):
    name: str  # for --only
    feature: str
    ours: Work
    against: str
    baseline: Work


PLAIN = "k=300 from Parquet", Bench.k300
RECOMMENDED = "The recommended build", Bench.recommended
FORMATS = {
    "JSON Lines": "all.jsonl",
    "JSON Lines in zstd": "all.jsonl.zst",
    "JSON": "all.json",
    "Text": "all.txt",
    "CSV": "all.csv",
    "Chats": "chats.jsonl",
}
COPIES = {
    "`--deduplicate`": {"deduplicate": True},
    "`--near-duplicates 0.8`": {"near_duplicates": 0.8},
    "`--decontaminate`": {"decontaminate": True},
}
AWKWARD = {"One long document": one_document, "Words that never repeat": distinct_words}
CALLS = {"first": "imports and the first call", "later": "a later call"}

# fmt: off
CASES = [
    Case("build", "k=300 from Parquet", Bench.k300,
         "Reading the file", lambda b: b.program("read", b.file())),
    Case("build", "No vocabulary", Bench.build, *PLAIN),
    Case("substitutes", "The recommended build, as `topk init` has it", Bench.recommended, *PLAIN),
    Case("substitutes", "`--substitute synonyms`",
         lambda b: b.build(vocabulary=K300 | {"substitute": "synonyms"}), *PLAIN),
    *(Case("formats", name, partial(Bench.k300, file=file), *PLAIN)
      for name, file in FORMATS.items()),
    *(Case("copies", flag, partial(Bench.k300, clean=clean), *PLAIN)
      for flag, clean in COPIES.items()),
    Case("shards", "200 shards", lambda b: b.k300(shard_size=b.size // 200), *PLAIN),
    *(Case("awkward", name, partial(Bench.awkward, make=make, ordinary=False),
           "Stories of as many bytes", partial(Bench.awkward, make=make, ordinary=True))
      for name, make in AWKWARD.items()),
    Case("packing", "`--packing whole`", lambda b: b.recommended(blocks={"packing": "whole"}),
         *RECOMMENDED),
    Case("sweep", "A sweep of two k and three caps, with substitutes",
         lambda b: b.topk("sweep", "--k", "200,300", "--max-unk", "2,4,8"), *RECOMMENDED),
    Case("study", "A study of two k and a control, with substitutes",
         lambda b: b.topk("build", "--k", "200,300", "--control", "--out", OUT), *RECOMMENDED),
    Case("rerun", "An unchanged rerun", lambda b: b.topk("build", "--out", b.built),
         "A Dagster asset that does nothing", Bench.no_op),
    Case("compile", "A first build, which compiles",
         lambda b: b.topk("build", "--out", OUT, NUMBA_CACHE_DIR=f"{OUT}-kernels"), *RECOMMENDED),
    *(Case("python", f"`{name}`: {call}", partial(Bench.call, name=name, time=time),
           "Looking up each word in a set", partial(Bench.call, name="look_up", time=time))
      for name in ("rewrite", "check") for time, call in CALLS.items()),
    Case("retell", "`topk retell`, of a fortieth of the stories", Bench.retell,
         "A bare loop on the same client", Bench.send_requests),
    Case("show", "`topk show`", lambda b: b.run(TOPK, "show", b.built),
         "Printing five rows", lambda b: b.program("print_stories", b.built)),
    Case("verify", "`topk verify`", lambda b: b.run(TOPK, "verify", b.built),
         "Hashing the files", lambda b: b.program("hash_files", b.built)),
    Case("export", "`topk export`",
         lambda b: b.run(TOPK, "export", b.built, "--format", "nanogpt", "--out", OUT),
         "A loop on `tokenizers`", lambda b: b.program("export", b.built, OUT)),
    Case("train", "`topk train`, on half a token a story", Bench.train,
         "A bare loop on the same network", lambda b: b.program("train", b.train().out, b.tokens)),
    Case("train", "The same, with every core busy", Bench.train_on_busy_cores,
         "On idle cores", Bench.train),
    Case("evaluate", "`topk evaluate`",
         lambda b: b.run(TOPK, "evaluate", b.train().out, "--data", b.built),
         "A loop that gives the loss alone", lambda b: b.program("score", b.train().out, b.built)),
    *(Case("loaders", f"`TorchBlockLoader`: a {time} epoch", partial(Bench.epoch, time=time),
           "`datasets` with a `DataLoader`",
           partial(Bench.epoch, name="load_with_datasets", time=time))
      for time in ("first", "later")),
    Case("loaders", "`TorchStreamLoader`, for 25 tokens a story", lambda b: b.stream("stream"),
         "Streaming `datasets` with `tokenizers`", lambda b: b.stream("stream_with_datasets")),
    Case("languages", "A shuffled and a reversed language",
         lambda b: b.languages(b.file(), "shuffle_nondeterministic", "reverse_full"),
         "No vocabulary", Bench.build),
    Case("hop", "The three hop languages, of a fiftieth of the stories",
         lambda b: b.languages(b.few("parquet"), "hop_control", "hop_tokens4", "hop_words4"),
         "spaCy's tags and parses", lambda b: b.program("tag", b.few("json"), usable_cores())),
]
# fmt: on


def print_features(cases: list[Case], benches: list[Bench]) -> int:
    """Returns how many measurements failed. The others go on."""
    sizes = [(f"{bench.size:,} stories", "Baseline", "Ratio", "Memory") for bench in benches]
    print_header(["Feature", "Against"], [title for titles in sizes for title in titles])
    failures = 0
    for case in cases:
        cells = []
        for bench in benches:
            try:
                ours, theirs = case.ours(bench), case.baseline(bench)
            except Failed as error:
                print(error, file=sys.stderr)
                cells += ["failed", "", "", ""]
                failures += 1
            else:
                ratio = f"{ours.seconds / theirs.seconds:.2f}×"
                cells += [_time(ours), _time(theirs), ratio, f"{ours.peak_mb:,.0f} MB"]
        print_row(case.feature, case.against, *cells)
    return failures


def print_scale(runner: Runner, corpora: list[Path], tokenizer: Path | None) -> None:
    sizes = [pq.read_metadata(parquet_file(corpus)).num_rows for corpus in corpora]
    print_header(["Work"], [*(f"{size:,} stories" for size in sizes), "Time a story"])
    recipes = {
        "No vocabulary": {"tokenizer": str(tokenizer)} if tokenizer else {},
        "k=300": {"vocabulary": K300},
        "The recommended build": {"vocabulary": runner.recommended},
    }
    for name, keys in recipes.items():
        cells, a_story = [], []
        for corpus, size in zip(corpora, sizes, strict=True):
            run = runner.build(corpus, **keys)
            shutil.rmtree(run.out)
            cells.append(f"{_time(run)}, {run.peak_mb:,.0f} MB")
            a_story.append(run.seconds / size)
        print_row(name, *cells, f"{a_story[1] / a_story[0]:.2f}×")


def _time(run: Measured) -> str:
    if run.seconds >= 1:
        return f"{run.seconds:.1f} s"
    return f"{run.seconds * 1e3:.0f} ms" if run.seconds >= 0.01 else f"{run.seconds * 1e6:,.0f} µs"


def main() -> None:
    names = list(dict.fromkeys(case.name for case in CASES))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=existing)
    parser.add_argument("--only", nargs="+", choices=[*names, "scale"], default=names)
    parser.add_argument("--small", type=int, default=5000, help="stories")
    parser.add_argument("--large", type=int, default=200_000, help="stories; 0 leaves it out")
    parser.add_argument("--larger", type=existing, help="for scale: a corpus ten times the size")
    parser.add_argument("--tokenizer", type=existing, help="for scale: used with no vocabulary")
    args = parser.parse_args()
    if ("scale" in args.only) != bool(args.larger):
        parser.error("--only scale and --larger go together")
    failures, cases = 0, [case for case in CASES if case.name in args.only]
    try:
        with tempfile.TemporaryDirectory() as scratch:
            runner = Runner(Path(scratch))
            if cases:
                sizes = filter(None, [args.small, args.large])
                benches = [Bench(runner, first_stories(args.corpus, size)) for size in sizes]
                failures = print_features(cases, benches)
            if args.larger:
                print_scale(runner, [args.corpus, args.larger], args.tokenizer)
    except Failed as error:
        sys.exit(str(error))
    if failures:
        sys.exit(f"{failures} measurement(s) failed.")


if __name__ == "__main__":
    main()
