"""A source pinned at one moment, and ranges of its rows.

A snapshot lists the files and scans each into pieces with a row count and a digest, decoding no
text. A range keeps the pieces that it touches, which is all that a worker needs to read it.
"""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from topk_assets.errors import TopkError
from topk_assets.recipe import SourceSpec
from topk_assets.sources import formats
from topk_assets.sources.files import DataFile, Listing, Piece, hash_values, name_some
from topk_assets.sources.local import list_local

BATCH_BYTES = 16 << 20
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class _Segment:
    """Consecutive rows of one file: `rows` of them, after the first `skip` in its pieces."""

    file: DataFile
    column: str
    share: float  # of the file that the whole snapshot needs
    pieces: tuple[Piece, ...]
    skip: int
    rows: int

    def cut(self, start: int, stop: int) -> "_Segment":
        bounds = np.cumsum([0, *(piece.rows for piece in self.pieces)]) - self.skip
        first = int(np.searchsorted(bounds, start, side="right")) - 1
        pieces = self.pieces[first : int(np.searchsorted(bounds, stop))]
        return replace(self, pieces=pieces, skip=start - int(bounds[first]), rows=stop - start)

    def identity(self) -> list[str | int]:
        return [self.column, self.skip, self.rows, *(piece.digest for piece in self.pieces)]

    def read(self) -> Iterator[pa.LargeStringArray]:
        read = formats.format_of(self.file.name).read
        stop = self.skip + self.rows
        with self.file.open(self.share) as stream:
            for texts in read(self.file, stream, self.column, self.pieces, self.skip, stop):
                self.file.check_unchanged()
                yield texts


@dataclass(frozen=True)
class RowRange:
    """Rows `start` to `stop` of a snapshot. Small and picklable: it holds no token or handle."""

    start: int
    stop: int
    _segments: tuple[_Segment, ...] = field(repr=False)

    @property
    def fingerprint(self) -> str:
        """Depends on the range, the column and the pieces touched; not on paths or times."""
        parts = (part for segment in self._segments for part in segment.identity())
        return hash_values([self.start, self.stop, *parts])

    def read(self, batch_size: int) -> Iterator[pa.LargeStringArray]:
        """Yield every row in order, nulls included, as valid UTF-8.

        A batch has `batch_size` rows, or fewer if it is the last or has reached `BATCH_BYTES`.
        """
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        return _rebatch(
            (texts for segment in self._segments for texts in segment.read()), batch_size
        )


@dataclass(frozen=True)
class Snapshot:
    revision: str  # the Hub commit, or a digest of the content looked at
    rows: int
    has_more: bool  # rows may exist beyond those asked for
    files: tuple[str, ...]  # those looked at, relative to the source
    skipped: tuple[str, ...]  # left out as another split or another format
    size: int  # of `files`, in bytes
    license: str | None
    _segments: tuple[_Segment, ...] = field(repr=False)

    def range(self, start: int, stop: int) -> RowRange:
        start = min(max(start, 0), self.rows)
        stop = min(max(stop, start), self.rows)
        touched, row = [], 0
        for segment in self._segments:
            low, high = max(start - row, 0), min(stop - row, segment.rows)
            if low < high:
                touched.append(segment.cut(low, high))
            row += segment.rows
        return RowRange(start, stop, tuple(touched))


def take_snapshot(spec: SourceSpec, *, rows: int | None) -> Snapshot:
    """Pin the source's first `rows` rows (None: all). Nothing past their last piece is read."""
    listing = _list_files(spec)
    files: list[DataFile] = []
    segments: list[_Segment] = []
    total, has_more = 0, False
    for file in listing.files:
        wanted = None if rows is None else rows - total
        if wanted is not None and wanted <= 0:
            has_more = True
            break
        pieces, complete = formats.format_of(file.name).scan(file, spec.column, wanted)
        found = sum(piece.rows for piece in pieces)
        taken = found if wanted is None else min(found, wanted)
        has_more = taken < found or not complete
        files.append(file)
        if taken:
            reach = 1 if complete else (pieces[-1].offset + pieces[-1].size) / file.size
            segments.append(_Segment(file, spec.column, reach * taken / found, pieces, 0, taken))
        total += taken
    if total == 0 and not has_more:
        names = name_some(file.name for file in files)
        raise TopkError(f"The source {spec.path} has no rows (read: {names}). Name one with text.")
    digests = (piece.digest for segment in segments for piece in segment.pieces)
    return Snapshot(
        revision=listing.commit or hash_values(digests),
        rows=total,
        has_more=has_more,
        files=tuple(file.name for file in files),
        skipped=tuple(listing.skipped),
        size=sum(file.size for file in files),
        license=listing.license,
        _segments=tuple(segments),
    )


def is_hub_id(path: str) -> bool:
    """Whether `path` is `owner/name`, is not on disk, and does not look like a mistyped file."""
    if not _HUB_ID.fullmatch(path) or os.path.lexists(path):
        return False
    folder, name = path.split("/")
    return not (formats.looks_like_data(name) or ("." in name and os.path.isdir(folder)))


def _list_files(spec: SourceSpec) -> Listing:
    if is_hub_id(spec.path):
        from topk_assets.sources.hub import list_hub  # the client is slow to import

        return list_hub(spec.path, spec.revision)
    listing = list_local(spec.path)
    if spec.revision is not None:
        raise TopkError(f"`revision` is for Hub datasets, but {spec.path} is on disk. Remove it.")
    return listing


def _rebatch(arrays: Iterable[pa.LargeStringArray], rows: int) -> Iterator[pa.LargeStringArray]:
    held: list[pa.LargeStringArray] = []
    held_rows = held_bytes = 0
    for array in arrays:
        while len(array):
            head, array = array[: rows - held_rows], array[rows - held_rows :]
            held.append(head)
            held_rows += len(head)
            held_bytes += head.nbytes
            if held_rows == rows or held_bytes >= BATCH_BYTES:
                yield pa.concat_arrays(held)
                held, held_rows, held_bytes = [], 0, 0
    if held:
        yield pa.concat_arrays(held)
