"""The same stories as JSON Lines, JSON, text and CSV, built beside their Parquet.

python -m benchmarks.formats CORPUS
"""

import argparse
import json
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.measure import median
from benchmarks.speed import Bench


def convert(corpus: Path, folder: Path) -> list[Path]:
    table = pq.read_table(corpus, columns=["text"])
    texts = table["text"].to_pylist()
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()
    contents = {
        "corpus.jsonl": lines,
        "corpus.json": json.dumps(table.to_pylist()).encode(),
        "corpus.txt": "\n<|endoftext|>\n".join(texts).encode(),
        "corpus.jsonl.zst": pa.compress(lines, "zstd", asbytes=True),
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    pyarrow.csv.write_csv(table, folder / "corpus.csv")
    return [folder / name for name in (*contents, "corpus.csv")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench, parquet = Bench(args.corpus.absolute(), Path(scratch), args.workers), None
        rows = [(path, []) for path in (bench.corpus, *convert(bench.corpus, bench.scratch))]
        for path, flags in [*rows, (bench.corpus, ["--deduplicate"])]:
            bench.corpus = path
            run = median([bench.ours(*flags) for _ in range(args.runs)])
            parquet = parquet or run
            ratio = run.seconds / parquet.seconds
            print(bench.corpus.name, *flags, f"{run}: {ratio:.2f}x Parquet's time", flush=True)


if __name__ == "__main__":
    main()
