"""Finds the header of a CSV or TSV file, and with it the delimiter, from the text's column."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from topk_assets.errors import TopkError
from topk_assets.sources.formats.columns import names_the_text
from topk_assets.sources.formats.reading import Reading

ONE_COLUMN = "\0"  # a delimiter that no good row holds

_SAMPLE_ROWS = 200
_TITLE_ROWS = 20
_DECLARED = re.compile(r'"?sep=([^"\n])"?[,;\t]*\n', re.IGNORECASE)
_NAME = re.compile(r"\s*(?:[^\W\d]|[#%$])(?:\S* ){0,3}\S*(?<![.!?\"”])\s*|\s*0?")


class _Row(NamedTuple):
    line: int
    cells: list[str]
    delimiter: str

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def holds_names(self) -> bool:
        return all(len(cell) <= 40 and _NAME.fullmatch(cell) for cell in self.cells)


def find_layout(reading: Reading, sample: str, usual: str) -> tuple[str, int]:
    """The delimiter, and the header's line or 0. `usual` is what the file's name promises."""
    spec, declared = reading.spec, _DECLARED.match(sample)
    given = spec.delimiter or (declared and declared[1])
    first_line = spec.header_line or (2 if declared else 1)
    delimiters = [given] if given else dict.fromkeys([usual, *",;\t|"])
    tables = [rows for each in delimiters if (rows := _parse(sample, each, first_line))]
    if not tables:
        if spec.header_line and sample.strip():
            raise TopkError(f"{reading.file} has no line {first_line}.\nCorrect `header_line`.")
        return given or usual, 0
    named = [row for rows in tables for row in _naming_the_text(reading, rows)]
    named.sort(key=lambda row: (row.line, -len(row.cells)))
    wide = [row for rows in tables if (row := _first_wide(reading, rows))]
    candidates = [
        *(row for row in named if any(row.cells[1:])),  # a lone "Story" may be a title
        *(row for row in wide if row.holds_names or spec.header_line == 0),
        *named,
        *wide,
        tables[0][0],
    ]
    header = candidates[0]
    if spec.header_line is None and header not in named and not header.holds_names:
        raise _unclear(reading, f"line {header.line} looks like a row, not like column names")
    delimiter = header.delimiter if given or len(header.cells) > 1 else ONE_COLUMN
    if not spec.delimiter and delimiter not in (usual, ONE_COLUMN):
        reading.choices["delimiter"] = delimiter
    if spec.header_line is None and header.line != 1:
        reading.choices["header_line"] = str(header.line)
    return delimiter, 0 if spec.header_line == 0 else header.line


def _parse(sample: str, delimiter: str, first_line: int) -> list[_Row]:
    lines = islice(io.StringIO(sample), first_line - 1, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[_Row] = []
    line = first_line
    with suppress(csv.Error):  # the real pass meets it again, and names its line
        for cells in islice(reader, _SAMPLE_ROWS):
            rows.append(_Row(line, cells, delimiter))
            line = first_line + reader.line_num
    return [row for row in rows if row.filled]


def _naming_the_text(reading: Reading, rows: list[_Row]) -> list[_Row]:
    most = _TITLE_ROWS if reading.spec.header_line is None else min(reading.spec.header_line, 1)
    found = []
    for above, row in zip([None, *rows], rows[:most], strict=False):
        is_named = any(names_the_text(cell, reading.spec.column) for cell in row.cells)
        if is_named and (above is None or row.holds_names or len(row.cells) == _width(rows)):
            if above and above.line == row.line - 1 and above.filled >= row.filled > 1:
                raise _unclear(reading, f"the header could be line {above.line} or line {row.line}")
            found.append(row)
            if any(row.cells[1:]):
                break
    return found


def _first_wide(reading: Reading, rows: list[_Row]) -> _Row | None:
    """Where the table starts, if this delimiter gives most rows the same several cells."""
    width = _width(rows)
    even = [row for row in rows if len(row.cells) == width]
    if width == 1 or len(even) <= 0.7 * len(rows):
        return None
    return (
        rows[0] if reading.spec.header_line else next((r for r in even if any(r.cells[1:])), None)
    )


def _width(rows: list[_Row]) -> int:
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def _unclear(reading: Reading, cause: str) -> TopkError:
    return TopkError(
        f"{reading.file}: {cause}.\nSet the source's `header_line` to the header's line, or to 0 "
        "if there is none: the columns are then called 1, 2, 3 and so on."
    )
