"""How large an Arrow message will be once inflated. Arrow inflates it whole, and does not say.

The metadata is FlatBuffers, of which pyarrow shows nothing. Field numbers are those of the Arrow
format's Message.fbs and File.fbs.
"""

import io
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

_HEADER_TYPE, _HEADER, _BODY_LENGTH = 1, 2, 3  # fields of a Message
_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3  # its header types
_DATA = 1  # of a DictionaryBatch
_BUFFERS, _COMPRESSION = 2, 3  # of a RecordBatch
_DICTIONARIES, _RECORD_BATCHES = 2, 3  # of a Footer
_AFTER_FOOTER = 10  # its length and the magic


class Message(NamedTuple):
    is_dictionary: bool
    stored: int
    inflated: int
    end: int


def message_at(stream: BinaryIO, offset: int, file_size: int) -> Message:
    """The stream is left anywhere."""
    stream.seek(offset)
    if (length := _unpack("<i", stream.read(4))) == -1:  # older writers put no marker first
        length = _unpack("<i", stream.read(4))
    if not length:  # the end of the stream
        return Message(False, 0, 0, offset)
    message = _Table.root(stream.read(_within(length, file_size)))
    kind, body = message.number(_HEADER_TYPE, "<B"), stream.tell()
    stored = inflated = _within(message.number(_BODY_LENGTH, "<q"), file_size - body)
    if kind in (_DICTIONARY_BATCH, _RECORD_BATCH):
        header = message.table(_HEADER)
        batch = header.table(_DATA) if kind == _DICTIONARY_BATCH else header
        if batch.place(_COMPRESSION):
            inflated = 0
            for start, size in batch.structs(_BUFFERS, "<qq"):
                if size:  # a buffer starts with its inflated size, or -1 if it is not compressed
                    stream.seek(body + _within(start, stored))
                    inflated += max(_unpack("<q", stream.read(8)), size, 0)
    return Message(kind == _DICTIONARY_BATCH, stored, inflated, body + stored)


def footer_offsets(stream: BinaryIO, file_size: int) -> tuple[list[int], list[int]]:
    """Where a file's dictionaries and record batches are."""
    stream.seek(file_size - _AFTER_FOOTER)
    length = _within(_unpack("<i", stream.read(4)), file_size - _AFTER_FOOTER)
    stream.seek(-4 - length, io.SEEK_CUR)
    footer = _Table.root(stream.read(length))
    dictionaries, batches = (
        [_within(offset, file_size) for (offset,) in footer.structs(field, "<q16x")]
        for field in (_DICTIONARIES, _RECORD_BATCHES)
    )
    return dictionaries, batches


class _Table(NamedTuple):
    data: bytes
    start: int

    @classmethod
    def root(cls, data: bytes) -> "_Table":
        return cls(data, _unpack("<I", data))

    def place(self, field: int) -> int:
        """0 if the field is absent."""
        layout = self.start - _unpack("<i", self.data, self.start)
        if (slot := 4 + 2 * field) >= _unpack("<H", self.data, layout):
            return 0
        offset = _unpack("<H", self.data, layout + slot)
        return offset and self.start + offset

    def number(self, field: int, format: str) -> int:
        return (place := self.place(field)) and _unpack(format, self.data, place)

    def table(self, field: int) -> "_Table":
        return _Table(self.data, self.place(field) + self.number(field, "<I"))

    def structs(self, field: int, format: str) -> Iterator[tuple[Any, ...]]:
        if self.place(field):
            first = self.table(field).start + 4
            size = _unpack("<I", self.data, first - 4) * struct.calcsize(format)
            stop = _within(first + size, len(self.data))
            yield from struct.iter_unpack(format, self.data[first:stop])


def _unpack(format: str, data: bytes, at: int = 0) -> int:
    return int(
        struct.unpack_from(format, data, _within(at, len(data) - struct.calcsize(format)))[0]
    )


def _within(value: int, most: int) -> int:
    if not 0 <= value <= most:
        raise pa.ArrowInvalid("a length or an offset is out of range")
    return value
