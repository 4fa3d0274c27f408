"""Arrow IPC: the file format, and the stream format that `datasets` saves."""

import io
from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa

from topk_assets.sources.formats.inflating import seekable
from topk_assets.sources.formats.reading import Batch, Reading
from topk_assets.sources.formats.tables import Columns, reporting_damage

_FILE_MAGIC = b"ARROW1"
_MESSAGE = b"\xff\xff\xff\xff"
_END_OF_STREAM = _MESSAGE + bytes(4)


def batches(reading: Reading, stream: BinaryIO) -> Iterator[Batch]:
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
