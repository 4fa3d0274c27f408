"""Story files: their two splits, their columns, and how they are written and read.

A story's split goes by a hash of its text, so it never depends on other stories. The Parquet bytes
do not depend on how the stories were batched.
"""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from topk_assets.engine.texts import Array, Texts, hash_texts, slices

SPLITS = ("train", "validation")
MANY_ROWS = 100_000
# For sources below so many rows. The steps are few, since crossing one rebuilds everything.
_SHARES = (5_000, 0.1), (20_000, 0.05), (50_000, 0.02), (MANY_ROWS, 0.01)


def usable_val_frac(rows: int, of_many: float) -> float:
    """A share that holds out 250 rows or more, but never more than a tenth.

    >>> [usable_val_frac(rows, 0.005) for rows in (2299, 11_441, 99_999, 100_000)]
    [0.1, 0.05, 0.01, 0.005]
    """
    return next((share for below, share in _SHARES if rows < below), of_many)


def in_validation(texts: Texts, val_frac: float) -> Array:
    """Which texts are held out: those whose MD5's first 32 bits, modulo a million, are low."""
    digests = b"".join(
        [hashlib.md5(text, usedforsecurity=False).digest() for text in slices(texts)]
    )
    first_words = np.frombuffer(digests, ">u4")[::4]
    return np.asarray(first_words % 1_000_000 < val_frac * 1_000_000)


_COLUMNS = [
    ("id", pa.int64(), "The row in the source, from 0; in a mix or a quota, the order of drawing"),
    ("text", pa.string(), "The rewritten story"),
    ("original", pa.string(), "The source's text, repaired; null without a vocabulary"),
    ("n_words", pa.int32(), "Words in the original"),
    ("n_oov", pa.int32(), "Words outside the lexicon"),
    ("n_unk", pa.int32(), "UNK placeholders"),
    ("n_unk_distinct", pa.int32(), "Different UNK placeholders"),
    ("n_names", pa.int32(), "NAME placeholders"),
    ("n_dropped", pa.int32(), "Deleted words"),
    ("unk_lemmas", pa.list_(pa.string()), "What each UNK stands for, in order"),
    ("status", pa.string(), "Always ok"),
    ("retold", pa.bool_(), "Whether a language model wrote the text"),
]
_OF_PASSAGES = [
    ("part", pa.int32(), "The passage's number in its story, from 0"),
    ("starts_story", pa.bool_(), "Whether it has its story's first sentence"),
    ("ends_story", pa.bool_(), "Whether it has its story's last sentence"),
]
MEANINGS = {name: meaning for name, _, meaning in (*_COLUMNS, *_OF_PASSAGES)}
_ROW_GROUP_BYTES = 2 << 20


def schema_of(*, passages: bool) -> pa.Schema:
    columns = [*_COLUMNS, *_OF_PASSAGES] if passages else _COLUMNS
    return pa.schema([(name, kind) for name, kind, _ in columns])


class StoryWriter:
    """Ends a row group at the story that brings its `text` column to a fixed size."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self._schema = schema
        path.parent.mkdir(exist_ok=True)
        self._writer = pq.ParquetWriter(
            path,
            schema,
            compression="zstd",
            use_dictionary=["status", "unk_lemmas.list.element"],
            write_statistics=[field.name for field in schema if pa.types.is_integer(field.type)],
        )
        self._waiting: list[pa.RecordBatch] = []
        self._room = _ROW_GROUP_BYTES

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._writer:
            if error is None:
                self._flush()

    def write(self, stories: pa.RecordBatch) -> None:
        stories = stories.select(self._schema.names)
        while stories.num_rows:
            filled = np.cumsum(pc.binary_length(stories["text"]))
            taken = min(int(np.searchsorted(filled, self._room)) + 1, stories.num_rows)
            self._waiting.append(stories[:taken])
            self._room -= int(filled[taken - 1])
            stories = stories[taken:]
            if self._room <= 0:
                self._flush()

    def _flush(self) -> None:
        if self._waiting:
            self._writer.write_table(pa.Table.from_batches(self._waiting).combine_chunks())
        self._waiting, self._room = [], _ROW_GROUP_BYTES


def read_texts(path: Path) -> Iterator[Texts]:
    """The `text` column, a row group at a time."""
    for table in read_groups(path, ["text"]):
        yield texts_in(table, "text")


def texts_in(table: pa.Table, column: str) -> Texts:
    return table[column].combine_chunks().cast(pa.large_string())


def read_groups(
    path: Path, columns: list[str] | None = None, groups: slice = slice(None)
) -> Iterator[pa.Table]:
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups)[groups]:
            yield file.read_row_group(group, columns=columns, use_threads=False)


def read_story_ids(path: Path) -> Array:
    with pq.ParquetFile(path) as file:
        return np.asarray(file.read(["id"], use_threads=False)["id"])


def hash_stories(path: Path) -> Array:
    """`hash_texts` of every row."""
    return np.concatenate([np.zeros((0, 2), np.uint64), *map(hash_texts, read_texts(path))])
