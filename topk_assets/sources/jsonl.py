"""JSON Lines. A piece is a megabyte of whole lines, and a row is a line that is not blank.

Scanning only looks for newlines. Reading gives Arrow a block at a time. Arrow refuses some valid
blocks (a NaN in another column, a line over 1 MB) and names no line, so Python's parser has the
last word on a refused block: it returns the same rows, or says which line is bad.
"""

import codecs
import json
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.json as pj

from topk_assets.errors import TopkError
from topk_assets.sources.files import DataFile, Piece, Scan, missing_column

BLOCK_BYTES = 1 << 20  # changing it changes fingerprints
MAX_LINE_BYTES = 256 << 20

_ONE_OBJECT_A_LINE = 'Fix or remove the line: each must be one object, such as {"text": "..."}.'
_Indices = npt.NDArray[np.intp]


class _Lines(NamedTuple):
    """Where a block's rows are."""

    ends: _Indices  # of every line, past its newline
    rows: _Indices  # indices of the lines that are not blank
    opens_object: npt.NDArray[np.bool_]  # whether each line starts with `{`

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
        texts = _parse_block(block, lines, wanted, column)
        if texts is None:
            numbered = _numbered(block, lines, wanted, piece.position)
            texts = pa.array([_parse_line(file, column, *n) for n in numbered], pa.large_string())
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
    opens_object = data[starts] == ord("{")
    is_row = opens_object.copy()
    for line in np.flatnonzero(~is_row & (data[starts] != ord("\n"))).tolist():
        content = _trim(block[starts[line] : ends[line]])
        is_row[line], opens_object[line] = bool(content), content.startswith(b"{")
    return _Lines(ends, np.flatnonzero(is_row), opens_object)


def _trim(line: bytes) -> bytes:
    # Files joined with `cat` have a BOM on later lines too.
    return line.removeprefix(codecs.BOM_UTF8).strip()


def _numbered(
    block: bytes, lines: _Lines, wanted: _Indices, first_number: int
) -> Iterator[tuple[int, bytes]]:
    for line in wanted.tolist():
        yield first_number + line, _trim(lines.cut(block, line, line))


def _parse_block(
    block: bytes, lines: _Lines, wanted: _Indices, column: str
) -> pa.LargeStringArray | None:
    """The wanted lines' texts, or None if Arrow does not find one good object on each."""
    if not lines.opens_object[wanted].all():  # Arrow would take `null` for a row
        return None
    data = lines.cut(block, wanted[0], wanted[-1])
    schema = pa.schema([(column, pa.large_string())])
    try:
        table = pj.read_json(
            pa.BufferReader(data),
            pj.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pj.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)
    except (pa.ArrowInvalid, UnicodeDecodeError):
        return None
    return table.column(0).combine_chunks() if len(table) == len(wanted) else None


def _parse_line(file: DataFile, column: str, number: int, line: bytes) -> str | None:
    place = f"{file}, line {number}"
    text, *repeats = [value for key, value in _load_pairs(place, line) if key == column] or [None]
    if repeats:
        raise TopkError(f"{place}: the key {column!r} is given twice.\nKeep one of them.")
    if not isinstance(text, str | None):
        raise TopkError(
            f"{place}: {column!r} holds {json.dumps(text):.40}, not text.\n"
            "Make it a string, or set the source's `column` to a string column."
        )
    try:
        (text or "").encode()
    except UnicodeEncodeError as error:
        half = error.object[error.start]
        raise TopkError(
            f"{place}: {half!a} is half of a surrogate pair, not a character.\nRemove it."
        ) from error
    return text


def _load_pairs(place: str, line: bytes) -> list[tuple[str, object]]:
    """The line's keys and values, repeated keys included."""
    pairs: list[tuple[str, object]] = []

    def remember(found: list[tuple[str, object]]) -> dict[str, object]:
        pairs[:] = found  # the outermost object comes last
        return dict(found)

    try:
        record = json.loads(line.decode(), object_pairs_hook=remember)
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
    return pairs


def _check_encoding(file: DataFile, head: bytes) -> None:
    if (encoding := json.detect_encoding(head[:4])) not in ("utf-8", "utf-8-sig"):
        raise TopkError(f"{file} looks like {encoding.upper()}.\nSave the file as UTF-8.")


def _check_column(file: DataFile, column: str, lines: Iterator[tuple[int, bytes]]) -> None:
    """A row without the key is a null, but a file that starts with only such rows is a mistake."""
    found: dict[str, None] = {}
    for number, line in lines:
        record = dict(_load_pairs(f"{file}, line {number}", line))
        if column in record:
            _parse_line(file, column, number, line)
            return
        found |= dict.fromkeys(record)
    raise missing_column(file, column, found)
