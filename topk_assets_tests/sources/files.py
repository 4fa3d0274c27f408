"""Files in memory, in every format, and ways to read them back."""

import csv
import gzip
import io
import json
from contextlib import nullcontext
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from topk_assets.recipe import ReadingSpec
from topk_assets.sources.files import hash_bytes
from topk_assets.sources.formats import read_rows

STORIES = [
    "Mia saw a café; it’s shut.\nShe went home.",
    '"Hello," said the owl, "come in."',
    "Tom ran, and ran\tand ran.",
    "The end – at last.",
]
TEXT_NAMES = ["a.jsonl", "a.json", "a.csv", "a.tsv", "a.txt"]
NAMES = [*TEXT_NAMES, "a.parquet", "a.arrow", "a.feather"]


@dataclass(frozen=True)
class MemoryFile:
    name: str
    content: bytes

    def __str__(self):
        return self.name

    @property
    def size(self):
        return len(self.content)

    def open(self, share):
        return nullcontext(io.BytesIO(self.content))

    def digest(self, offset, content):
        return hash_bytes(content)

    def check_unchanged(self):
        """Bytes cannot change."""


def encode(name, records, **options):
    """The bytes of a file called `name`. `records` are texts, dicts or a table."""
    kind = name.rpartition(".")[2]
    if isinstance(records, list):
        records = [
            r if isinstance(r, dict) else {"id": n, "text": r} for n, r in enumerate(records)
        ]
    if kind in ("parquet", "arrow", "feather"):
        table = pa.Table.from_pylist(records) if isinstance(records, list) else records
        return _encode_table(kind, table, **options)
    if kind == "txt":
        return "".join(f"{record['text']}\n<|endoftext|>\n" for record in records).encode()
    if kind == "json":
        return json.dumps(records, ensure_ascii=False, indent=1).encode()
    if kind == "jsonl":
        return "".join(json.dumps(r, ensure_ascii=False) + "\n" for r in records).encode()
    options = {"delimiter": "," if kind == "csv" else "\t", "lineterminator": "\n", **options}
    writer = csv.DictWriter(sink := io.StringIO(), records[0], **options)
    writer.writeheader()
    writer.writerows(records)
    return sink.getvalue().encode()


def _encode_table(kind, table, **options):
    sink = io.BytesIO()
    if kind == "parquet":
        pq.write_table(table, sink, **{"row_group_size": 7, **options})
    else:
        new = pa.ipc.new_stream if kind == "arrow" else pa.ipc.new_file
        with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as out:
            out.write_table(table, max_chunksize=3)
    return sink.getvalue()


def compress(suffix, content):
    return (
        gzip.compress(content, 1, mtime=0) if suffix == "gz" else pa.compress(content, "zstd", True)
    )


def batches(name, content, *, extra=(), skip=0, **options):
    content = content.encode() if isinstance(content, str) else content
    return read_rows(MemoryFile(name, content), ReadingSpec(**options), extra=extra, skip=skip)


def texts(name, content, **options):
    return [text for rows in batches(name, content, **options) for text in rows.texts.to_pylist()]


def bad_rows(name, content, **options):
    flags = [bad for rows in batches(name, content, **options) for bad in rows.bad]
    return [row for row, bad in enumerate(flags) if bad]


def column(name, content, wanted, **options):
    found = batches(name, content, extra=[wanted], **options)
    return [value for rows in found for value in rows.extra[wanted].to_pylist()]


def choices(name, content, **options):
    return list(batches(name, content, **options))[-1].choices
