"""Looks into a Parquet footer that may be damaged."""

import io
from contextlib import suppress

import pyarrow.parquet as pq


class ColumnChunks:
    """The footer's entries for one column.

    `RowGroupMetaData.column` aborts the process on a damaged entry, where Arrow's reader raises.
    So the reader sees each entry first, and is stopped when it asks for the data.
    """

    def __init__(self, footer: pq.FileMetaData, leaf: int, file_size: int) -> None:
        self._footer, self._leaf = footer, leaf
        self._probe = pq.ParquetFile(_Unreadable(file_size), metadata=footer, pre_buffer=False)
        self._sound: set[int] = set()

    def __getitem__(self, group: int) -> pq.ColumnChunkMetaData:
        if group not in self._sound:
            with suppress(_DataWanted):
                reader = self._probe.reader
                next(reader.iter_batches(1, [group], [self._leaf], use_threads=False), None)
            self._sound.add(group)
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
