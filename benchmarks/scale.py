"""Time and memory as the corpus grows or, without sizes, on two awkward corpora.

python -m benchmarks.scale CORPUS --sizes 1000000 2732634 10000000
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import ratio, spread
from benchmarks.speed import Bench


def awkward_corpora(corpus: Path) -> dict[str, tuple[list[str], list[str]]]:
    """Each beside ordinary stories of as many bytes. Both get 5,000 more, so that some are kept."""
    batch = next(pq.ParquetFile(min(corpus.glob("*.parquet"))).iter_batches(60_000))
    stories = [text for text in batch["text"].to_pylist() if text.isascii() and "=" not in text]
    letters = np.random.default_rng(0).integers(97, 123, (3_000_000, 8), dtype=np.uint8)
    words = [word.decode() for word in letters.view("S8").ravel()]
    awkward = {
        "one million-word document": [" ".join(" ".join(stories).split(" ")[:1_000_000])],
        "3M distinct words": [" ".join(words[at : at + 100]) for at in range(0, len(words), 100)],
    }
    ends = np.cumsum([len(text) for text in stories])
    return {
        name: (
            texts + stories[:5000],
            stories[:5000] + stories[: np.searchsorted(ends, sum(map(len, texts)))],
        )
        for name, texts in awkward.items()
    }


def growing(bench: Bench, flags: list[object], sizes: list[int]) -> None:
    first, name = None, " ".join(map(str, flags))
    for size in sizes:
        run = bench.ours(*flags, "--limit", size)
        first = first or run.seconds / size
        each = run.seconds / size / first
        print(f"{name}, {size:,} stories: {run}; {each:.2f}x the first, a story", flush=True)


def awkward(bench: Bench) -> None:
    corpora = awkward_corpora(bench.corpus)
    modes: dict[str, list[object]] = {
        "default cap": [],
        "no cap": ["--max-unk-share", 1],
        "no vocabulary": ["--no-vocabulary"],
    }
    for (name, pair), mode in product(corpora.items(), modes):
        paths = bench.scratch / "awkward.parquet", bench.scratch / "ordinary.parquet"
        for texts, path in zip(pair, paths, strict=True):
            pq.write_table(pa.table({"text": texts}), path, row_group_size=1024)
        runs = []
        for path in paths * 3:
            bench.corpus = path
            runs.append(bench.ours("--vocab-size", 20_000, "--num-shards", 1, *modes[mode]))
        odd, plain = runs[::2], runs[1::2]
        peak = max(run.peak_mb for run in odd)
        print(f"{name}, {mode}: {ratio(odd, plain)} {spread(plain)}, {peak:,.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--sizes", type=int, nargs="*", default=[])
    parser.add_argument("--k", type=int, nargs="*", default=[300, 1000])
    parser.add_argument("--tokenizer", help="also build with it and no vocabulary")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.corpus.absolute(), Path(scratch), args.workers)
        if not args.sizes:
            awkward(bench)
        for k in args.k:
            growing(bench, ["--k", k], args.sizes)
        if args.tokenizer:
            growing(bench, ["--no-vocabulary", "--tokenizer", args.tokenizer], args.sizes)


if __name__ == "__main__":
    main()
