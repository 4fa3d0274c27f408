"""What must be known about a Parquet column before it is safe to let Arrow at it."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

# Types in Thrift's compact protocol. A page header is a struct of these alone.
_BOOLEANS, _INTEGERS, _BINARY, _STRUCT = (1, 2), (4, 5, 6), 8, 12
_INFLATED_SIZE, _STORED_SIZE = 2, 3  # fields of the header


class ColumnChunks:
    """The footer's entries for one column.

    `RowGroupMetaData.column` aborts the process on a damaged entry, where Arrow's reader raises.
    So the reader sees each entry first, and is stopped when it asks for the data.
    """

    def __init__(self, footer: pq.FileMetaData, leaf: int, file_size: int) -> None:
        self._footer, self._leaf = footer, leaf
        self._probe = pq.ParquetFile(_Unreadable(file_size), metadata=footer, pre_buffer=False)

    def __getitem__(self, group: int) -> pq.ColumnChunkMetaData:
        with suppress(_DataWanted):
            next(self._probe.reader.iter_batches(1, [group], [self._leaf], use_threads=False), None)
        return self._footer.row_group(group).column(self._leaf)


class _DataWanted(Exception):
    pass


class _Unreadable(io.BytesIO):
    def __init__(self, size: int) -> None:
        self._size = size

    def tell(self) -> int:  # Arrow seeks to the end and asks, to learn the size
        return self._size

    def read(self, size: int | None = -1) -> bytes:
        raise _DataWanted


def inflated_page_sizes(stream: BinaryIO, offset: int, size: int) -> Iterator[int]:
    """Arrow inflates a page whole, and does not say how large that will be."""
    position = offset
    while position < offset + size:
        stream.seek(position)
        header = _read_struct(stream, depth=3)
        if header.get(_STORED_SIZE, -1) < 0 or _INFLATED_SIZE not in header:
            raise pa.ArrowInvalid("a page header has no size")
        position = stream.tell() + header[_STORED_SIZE]
        yield header[_INFLATED_SIZE]


def _read_struct(stream: BinaryIO, depth: int) -> dict[int, int]:
    """Pass over a struct, and return its integers by field number."""
    integers, field = {}, 0
    while tag := _read_byte(stream):
        step, kind = divmod(tag, 16)
        field = field + step if step else _read_signed(stream)
        if kind in _INTEGERS:
            integers[field] = _read_signed(stream)
        elif kind == _BINARY:
            stream.seek(_read_unsigned(stream), io.SEEK_CUR)
        elif kind == _STRUCT and depth:
            _read_struct(stream, depth - 1)
        elif kind not in _BOOLEANS:
            raise pa.ArrowInvalid("a page header cannot be read")
    return integers


def _read_signed(stream: BinaryIO) -> int:
    value = _read_unsigned(stream)
    return (value >> 1) ^ -(value & 1)


def _read_unsigned(stream: BinaryIO) -> int:
    value = 0
    for shift in range(0, 42, 7):
        value |= ((byte := _read_byte(stream)) & 0x7F) << shift
        if byte < 0x80:
            return value
    raise pa.ArrowInvalid("a page header holds too large a number")


def _read_byte(stream: BinaryIO) -> int:
    if not (byte := stream.read(1)):
        raise pa.ArrowInvalid("a page header is cut short")
    return byte[0]
