"""A little of each artifact's content, for people to look at."""

from typing import Any

import pyarrow.parquet as pq

from topk_assets.packing.shards import COLUMN
from topk_assets.stages.build import Build
from topk_assets.tokenization.encode import Encoder
from topk_assets.tokenization.files import TokenizerFiles
from topk_assets.vocabulary.lexicon import Lexicon

_CHARACTERS = 1200


def lexicon_of(build: Build) -> Lexicon:
    return Lexicon.read(build.store.path("lexicon", "lexicon.json"))


def first_stories(build: Build, artifact: str, count: int = 3) -> list[dict[str, Any]]:
    with pq.ParquetFile(next(build.files_of([artifact], "data/train-"))) as file:
        batch = next(file.iter_batches(count, columns=["id", "original", "text"]), None)
    rows = batch.to_pylist() if batch else []
    return [
        row | {column: _clip(row[column] or row["text"]) for column in ("original", "text")}
        for row in rows
    ]


def first_block(build: Build, name: str) -> str:
    shard = next(file for file in build.require(name).files if file.startswith(f"{name}/train-"))
    with pq.ParquetFile(build.store.path(name, shard)) as file:
        ids = next(file.iter_batches(1))[COLUMN][0].as_py()
    encoder = Encoder(TokenizerFiles.read(build.store.path(name, f"{name}/tokenizer")))
    return _clip(encoder.decode(ids), 4 * _CHARACTERS)


def _clip(text: str, most: int = _CHARACTERS) -> str:
    return text if len(text) <= most else f"{text[:most]}…"
