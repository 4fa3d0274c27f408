"""Small sources to write, and ways to read them back."""

import io
import json
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from topk_assets.recipe import SourceSpec
from topk_assets.sources.rows import Extraction
from topk_assets.sources.source import Source, take_snapshot

_CACHES = tempfile.TemporaryDirectory(prefix="topk-chunks-")


def stories(count, tag="story"):
    return [f"{tag} {number}: a café 🐈" for number in range(count)]


def encode(name, texts, **options):
    """The bytes of a file called `name` that holds `texts`."""
    if not name.lower().endswith(".parquet"):
        return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()
    table = texts if isinstance(texts, pa.Table) else pa.table({"text": pa.array(texts, "string")})
    sink = io.BytesIO()
    pq.write_table(table, sink, **{"row_group_size": 7, **options})
    return sink.getvalue()


def write(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    is_raw = isinstance(content, bytes)
    path.write_bytes(content if is_raw else encode(path.name, content, **options))
    return path


def snapshot(path, rows=None, **options):
    source = Source(SourceSpec(path=str(path), **options), Path(tempfile.mkdtemp(dir=_CACHES.name)))
    return take_snapshot(source, lambda each: map(Extraction.run, each), rows=rows)


def rows_of(path, rows=None, **options):
    return snapshot(path, rows, **options).splits[0]


def texts_of(rows, batch_size=16):
    return [text for batch in rows.read(batch_size) for text in batch["text"].to_pylist()]


def read_all(path, rows=None, **options):
    return texts_of(rows_of(path, rows, **options))
