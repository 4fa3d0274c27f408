"""Parquet. A piece is the text column's chunk in one row group; no other column is touched."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from topk_assets.errors import TopkError
from topk_assets.sources.files import DataFile, Piece, Scan, missing_column, read_span

# Arrow decodes by rows, and the footer gives only their mean size, so both are capped.
_DECODE_ROWS = 1024
_DECODE_BYTES = 8 << 20
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def scan(file: DataFile, column: str, rows: int | None) -> Scan:
    pieces: list[Piece] = []
    seen = 0
    with file.open(share=0) as stream, _reporting_damage(file, "footer"):
        parquet = _open(stream)
        leaf = _find_text_column(file, parquet, column)
        for index in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(index)
            if group.num_rows == 0:
                continue
            if rows is not None and seen >= rows:
                return Scan(tuple(pieces), complete=False)
            chunk = group.column(leaf)
            offset = chunk.dictionary_page_offset or chunk.data_page_offset
            size = chunk.total_compressed_size
            digest = file.digest(offset, read_span(stream, offset, size))
            pieces.append(Piece(index, offset, size, group.num_rows, digest))
            seen += group.num_rows
    return Scan(tuple(pieces), complete=True)


def read(
    file: DataFile, stream: BinaryIO, column: str, pieces: Sequence[Piece], start: int, stop: int
) -> Iterator[pa.LargeStringArray]:
    with _reporting_damage(file, "footer"):
        parquet = _open(stream)
        leaf = _find_text_column(file, parquet, column)
    row = 0
    for piece in pieces:
        with _reporting_damage(file, f"row group {piece.position}"):
            size = parquet.metadata.row_group(piece.position).column(leaf).total_uncompressed_size
            step = max(1, min(_DECODE_ROWS, _DECODE_BYTES * piece.rows // max(size, 1)))
            end = row + piece.rows
            for batch in parquet.iter_batches(step, [piece.position], [column], use_threads=False):
                wanted = batch.column(column)[max(start - row, 0) : stop - row]
                texts = wanted.cast(pa.large_string())
                texts.validate(full=True)  # Arrow's reader takes UTF-8 on trust
                yield texts
                row += len(batch)
                if row >= stop:
                    return
            if row != end:
                raise pa.ArrowInvalid(f"it does not hold the {piece.rows:,} rows that it declares")


def _open(stream: BinaryIO) -> pq.ParquetFile:
    # Unbuffered or pre-buffered, Arrow would load a row group's whole chunk at once.
    return pq.ParquetFile(
        stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
    )


def _find_text_column(file: DataFile, parquet: pq.ParquetFile, column: str) -> int:
    """The column's index among the file's leaf columns."""
    schema = parquet.schema_arrow
    if column not in schema.names:
        raise missing_column(file, column, schema.names)
    if schema.names.count(column) > 1:
        raise TopkError(f"{file} has several columns named {column!r}. Rename all but one.")
    kind = schema.field(column).type
    if (kind.value_type if pa.types.is_dictionary(kind) else kind) not in _TEXT_TYPES:
        raise TopkError(
            f"Column {column!r} of {file} holds {kind}, not text.\n"
            f"Set the source's `column` to a string column. It has: {', '.join(schema.names)}."
        )
    leaves = [(leaf.name, leaf.path) for leaf in parquet.schema]
    return leaves.index((column, column))


@contextmanager
def _reporting_damage(file: DataFile, place: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise TopkError(
            f"{file}, {place}: damaged, cut short or not Parquet ({str(error).strip()})\n"
            "Write or download the file again."
        ) from error
