"""Parquet and Arrow files. Of each row group, only the wanted columns are read.

Either is streamed from its start. Plain Parquet can also be scanned, and then read in place.
"""

import io
import math
import threading
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from topk_assets.recipe import ReadingSpec
from topk_assets.sources.files import DataFile, FirstGroups, RowGroup, read_span
from topk_assets.sources.formats.columns import BATCH_BYTES, Columns, reporting_damage
from topk_assets.sources.formats.decoding import seekable
from topk_assets.sources.formats.reading import Batch, Reading, longer_than, refuse_lfs_pointer

# Arrow decodes by rows, and the footer gives only their mean size, so both are capped.
_DECODE_ROWS = 1024
_DICTIONARY_ROWS = 65_536
_left = threading.local()  # a batch of which `read` yielded only the start
_FILE_MAGIC = b"ARROW1"
_MESSAGE = b"\xff\xff\xff\xff"
_END_OF_STREAM = _MESSAGE + bytes(4)


def parquet_batches(reading: Reading, stream: BinaryIO) -> Iterator[Batch]:
    with seekable(reading.file.name, stream, (b"PAR1",)) as content:
        table = _Table(reading, content)
        for index, count in enumerate(table.group_rows):
            if count <= reading.skip:
                reading.skip -= count
            else:
                yield from table.batches(index)


def arrow_batches(reading: Reading, stream: BinaryIO) -> Iterator[Batch]:
    with (
        seekable(reading.file.name, stream, (_FILE_MAGIC, _MESSAGE)) as content,
        reporting_damage(reading.file, "its batches", "Arrow"),
    ):
        is_file = content.read(len(_FILE_MAGIC)) == _FILE_MAGIC
        content.seek(0)
        open_reader = pa.ipc.open_file if is_file else pa.ipc.open_stream
        reader = open_reader(content, options=pa.ipc.IpcReadOptions(use_threads=False))
        columns, row = Columns.find(reading, reader.schema), 0
        for table in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            yield from columns.batches(table, row)
            row += len(table)
        if not is_file:  # Arrow takes a stream that is cut between two batches for a whole one
            content.seek(-len(_END_OF_STREAM), io.SEEK_CUR)
            if content.read(len(_END_OF_STREAM) + 1) != _END_OF_STREAM:
                raise pa.ArrowInvalid("the stream and the file do not end together")


def text_column(file: DataFile, spec: ReadingSpec, rows: float = math.inf) -> str:
    """If another column is named as a text too, the first `rows` rows are read to make sure."""
    with file.open(share=0) as stream:
        refuse_lfs_pointer(file, stream)
        table = _Table(Reading(file, spec), stream)
        groups = range(len(table.group_rows) if table.columns.rivals else 0)
        for batch in (batch for index in groups for batch in table.batches(index)):
            rows -= len(batch.texts)
            if rows <= 0:
                break
        return table.columns.text[0]


def group_rows(file: DataFile, spec: ReadingSpec) -> list[int]:
    """The rows of each row group, from the footer alone."""
    with file.open(share=0) as stream:
        refuse_lfs_pointer(file, stream)
        return _Table(Reading(file, spec), stream).group_rows


def scan(file: DataFile, column: str, rows: int | None) -> FirstGroups:
    """Find the groups that hold the first `rows` rows. Their bounds never depend on `rows`."""
    groups: list[RowGroup] = []
    seen = 0
    with file.open(share=0) as stream, reporting_damage(file, "footer", "Parquet"):
        table = _Table(Reading(file, ReadingSpec(column=column)), stream)
        for index, count in enumerate(table.group_rows):
            if count == 0:
                continue
            if rows is not None and seen >= rows:
                return FirstGroups(tuple(groups), complete=False)
            offset, size = table.span(index)
            digest = file.digest(offset, read_span(stream, offset, size))
            groups.append(RowGroup(index, offset, size, count, digest))
            seen += count
    return FirstGroups(tuple(groups), complete=True)


def read(
    file: DataFile,
    stream: BinaryIO,
    column: str,
    groups: Sequence[RowGroup],
    start: int,
    stop: int,
    max_bytes: int,
) -> Iterator[pa.LargeStringArray]:
    """Yield rows `start` to `stop`, counted from the first group, as valid UTF-8."""
    reading = Reading(file, ReadingSpec(column=column, max_document_bytes=max_bytes))
    table = _Table(reading, stream)
    row = 0
    for group in groups:
        group_start = row
        for batch in table.batches(group.position):
            first = max(start - row, 0)
            texts = batch.texts[first : stop - row]
            if oversized := longer_than(max_bytes, texts):
                raise reading.error(batch.place(first + oversized[0]), reading.too_long())
            yield texts
            if row + len(batch.texts) > stop:
                _left.rows = (file, column, group), row - group_start, batch.texts
            row += len(batch.texts)
            if row >= stop:
                return


def already_read(
    file: DataFile, column: str, group: RowGroup, start: int, stop: int, max_bytes: int
) -> pa.LargeStringArray | None:
    """Rows of a group, if they are in the batch where this thread's last `read` ended.

    Small shards that follow one another thus decode their rows once, and not once each.
    """
    place, first, decoded = getattr(_left, "rows", (None, 0, ()))
    if place != (file, column, group) or start < first or stop > first + len(decoded):
        return None
    texts = decoded[start - first : stop - first]
    return None if longer_than(max_bytes, texts) else texts


class _Table:
    def __init__(self, reading: Reading, stream: BinaryIO) -> None:
        self._reading, self._stream = reading, stream
        with reporting_damage(reading.file, "footer", "Parquet"):
            self._plain = self._open()
            footer = self._plain.metadata
            self.columns = Columns.find(reading, self._plain.schema_arrow)
            # Not `footer.schema`, whose reference cycle would keep every footer in memory.
            leaves = [(leaf.name, leaf.path) for leaf in pq.ParquetSchema(footer)]
            text = self.columns.text[0]
            self._is_flat = (text, text) in leaves
            if self._is_flat:
                self._leaves = [leaves.index((text, text))]
            else:  # a chat has one for each key of a turn
                self._leaves = [
                    n for n, leaf in enumerate(leaves) if leaf[1].startswith(f"{text}.")
                ]
            if not self._leaves:
                raise pa.ArrowInvalid("its two schemas disagree")
            self._as_dictionary = self._open(metadata=footer, read_dictionary=self._leaves)
            groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
            self.group_rows: list[int] = [group.num_rows for group in groups]
            if sum(self.group_rows) != footer.num_rows:
                raise pa.ArrowInvalid("its row counts disagree")
            if any(group.num_columns != len(leaves) for group in groups):
                raise pa.ArrowInvalid("its row groups do not match its schema")

    def span(self, index: int) -> tuple[int, int]:
        chunks = self._chunks(index)
        starts = [chunk.dictionary_page_offset or chunk.data_page_offset for chunk in chunks]
        return starts[0], starts[-1] + chunks[-1].total_compressed_size - starts[0]

    def batches(self, index: int) -> Iterator[Batch]:
        rows, first, done = self.group_rows[index], sum(self.group_rows[:index]), 0
        names = [*self.columns.text, *(".".join(path) for path in self.columns.extra.values())]
        names += self.columns.rivals
        with reporting_damage(self._reading.file, f"row group {index}", "Parquet"):
            parquet, step = self._plan(index)
            for table in parquet.iter_batches(step, [index], names, use_threads=False):
                yield from self.columns.batches(table, first + done)
                done += len(table)
            if done != rows:
                raise pa.ArrowInvalid(f"it does not hold the {rows:,} rows that it declares")

    def _chunks(self, index: int) -> list[pq.ColumnChunkMetaData]:
        return [self._plain.metadata.row_group(index).column(leaf) for leaf in self._leaves]

    def _plan(self, index: int) -> tuple[pq.ParquetFile, int]:
        """How to decode a row group in bounded memory, and how many rows at a time."""
        chunks, rows = self._chunks(index), self.group_rows[index]
        offset, stored = self.span(index)
        inflated = max(sum(chunk.total_uncompressed_size for chunk in chunks), 1)
        if inflated > rows * self._reading.spec.max_document_bytes + 8 * BATCH_BYTES:
            what = f"a document of the {rows:,} that inflate to {inflated:,} bytes"
            raise self._reading.error(f"row group {index}", self._reading.too_long(what))
        step = max(1, min(_DECODE_ROWS, BATCH_BYTES * rows // inflated))
        holds_only_indices = offset + stored - chunks[0].data_page_offset < 4 * rows + 16_384
        has_dictionary = self._is_flat and chunks[0].has_dictionary_page
        if has_dictionary and holds_only_indices and step * inflated > 8 * BATCH_BYTES:
            return self._as_dictionary, _DICTIONARY_ROWS
        return self._plain, step

    def _open(self, **options: object) -> pq.ParquetFile:
        # Unbuffered or pre-buffered, Arrow would load a row group's whole chunk at once.
        return pq.ParquetFile(
            self._stream,
            buffer_size=1 << 20,
            pre_buffer=False,
            page_checksum_verification=True,
            **options,
        )
