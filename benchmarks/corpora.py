"""A corpus's first stories in each file format, and awkward corpora."""

import json
from itertools import accumulate, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.measure import Failed


def parquet_file(corpus: Path) -> Path:
    files = list(corpus.glob("*.parquet"))
    if len(files) != 1:
        raise Failed(f"{corpus} must be a folder with one Parquet file, and has {len(files)}.")
    return files[0]


def first_stories(corpus: Path, count: int) -> list[str]:
    batches = pq.ParquetFile(parquet_file(corpus)).iter_batches(columns=["text"])
    stories = list(islice((text for each in batches for text in each["text"].to_pylist()), count))
    if len(stories) < count:
        raise Failed(f"{corpus} has only {len(stories):,} stories. Lower --large.")
    return stories


def write(path: Path, texts: list[str]) -> Path:
    """In the format that the file's name says."""
    if path.suffix == ".parquet":
        pq.write_table(pa.table({"text": texts}), path, row_group_size=1024, compression="zstd")
    elif path.suffix == ".csv":
        pyarrow.csv.write_csv(pa.table({"text": texts}), path)
    elif path.suffix == ".txt":
        path.write_text("\n<|endoftext|>\n".join(texts), "utf-8")
    elif path.suffix == ".json":
        path.write_text(json.dumps([{"text": text} for text in texts]))
    else:
        rows = (_as_chat(text) if path.stem == "chats" else {"text": text} for text in texts)
        with pa.output_stream(path) as file:  # it compresses if the name says so
            file.write("".join(json.dumps(row) + "\n" for row in rows).encode())
    return path


def _as_chat(story: str) -> dict[str, object]:
    turns = zip(("user", "assistant"), story.split("\n", 1), strict=False)
    return {"messages": [{"role": role, "content": text} for role, text in turns]}


def one_document(stories: list[str]) -> list[str]:
    """It has five words for each story."""
    plain = [story for story in stories[: len(stories) // 10] if story.isascii()]
    return [" ".join(" ".join(plain).split(" ")[: 5 * len(stories)])]


def distinct_words(stories: list[str]) -> list[str]:
    """Ten for each story, of random letters."""
    letters = np.random.default_rng(0).integers(97, 123, (10 * len(stories), 8), dtype=np.uint8)
    words = [word.decode() for word in letters.view("S8").ravel()]
    return [" ".join(words[at : at + 100]) for at in range(0, len(words), 100)]


def as_many_bytes(stories: list[str], others: list[str]) -> list[str]:
    size = sum(map(len, others))
    return stories[: sum(end <= size for end in accumulate(map(len, stories)))]
