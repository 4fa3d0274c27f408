"""A source's rows, in ranges that workers read independently.

Most formats can only be read from their start, and a remote file should be fetched once. So a file
is decoded and filtered as far as it is needed, into chunks named `<key>-<number>` in the build's
cache. The key covers the file's content and how it is read, and a chunk ends at a row that depends
on nothing else. A chunk file is a checksum, one line of JSON, then an Arrow stream.

A `RowRange` is made of spans: parts of chunks, or of Parquet files that are read in place.
"""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.engine.errors import TopkError
from topk_assets.engine.progress import counted, track
from topk_assets.engine.texts import Array, buffers, null_where
from topk_assets.engine.workers import WorkerKilled, Workers, reused
from topk_assets.recipe import SourceSpec
from topk_assets.sources import filters, formats
from topk_assets.sources.files import DataFile, RowGroup, hash_bytes, hash_values, name_some
from topk_assets.sources.filters import PASSED
from topk_assets.sources.formats import parquet
from topk_assets.sources.memo import read_checked, write_checked

CHUNK_ROWS = 4096
CHUNK_BYTES = 8 << 20
BATCH_BYTES = 16 << 20
# `dropped` is PASSED, BOILERPLATE, or an index into `reasons`, in which case the text is null.
BOILERPLATE = -2  # the row is all markup, though only its place in the file shows that
ROWS = pa.schema([("text", pa.large_string()), ("dropped", pa.int16())])


def read_filtered(
    file: DataFile, spec: SourceSpec, *, skip: int = 0, share: float = 1
) -> Iterator[tuple[pa.RecordBatch, dict[str, str]]]:
    """The rows after the first `skip`, as ROWS, each batch with what has been detected so far."""
    extra = filters.columns_needed(spec)
    for rows in formats.read_rows(file, spec, extra=extra, skip=skip, share=share):
        texts, failed = filters.apply_filters(spec, file, rows)
        dropped = np.where(rows.bad, len(reasons(spec)) - 1, failed).astype(np.int16)
        if rows.boilerplate is not None:
            dropped[rows.boilerplate & (dropped < 0)] = BOILERPLATE
        yield pa.record_batch([null_where(texts, dropped >= 0), dropped], ROWS), rows.choices


def reasons(spec: SourceSpec) -> dict[str, str]:
    """Why reading may drop a row, and what each reason means."""
    meanings = {}
    for reason, rule in zip(filters.reasons(spec), spec.all_filters, strict=True):
        conditions = ", ".join(f"{key}: {value!r}" for key, value in rule.conditions.items())
        meanings[reason] = f"Its {rule.column or 'text'} fails the filter {conditions}."
    if spec.skip_bad_rows:
        meanings["bad_row"] = "The row could not be read."
    return meanings


@dataclass(frozen=True)
class Chunk:
    path: Path
    rows: int
    size: int  # of its texts, in bytes
    is_last: bool
    choices: dict[str, str]  # what was detected about the file
    digest: str  # of its rows, whatever version of Arrow stored them

    @classmethod
    def at(cls, path: Path) -> "Chunk | None":
        """None if it is missing or damaged."""
        found = _load(path)
        return found and found[0]

    def read(self) -> pa.RecordBatch:
        found = _load(self.path)
        if not found or found[0] != self:
            raise TopkError(f"{self.path} changed or was removed during the build. Run again.")
        options = pa.ipc.IpcReadOptions(use_threads=False)
        return pa.ipc.open_stream(found[1], options=options).read_next_batch()


def _save(path: Path, rows: pa.RecordBatch, is_last: bool, choices: dict[str, str]) -> Chunk:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, ROWS, options=options) as writer:
        writer.write_batch(rows)
    data, offsets = buffers(rows["text"].fill_null(""))
    texts, dropped = data[offsets[0] : offsets[-1]], np.from_dlpack(rows["dropped"])
    digest = hash_bytes(part.tobytes() for part in (np.diff(offsets), dropped, texts))
    facts = len(rows), len(texts), is_last, choices, digest
    write_checked(path, json.dumps(facts).encode() + b"\n", sink.getvalue())
    return Chunk(path, *facts)


def _load(path: Path) -> tuple[Chunk, bytes] | None:
    content = read_checked(path)
    if content is None:
        return None
    header, _, stream = content.partition(b"\n")
    return Chunk(path, *json.loads(header)), stream


@dataclass(frozen=True)
class Extraction:
    """One file's chunks, from the end of `after` until `rows` rows or `size` bytes are passed."""

    file: DataFile
    spec: SourceSpec
    stem: Path  # the cache folder and the key
    after: tuple[Chunk, ...] = ()
    rows: float = math.inf
    size: float = math.inf

    def cached(self) -> list[Chunk] | None:
        chunks = self._found()
        return chunks if self._suffice(chunks) else None

    def run(self) -> list[Chunk]:
        chunks = self._found()
        if self._suffice(chunks):
            return chunks
        skip = sum(chunk.rows for chunk in (*self.after, *chunks))
        for rows, is_last, choices in self._cut(skip):
            chunks.append(_save(self._path(len(chunks)), rows, is_last, choices))
            if self._suffice(chunks):
                break
        return chunks

    def _path(self, number: int) -> Path:
        return self.stem.with_name(f"{self.stem.name}-{len(self.after) + number}")

    def _found(self) -> list[Chunk]:
        chunks: list[Chunk] = []
        while not self._suffice(chunks) and (chunk := Chunk.at(self._path(len(chunks)))):
            chunks.append(chunk)
        return chunks

    def _suffice(self, chunks: list[Chunk]) -> bool:
        return bool(chunks) and (
            chunks[-1].is_last
            or (self.rows < math.inf and sum(chunk.rows for chunk in chunks) >= self.rows)
            or (self.size < math.inf and sum(chunk.size for chunk in chunks) >= self.size)
        )

    def _cut(self, skip: int) -> Iterator[tuple[pa.RecordBatch, bool, dict[str, str]]]:
        """The last chunk is the first one that is not full, and may have no rows."""
        held = [pa.RecordBatch.from_pylist([], ROWS)]
        rows_left, bytes_left = CHUNK_ROWS, CHUNK_BYTES
        choices: dict[str, str] = {}
        for batch, choices in self._read(skip):
            while len(batch):
                head = batch[:rows_left]
                filled = np.cumsum(pc.binary_length(head["text"]).fill_null(0))
                taken = min(int(np.searchsorted(filled, bytes_left)) + 1, len(head))
                held.append(batch[:taken])
                batch = batch[taken:]
                rows_left, bytes_left = rows_left - taken, bytes_left - int(filled[taken - 1])
                if rows_left == 0 or bytes_left <= 0:
                    yield pa.concat_batches(held), False, choices
                    held, rows_left, bytes_left = held[:1], CHUNK_ROWS, CHUNK_BYTES
        yield pa.concat_batches(held), True, choices

    def _read(self, skip: int) -> Iterator[tuple[pa.RecordBatch, dict[str, str]]]:
        wanted = min(self.size, self.rows * 1000)  # a row is taken to be about a kilobyte
        share = min((wanted + sum(chunk.size for chunk in self.after)) / max(self.file.size, 1), 1)
        return read_filtered(self.file, self.spec, skip=skip, share=share)


def extract(workers: Workers, extractions: Sequence[Extraction]) -> Iterator[list[Chunk]]:
    """Only files that are not cached go to the workers, so an unchanged rerun starts none."""
    cached = [extraction.cached() for extraction in extractions]
    lacking = [each for each, chunks in zip(extractions, cached, strict=True) if not chunks]
    sizes = (each.file.size / 1e6 for each in lacking)
    fresh = track(_run_all(workers, lacking), "reading the source", sizes, "MB")
    return (chunks or next(fresh) for chunks in cached)


def _run_all(workers: Workers, extractions: Sequence[Extraction]) -> Iterator[list[Chunk]]:
    try:
        yield from workers.map(Extraction.run, extractions)
    except WorkerKilled as error:
        unread = name_some(str(each.file) for each in extractions if not each.cached())
        raise TopkError(
            f"{error}\nOne of the files being read may be damaged or inflate too far: {unread}."
        ) from error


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


_read_again = reused(Chunk.read)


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
            pieces = list(pieces_of([group.rows for group in span.groups], picks + span.skip))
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
            low, high = max(start - row, 0), min(stop - row, span.rows)
            if low < high:
                touched.append(span.cut(low, high))
            row += span.rows
            if row >= stop:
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
        """Every row in order, as `ROWS`.

        A batch has `batch_size` rows, or fewer if it is the last or has reached `BATCH_BYTES`.
        """
        return counted(_rebatch((rows for span in self.spans for rows in span.read()), batch_size))


def pieces_of(sizes: Sequence[int], picks: Array) -> Iterator[tuple[int, Array]]:
    """For pieces laid end to end: the number of each that has any picks, and those within it.

    >>> [(n, own.tolist()) for n, own in pieces_of([3, 3, 3], np.array([1, 6, 8]))]
    [(0, [1]), (2, [0, 2])]
    """
    starts = np.cumsum([0, *sizes])
    edges = np.searchsorted(picks, starts)
    for number in np.flatnonzero(np.diff(edges)).tolist():
        yield number, picks[edges[number] : edges[number + 1]] - starts[number]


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
