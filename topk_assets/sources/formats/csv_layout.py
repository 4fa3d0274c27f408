"""Finds the delimiter and the header of a CSV or TSV file from its first rows."""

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
_SPACED = re.compile(r" \S.*(?<! )")
_NAME = re.compile(r"\s*(?:[^\W\d]|[#%$])(?:\S* ){0,3}\S*(?<![.!?\"”])\s*|\s*0?")


class CsvLayout(NamedTuple):
    delimiter: str
    header_line: int  # 0 if there is no header
    is_spaced: bool = False  # as in `id, text`


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def find_layout(reading: Reading, sample: str, usual: str) -> CsvLayout:
    """`usual` is the delimiter that the file's name promises."""
    spec = reading.spec
    declared = _DECLARED.match(sample)
    given = spec.delimiter or (declared and declared[1])
    first_line = spec.header_line or (2 if declared else 1)
    tables = {
        delimiter: _parse(sample, delimiter, first_line)
        for delimiter in ([given] if given else dict.fromkeys([usual, *",;\t|"]))
    }
    if not any(tables.values()):
        if spec.header_line and sample.strip():
            raise TopkError(f"{reading.file} has no line {first_line}.\nCorrect `header_line`.")
        return CsvLayout(given or usual, 0)
    layout = _by_name(reading, tables) if spec.header_line != 0 else None
    layout = layout or _by_shape(reading, tables, given)
    if not spec.delimiter and layout.delimiter not in (usual, ONE_COLUMN):
        reading.choices["delimiter"] = layout.delimiter
    if spec.header_line is None and layout.header_line != 1:
        reading.choices["header_line"] = str(layout.header_line)
    header = sample.split("\n", layout.header_line)[layout.header_line - 1]
    later = header.split(layout.delimiter)[1:] if layout.header_line else []
    return layout._replace(is_spaced=bool(later) and all(map(_SPACED.fullmatch, later)))


def _parse(sample: str, delimiter: str, first_line: int) -> list[_Row]:
    lines = islice(io.StringIO(sample), first_line - 1, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[_Row] = []
    line = first_line
    with suppress(csv.Error):  # the real pass meets it again, and names its line
        for cells in reader:
            if (row := _Row(line, cells)).filled:
                rows.append(row)
            if len(rows) == _SAMPLE_ROWS:
                break
            line = first_line + reader.line_num
    return rows


def _by_name(reading: Reading, tables: dict[str, list[_Row]]) -> CsvLayout | None:
    """The header is the first row that names the text column and is as wide as those below it."""
    found: list[tuple[bool, int, str, int]] = []
    titles = set() if reading.spec.header_line else {_title_line(t) for t in tables.values()}
    for delimiter, rows in tables.items():
        for index, row in enumerate(rows[: 1 if reading.spec.header_line else _TITLE_ROWS]):
            is_named = any(names_the_text(cell, reading.spec.column) for cell in row.cells)
            if is_named and row.line not in titles:
                fits = len(row.cells) == _usual_width(rows[index + 1 :] or [row])[0]
                if index == 0 or fits or _is_header(row) or len(row.cells) == 1:
                    is_wide = fits and len(row.cells) > 1 and (index == 0 or row.filled > 1)
                    found.append((not is_wide, row.line, delimiter, index))
    if not found:
        return None
    _, line, delimiter, index = min(found, key=lambda candidate: candidate[:2])
    header, above = tables[delimiter][index], tables[delimiter][:index]
    if above and above[-1].line == line - 1 and above[-1].filled >= max(header.filled, 2):
        raise _unclear(reading, f"the header could be line {above[-1].line} or line {line}")
    is_alone = len(header.cells) == 1 and len(tables) > 1
    return CsvLayout(ONE_COLUMN if is_alone else delimiter, line)


def _title_line(rows: list[_Row]) -> int | None:
    """A lone cell above a whole table is its title, even if it says "Story"."""
    if len(rows) < 4 or any(rows[0].cells[1:]) or rows[1].filled < 2 or not _is_header(rows[1]):
        return None
    return rows[0].line if _usual_width(rows[1:]) == (len(rows[1].cells), 1) else None


def _by_shape(reading: Reading, tables: dict[str, list[_Row]], given: str | None) -> CsvLayout:
    """The delimiter gives most rows one width, and the header is the first full row."""
    shapes = {delimiter: _usual_width(rows) for delimiter, rows in tables.items() if rows}
    even = {d: share for d, (width, share) in shapes.items() if width > 1 and share > 0.7}
    delimiter = max(even, key=even.__getitem__) if even else next(iter(shapes))
    rows, chosen = tables[delimiter], delimiter if even else given or ONE_COLUMN
    if reading.spec.header_line == 0:
        return CsvLayout(chosen, 0)
    if reading.spec.header_line:
        return CsvLayout(chosen if len(rows[0].cells) > 1 else given or ONE_COLUMN, rows[0].line)
    header = rows[0]
    if even:
        wide = [row for row in rows if len(row.cells) == shapes[delimiter][0]]
        header = next((row for row in wide if any(row.cells[1:])), wide[0])
    if not _is_header(header):
        raise _unclear(reading, f"line {header.line} looks like a row, not like column names")
    return CsvLayout(chosen, header.line)


def _usual_width(rows: list[_Row]) -> tuple[int, float]:
    width, count = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0]
    return width, count / len(rows)


def _is_header(row: _Row) -> bool:
    return all(len(cell) <= 40 and _NAME.fullmatch(cell) for cell in row.cells)


def _unclear(reading: Reading, cause: str) -> TopkError:
    return TopkError(
        f"{reading.file}: {cause}.\nSet the source's `header_line` to the header's line, or to 0 "
        "if there is none: the columns are then called 1, 2, 3 and so on."
    )
