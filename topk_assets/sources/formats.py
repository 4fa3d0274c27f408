"""Which module reads which file. A new format is a module with `scan` and `read`, listed here."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import BinaryIO, Protocol

import pyarrow as pa

from topk_assets.sources import jsonl, parquet
from topk_assets.sources.files import DataFile, Piece, Scan


class Format(Protocol):
    def scan(self, file: DataFile, column: str, rows: int | None) -> Scan:
        """Find the pieces that hold the first `rows` rows. Their bounds never depend on `rows`."""

    def read(
        self,
        file: DataFile,
        stream: BinaryIO,
        column: str,
        pieces: Sequence[Piece],
        start: int,
        stop: int,
    ) -> Iterator[pa.LargeStringArray]:
        """Yield rows `start` to `stop`, counted from the first piece, as valid UTF-8."""


FORMATS: dict[str, Format] = {".parquet": parquet, ".jsonl": jsonl, ".ndjson": jsonl}
READABLE = "Parquet (.parquet) and JSON Lines (.jsonl, .ndjson)"

# Data, though unreadable: a `train.csv` still decides what the training split is.
_OTHER_DATA = {".arrow", ".csv", ".json", ".tsv", ".txt", ".bz2", ".gz", ".xz", ".zip", ".zst"}


def suffix_of(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def is_readable(name: str) -> bool:
    return suffix_of(name) in FORMATS


def looks_like_data(name: str) -> bool:
    return is_readable(name) or suffix_of(name) in _OTHER_DATA


def format_of(name: str) -> Format:
    return FORMATS[suffix_of(name)]
