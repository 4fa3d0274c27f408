"""JSON Lines. A piece is a megabyte of whole lines, and a row is a line that is not blank.

Scanning only looks for newlines. Reading gives Arrow a block at a time, and goes line by line only
to say which line Arrow refused.
"""

import codecs
import json
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.json as pj

from topk_assets.errors import TopkError
from topk_assets.sources.files import DataFile, Piece, Scan, missing_column

BLOCK_BYTES = 1 << 20  # changing it changes fingerprints
MAX_LINE_BYTES = 256 << 20

_ONE_OBJECT_A_LINE = 'Fix or remove the line: each must be one object, such as {"text": "..."}.'


class _Lines(NamedTuple):
    """Where a block's rows are."""

    ends: npt.NDArray[np.intp]  # of every line, past its newline
    rows: npt.NDArray[np.intp]  # indices of the lines that are not blank

    def start(self, line: int) -> int:
        return int(self.ends[line - 1]) if line else 0

    def cut(self, block: bytes, first: int, last: int) -> bytes:
        return block[self.start(first) : self.ends[last]]


def scan(file: DataFile, column: str, rows: int | None) -> Scan:
    pieces: list[Piece] = []
    offset, seen, number = 0, 0, 1
    with file.open(_share_needed(file, rows)) as stream:
        while (rows is None or seen < rows) and (block := stream.read(BLOCK_BYTES)):
            block += (rest := stream.readline(MAX_LINE_BYTES))
            if offset == 0:
                _check_encoding(file, block)
            lines = _find_lines(block)
            if len(rest) == MAX_LINE_BYTES:
                raise TopkError(
                    f"{file}, line {number + len(lines.ends) - 1}: longer than "
                    f"{MAX_LINE_BYTES >> 20} MiB.\nPut each document on a line of its own."
                )
            if count := len(lines.rows):
                if not pieces:
                    _check_column(file, column, _numbered(block, lines, lines.rows[:rows], number))
                pieces.append(
                    Piece(number, offset, len(block), count, file.digest(offset, [block]))
                )
            offset, seen, number = offset + len(block), seen + count, number + len(lines.ends)
    return Scan(tuple(pieces), complete=offset >= file.size)


def read(
    file: DataFile, stream: BinaryIO, column: str, pieces: Sequence[Piece], start: int, stop: int
) -> Iterator[pa.LargeStringArray]:
    row = 0
    for piece in pieces:
        stream.seek(piece.offset)
        block = stream.read(piece.size)
        file.check_unchanged()
        lines = _find_lines(block)
        wanted = lines.rows[max(start - row, 0) : stop - row]
        try:
            texts = _parse(lines.cut(block, wanted[0], wanted[-1]), column, len(wanted))
        except pa.ArrowInvalid:
            numbered = _numbered(block, lines, wanted, piece.position)
            texts = pa.concat_arrays([_parse_line(file, column, *line) for line in numbered])
        yield texts
        row += piece.rows


def _share_needed(file: DataFile, rows: int | None) -> float:
    """Estimate, from its first lines, how much of the file holds `rows` rows."""
    if rows is None or file.size <= BLOCK_BYTES:
        return 1
    with file.open(share=0) as stream:
        sample = stream.read(BLOCK_BYTES)
    return rows * len(sample) / (sample.count(b"\n") + 1) / file.size


def _find_lines(block: bytes) -> _Lines:
    data = np.frombuffer(block, np.uint8)
    ends = np.append(np.flatnonzero(data[:-1] == ord("\n")) + 1, len(data))
    starts = np.append(0, ends[:-1])
    is_row = data[starts] == ord("{")
    for line in np.flatnonzero(~is_row & (data[starts] != ord("\n"))).tolist():
        is_row[line] = bool(_trim(block[starts[line] : ends[line]]))
    return _Lines(ends, np.flatnonzero(is_row))


def _trim(line: bytes) -> bytes:
    # Files joined with `cat` have a BOM on later lines too.
    return line.removeprefix(codecs.BOM_UTF8).strip()


def _numbered(
    block: bytes, lines: _Lines, wanted: npt.NDArray[np.intp], first_number: int
) -> Iterator[tuple[int, bytes]]:
    for line in wanted.tolist():
        yield first_number + line, _trim(lines.cut(block, line, line))


def _parse(data: bytes, column: str, rows: int) -> pa.LargeStringArray:
    data = data.removeprefix(codecs.BOM_UTF8)
    if not data.lstrip().startswith(b"{"):  # Arrow can crash on a leading `null`
        raise pa.ArrowInvalid("not an object")
    table = pj.read_json(
        pa.BufferReader(data),
        pj.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pj.ParseOptions(
            explicit_schema=pa.schema([(column, pa.large_string())]),
            unexpected_field_behavior="ignore",
        ),
    )
    if len(table) != rows:
        raise pa.ArrowInvalid("not one object a line")
    chunks = table.column(0)
    texts = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    texts.validate(full=True)
    return texts


def _parse_line(file: DataFile, column: str, number: int, line: bytes) -> pa.LargeStringArray:
    value = _load_object(file, number, line).get(column)
    if not isinstance(value, str | None):
        raise TopkError(
            f"{file}, line {number}: {column!r} holds {json.dumps(value):.40}, not text.\n"
            "Make it a string, or set the source's `column` to a string column."
        )
    try:
        return _parse(line, column, 1)
    except pa.ArrowInvalid as error:  # a repeated key, or half of a surrogate pair
        raise TopkError(f"{file}, line {number}: {error}\n{_ONE_OBJECT_A_LINE}") from error


def _load_object(file: DataFile, number: int, line: bytes) -> dict[str, Any]:
    place = f"{file}, line {number}"
    try:
        record = json.loads(line.decode())
    except UnicodeDecodeError as error:
        raise TopkError(
            f"{place}: byte {error.start + 1} (0x{line[error.start]:02X}) is not UTF-8.\n"
            "Save the file as UTF-8."
        ) from error
    except (ValueError, RecursionError) as error:
        cause = str(error).replace("line 1 column", "column").partition(" (char")[0]
        fix = "Save the file with LF or CRLF line ends." if b"}\r{" in line else _ONE_OBJECT_A_LINE
        raise TopkError(f"{place}: not valid JSON ({cause}).\n{fix}") from error
    if not isinstance(record, dict):
        raise TopkError(f"{place}: {line.decode()[:40]!r} is not an object.\n{_ONE_OBJECT_A_LINE}")
    return record


def _check_encoding(file: DataFile, head: bytes) -> None:
    if (encoding := json.detect_encoding(head[:4])) not in ("utf-8", "utf-8-sig"):
        raise TopkError(f"{file} looks like {encoding.upper()}.\nSave the file as UTF-8.")


def _check_column(file: DataFile, column: str, lines: Iterator[tuple[int, bytes]]) -> None:
    """A row without the key is a null, but a file that starts with only such rows is a mistake."""
    found: dict[str, None] = {}
    for number, line in lines:
        record = _load_object(file, number, line)
        if column in record:
            _parse_line(file, column, number, line)
            return
        found |= dict.fromkeys(record)
    raise missing_column(file, column, found)
