"""Arrow IPC: the file format, and the stream format that `datasets` saves."""

import io
from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa

from topk_assets.sources.formats.arrow_checks import Message, footer_offsets, message_at
from topk_assets.sources.formats.inflating import seekable
from topk_assets.sources.formats.reading import Batch, Reading
from topk_assets.sources.formats.tables import BATCH_BYTES, Columns, reporting_damage

_FILE_MAGIC = b"ARROW1"
_MESSAGE = b"\xff\xff\xff\xff"
_END_OF_STREAM = _MESSAGE + bytes(4)
_MOST_INFLATION = 50  # prose compresses three to five times


def batches(reading: Reading, stream: BinaryIO) -> Iterator[Batch]:
    with seekable(reading.file.name, stream, (_FILE_MAGIC, _MESSAGE)) as content:
        with reporting_damage(reading.file, "start", "Arrow"):
            schema, tables = _open(reading, content)
            columns = Columns.find(reading, schema)
        row = 0
        while True:
            with reporting_damage(reading.file, f"row {row + 1} or later", "Arrow"):
                if (table := next(tables, None)) is None:
                    return
                yield from columns.batches(reading, table, row)
            row += len(table)


def _open(reading: Reading, content: BinaryIO) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    head = content.read(len(_FILE_MAGIC))
    size = content.seek(0, io.SEEK_END)
    content.seek(0)
    options = pa.ipc.IpcReadOptions(use_threads=False)
    source = _Bounded(content, size)
    if head == _FILE_MAGIC:
        file = pa.ipc.open_file(source, options=options)
        return file.schema, _from_file(reading, file, content, size)
    if not head.startswith(_MESSAGE):
        raise pa.ArrowInvalid("it does not start as an Arrow file or stream does")
    reader = pa.ipc.open_stream(source, options=options)
    return reader.schema, _from_stream(reading, reader, content, size)


def _from_file(
    reading: Reading, file: pa.RecordBatchFileReader, content: BinaryIO, size: int
) -> Iterator[pa.RecordBatch]:
    dictionaries, records = footer_offsets(content, size)
    for offset in dictionaries:
        _check_size(reading, message_at(content, offset, size))
    for number, offset in enumerate(records):
        _check_size(reading, message_at(content, offset, size))
        yield file.get_batch(number)


def _from_stream(
    reading: Reading, reader: pa.RecordBatchReader, content: BinaryIO, size: int
) -> Iterator[pa.RecordBatch]:
    while True:
        start = content.tell()
        _check_size(reading, message := message_at(content, start, size))
        while message.is_dictionary:
            _check_size(reading, message := message_at(content, message.end, size))
        content.seek(start)
        if (table := next(reader, None)) is None:
            break
        yield table
    # Arrow takes a stream that is cut between two batches for a whole one.
    content.seek(content.tell() - len(_END_OF_STREAM))
    if content.read(len(_END_OF_STREAM)) != _END_OF_STREAM or content.tell() != size:
        raise pa.ArrowInvalid("the stream and the file do not end together")


def _check_size(reading: Reading, message: Message) -> None:
    room = max(reading.max_record_bytes, 8 * BATCH_BYTES, _MOST_INFLATION * message.stored)
    if message.inflated > room:
        raise reading.error(
            f"the batch that ends at byte {message.end:,}",
            f"its {message.stored:,} bytes inflate to {message.inflated:,}.\n"
            "Write the file again with fewer rows a batch, or raise the source's "
            "`max_document_bytes`.",
        )


class _Bounded(io.RawIOBase):
    """Keeps a damaged length from being allocated."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self._size = stream, size

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._stream.tell()

    def read(self, size: int = -1) -> bytes:
        return self._stream.read(min(size, self._size))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if not 0 <= offset <= self._size:
            raise pa.ArrowInvalid("an offset lies outside the file")
        return self._stream.seek(offset, whence)
