"""Ranges of a source's rows: all that a worker needs in order to read them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from topk_assets.sources.chunks import ROWS, Chunk
from topk_assets.sources.files import DataFile, RowGroup, hash_values
from topk_assets.sources.filters import PASSED
from topk_assets.sources.formats import parquet
from topk_assets.text.columns import Array
from topk_assets.workers import reused

BATCH_BYTES = 16 << 20

_read_again = reused(Chunk.read)


@dataclass(frozen=True)
class ParquetSpan:
    """Rows of a Parquet file, read in place: `rows` of them, after `skip` in its row groups."""

    file: DataFile
    column: str
    max_bytes: int
    share: float  # of the file that the whole snapshot needs
    groups: tuple[RowGroup, ...]
    skip: int
    rows: int

    def cut(self, start: int, stop: int) -> Self:
        bounds = np.cumsum([0, *(group.rows for group in self.groups)]) - self.skip
        first = int(np.searchsorted(bounds, start, side="right")) - 1
        groups = self.groups[first : int(np.searchsorted(bounds, stop))]
        return replace(self, groups=groups, skip=start - int(bounds[first]), rows=stop - start)

    def identity(self) -> list[str | int]:
        digests = (group.digest for group in self.groups)
        return [self.column, self.max_bytes, self.skip, self.rows, *digests]

    def read(self) -> Iterator[pa.RecordBatch]:
        for texts in self._texts():
            self.file.check_unchanged()
            yield pa.record_batch([texts, np.full(len(texts), PASSED, np.int16)], ROWS)

    def _texts(self) -> Iterator[pa.LargeStringArray]:
        file, wanted = self.file, (self.skip, self.skip + self.rows, self.max_bytes)
        at_hand = self.groups and parquet.already_read(file, self.column, self.groups[0], *wanted)
        if at_hand:
            yield at_hand
        else:
            with file.open(self.share) as stream:
                yield from parquet.read(file, stream, self.column, self.groups, *wanted)


@dataclass(frozen=True)
class ChunkSpan:
    chunk: Chunk
    skip: int
    rows: int

    def cut(self, start: int, stop: int) -> Self:
        return replace(self, skip=self.skip + start, rows=stop - start)

    def identity(self) -> list[str | int]:
        return [self.skip, self.rows, self.chunk.digest]

    def read(self) -> Iterator[pa.RecordBatch]:
        is_part = self.rows < self.chunk.rows  # so the next shard may be in it too
        whole = _read_again(self.chunk) if is_part else self.chunk.read()
        yield whole.slice(self.skip, self.rows)


Span = ParquetSpan | ChunkSpan


@dataclass(frozen=True)
class PickedSpan:
    """Some rows of a span. Row groups that hold none of them are not read."""

    span: Span
    picks: Array  # ascending

    @classmethod
    def of(cls, span: "Span | PickedSpan", picks: Array) -> "Span | PickedSpan":
        if len(picks) == span.rows:
            return span
        if isinstance(span, PickedSpan):
            return cls.of(span.span, span.picks[picks])
        if isinstance(span, ParquetSpan):
            pieces = [*pieces_of([group.rows for group in span.groups], picks + span.skip)]
            groups = tuple(span.groups[number] for number, _ in pieces)
            starts = np.cumsum([0, *(group.rows for group in groups)])
            picks = np.concatenate([starts[n] + own for n, (_, own) in enumerate(pieces)])
            first, last = int(picks[0]), int(picks[-1])
            return cls(
                replace(span, groups=groups, skip=first, rows=last + 1 - first), picks - first
            )
        return cls(span, picks)

    @property
    def rows(self) -> int:
        return len(self.picks)

    def cut(self, start: int, stop: int) -> "Span | PickedSpan":
        return self.of(self, np.arange(start, stop))

    def identity(self) -> list[str | int]:
        return [*self.span.identity(), *self.picks.tolist()]

    def read(self) -> Iterator[pa.RecordBatch]:
        done = 0
        for rows in self.span.read():
            first, stop = np.searchsorted(self.picks, [done, done + len(rows)])
            yield rows.take(self.picks[first:stop] - done)
            done += len(rows)


def pieces_of(sizes: Sequence[int], picks: Array) -> Iterator[tuple[int, Array]]:
    """For pieces laid end to end: the number of each that has any picks, and those within it.

    >>> [(n, own.tolist()) for n, own in pieces_of([3, 3, 3], np.array([1, 6, 8]))]
    [(0, [1]), (2, [0, 2])]
    """
    starts = np.cumsum([0, *sizes])
    edges = np.searchsorted(picks, starts)
    for number in np.flatnonzero(np.diff(edges)).tolist():
        yield number, picks[edges[number] : edges[number + 1]] - starts[number]


@dataclass(frozen=True)
class RowRange:
    """Rows `start` to `stop` of one split. Small and picklable: it holds no token or handle."""

    start: int
    stop: int
    spans: tuple[Span | PickedSpan, ...] = field(repr=False)
    held_out: bool | None = None  # None leaves it to each text's hash

    @property
    def count(self) -> int:
        return self.stop - self.start

    @property
    def fingerprint(self) -> str:
        """Depends on the range and on the content touched; not on paths or times."""
        parts = (part for span in self.spans for part in span.identity())
        return hash_values([self.start, self.stop, str(self.held_out), *parts])

    def range(self, start: int, stop: int) -> Self:
        """The part that lies between these rows of the split."""
        start = min(max(start, self.start), self.stop)
        stop = min(max(stop, start), self.stop)
        touched, row = [], self.start
        for span in self.spans:
            if (low := max(start - row, 0)) < (high := min(stop - row, span.rows)):
                touched.append(span.cut(low, high))
            if (row := row + span.rows) >= stop:
                break
        return replace(self, start=start, stop=stop, spans=tuple(touched))

    def take(self, picks: Array) -> Self:
        """These rows, counted from its start and ascending. They are then numbered from 0."""
        pieces = pieces_of([span.rows for span in self.spans], picks)
        spans = tuple(PickedSpan.of(self.spans[number], own) for number, own in pieces)
        return replace(self, start=0, stop=len(picks), spans=spans)

    def divide(self, size: int) -> list[Self]:
        return [self.range(start, start + size) for start in range(self.start, self.stop, size)]

    def read(self, batch_size: int) -> Iterator[pa.RecordBatch]:
        """Every row in order, as `chunks.ROWS`.

        A batch has `batch_size` rows, or fewer if it is the last or has reached `BATCH_BYTES`.
        """
        return _rebatch((rows for span in self.spans for rows in span.read()), batch_size)


def _rebatch(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    held: list[pa.RecordBatch] = []
    held_rows = held_bytes = 0
    for batch in batches:
        while len(batch):
            head, batch = batch[: rows - held_rows], batch[rows - held_rows :]
            held.append(head)
            held_rows += len(head)
            held_bytes += head.nbytes
            if held_rows == rows or held_bytes >= BATCH_BYTES:
                yield pa.concat_batches(held)
                held, held_rows, held_bytes = [], 0, 0
    if held:
        yield pa.concat_batches(held)
