"""A shard's ids as flat arrays, without the lists around them.

Arrow spends over a third of its time on a column of lists working out where each list ends, though
all are of one length. Version 2 pages keep that information apart from the values, so the same
bytes can be given a footer that calls them a plain column. Arrow still does all the decoding.
Other pages, such as those of version 1, are read as lists, and give the same ids more slowly.
"""

import io
import re
from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from topk_assets.sources.formats.parquet_footer import ColumnChunks
from topk_assets.tokens.block_files import COLUMN, ROW_GROUP

# Page headers as Arrow writes them, in Thrift's compact protocol. N is a number.
_N = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_HEADER = re.compile(
    rb"""\x15[\x04\x06] \x15N \x15(?P<size>N)
    (?: \x4c \x15N \x15N [\x11\x12]?  # a dictionary
      | \x5c \x15(?P<ids>N) \x15\x00 \x15(?P<rows>N) (?:\x15N){3} [\x11\x12]  # version 2, no null
        (?: \x1c (?: [\x18\x28]\x04.{4} | [\x16\x36]N | [\x11\x12] )* \x00 )?  # statistics
    ) \x00\x00""".replace(b"N", _N),
    re.VERBOSE | re.DOTALL,
)
_ZSTD = b"\x28\xb5\x2f\xfd"  # asking the footer for a damaged codec would abort the process
_KINDS = {pa.uint16(): 12, pa.uint32(): 13}


def read_ids(stream: BinaryIO) -> Iterator[pa.Array]:
    """Those of at most `ROW_GROUP` blocks at a time. A null block is an error."""
    shard = pq.ParquetFile(stream, pre_buffer=False)
    kind = shard.schema_arrow.field(COLUMN).type
    leaves = [leaf.path.partition(".")[0] for leaf in shard.schema]
    groups = [shard.metadata.row_group(group) for group in range(shard.num_row_groups)]
    is_whole = COLUMN in leaves and all(group.num_columns == len(leaves) for group in groups)
    if not is_whole or sum(group.num_rows for group in groups) != shard.metadata.num_rows:
        raise pa.ArrowInvalid("its row groups do not match its footer")
    chunks = ColumnChunks(shard.metadata, leaves.index(COLUMN), stream.seek(0, io.SEEK_END))
    for number, group in enumerate(groups):
        if not group.num_rows:
            continue
        chunk = chunks[number]
        stream.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
        pages = stream.read(chunk.total_compressed_size)
        if _can_flatten(pages, group.num_rows, kind.list_size):
            yield from _flatten(pages, group.num_rows, kind)
            continue
        for rows in shard.iter_batches(ROW_GROUP, [number], [COLUMN], use_threads=False):
            if rows[COLUMN].null_count:
                raise pa.ArrowInvalid("it has null blocks")
            yield rows[COLUMN].flatten()


def _can_flatten(pages: bytes, rows: int, seq_len: int) -> bool:
    """Whether a column chunk is Zstandard, with `rows` full lists in version 2 pages."""
    if not ((first := _HEADER.match(pages)) and pages.startswith(_ZSTD, first.end())):
        return False
    at = ids_found = rows_found = 0
    while header := _HEADER.match(pages, at):
        at = header.end() + _decoded(header["size"])
        ids_found += _decoded(header["ids"] or b"")
        rows_found += _decoded(header["rows"] or b"")
    return (at, rows_found, ids_found) == (len(pages), rows, rows * seq_len)


def _flatten(pages: bytes, rows: int, kind: pa.DataType) -> Iterator[pa.Array]:
    count = rows * kind.list_size
    size, ids = _encoded(len(pages)), _encoded(count)
    footer = b"".join(
        [
            b"\x15\x04",  # FileMetaData: the version
            b"\x19\x2c\x48\x01r\x15\x02\x00",  # the schema: a root with one child,
            b"\x15\x02\x25\x00\x18\x01i",  # a required INT32,
            b"\x25" + _encoded(_KINDS[kind.value_type]) + b"\x00",  # which stands for our type
            b"\x16%b\x19\x1c" % ids,  # the rows, and one row group
            b"\x19\x1c\x26\x00\x1c",  # with one column chunk:
            b"\x15\x02\x19\x05\x19\x18\x01i\x15\x0c",  # its type and name, Zstandard,
            b"\x16%b\x16%b\x16%b\x26\x08\x00\x00"
            % (ids, size, size),  # and its values, sizes and offset
            b"\x16%b\x16%b\x00\x00" % (size, ids),  # the row group's size and rows
        ]
    )
    content = b"".join([b"PAR1", pages, footer, len(footer).to_bytes(4, "little"), b"PAR1"])
    file, found = pq.ParquetFile(pa.BufferReader(content), pre_buffer=False), 0
    for batch in file.iter_batches(ROW_GROUP * kind.list_size, use_threads=False):
        found += len(batch)
        yield batch[0]
    if found != count:
        raise pa.ArrowInvalid(f"a row group holds {found:,} of its {count:,} ids")


def _encoded(number: int) -> bytes:
    """Thrift doubles a number that is not negative, and gives seven bits a byte, lowest first.

    >>> _encoded(300).hex(), _decoded(_encoded(300))
    ('d804', 300)
    """
    *low, last = ((2 * number >> shift) & 0x7F for shift in range(0, number.bit_length() + 1, 7))
    return bytes([*(each | 0x80 for each in low), last])


def _decoded(encoded: bytes) -> int:
    return sum((each & 0x7F) << 7 * place for place, each in enumerate(encoded)) // 2
