"""CSV and TSV: from rows of cells to the text and the typed columns that filters need."""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import BinaryIO

import pyarrow as pa

from topk_assets.sources.formats.columns import (
    ColumnWatch,
    choose_columns,
    find_extra,
    join,
    repeated_column,
)
from topk_assets.sources.formats.csv_rows import CsvRows, Row
from topk_assets.sources.formats.reading import BLOCK_BYTES, CUT_SHORT, Batch, Fault, Reading

_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:[.,][0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_MISSING = {"", "NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL", "None"}
_BOOLEANS = {"true": True, "false": False}


def batches(reading: Reading, stream: BinaryIO) -> Iterator[Batch]:
    parsed = CsvRows(reading, stream)
    rows, delimiter, header_line = iter(parsed), parsed.delimiter, parsed.header_line
    if (first := next(rows, None)) is None:
        return
    line, cells = first
    if isinstance(cells, Fault):
        raise reading.error(f"line {line}", cells)
    if header_line:
        table = _Table(reading, cells, delimiter)
    else:
        table = _Table(reading, [str(n + 1) for n in range(len(cells))], delimiter)
        rows = chain([first], rows)
    group: list[Row] = []
    size, header = 0, sorted(cells)
    for row in rows:
        # Files joined with `cat`
        if (
            header_line
            and isinstance(row[1], list)
            and row[1][0] in cells
            and sorted(row[1]) == header
        ):
            if row[1] != cells:
                raise reading.error(
                    f"line {row[0]}",
                    "the header is repeated with its columns in another order.\n"
                    "Save the rows from here on as a file of their own.",
                )
            reading.choices["repeated headers"] = "left out"
            continue
        group.append(row)
        size += 64 if isinstance(row[1], Fault) else sum(map(len, row[1]), 64)
        if size >= BLOCK_BYTES:
            yield table.batch(group)
            group, size = [], 0
    if group:
        yield table.batch(group)


class _Table:
    """A column's type is that of the first batch in which it has a value."""

    def __init__(self, reading: Reading, names: list[str], delimiter: str) -> None:
        self._reading, self._names = reading, names
        self._width = max(index + 1 for index, name in enumerate(names) if name.strip())
        self._decimal_comma = delimiter == ";"
        self._text: list[int] = []
        self._watch: ColumnWatch | None = None  # if the column was detected among several
        self._extra = {n: self._index(find_extra(reading.file, n, names)) for n in reading.extra}
        self._types = dict.fromkeys(reading.extra, pa.null())

    def batch(self, group: list[Row]) -> Batch:
        blank = [""] * len(self._names)
        rows, problems = [], {}
        for index, (_, cells) in enumerate(group):
            if isinstance(cells, Fault) or len(cells) != len(blank):
                if problem := self._check(cells):
                    problems[index] = problem
                cells = blank if problem or isinstance(cells, Fault) else cells + blank
            rows.append(cells)
        if not self._text and len(problems) < len(rows):
            self._choose_text(rows)
        if self._watch:
            self._check_text(self._watch, rows, lambda row: f"line {group[row][0]}")
        parts = [[row[index] or None for row in rows] for index in self._text or [0]]
        texts = join([pa.array(part, pa.large_string()) for part in parts])
        extra = {
            name: self._convert(name, [row[index] for row in rows], problems)
            for name, index in self._extra.items()
        }
        return Batch(texts, lambda row: f"line {group[row][0]}", extra, problems)

    def _choose_text(self, rows: list[list[str]]) -> None:
        holds_text = dict.fromkeys(self._names, False)
        for index, name in enumerate(self._names):
            holds_text[name] |= self._type_of([row[index] for row in rows]) == pa.string()
        chosen = choose_columns(self._reading, holds_text)
        self._text = list(map(self._index, chosen))
        if not self._reading.spec.column and len(self._names) > 1:
            self._watch = ColumnWatch(self._reading, chosen[0], holds_text)

    def _check_text(
        self, watch: ColumnWatch, rows: list[list[str]], place: Callable[[int], str]
    ) -> None:
        """Naming every cell is slow, so that is done only for a batch that raises a doubt."""
        rivals = [index for index, name in enumerate(self._names) if watch.is_rival(name)]
        has_rival = any(" " in row[index] for index in rivals for row in rows)
        if has_rival or not all(row[self._text[0]].strip() for row in rows):
            watch.check([dict(zip(self._names, row, strict=False)) for row in rows], place)

    def _index(self, name: str) -> int:
        if self._names.count(name) > 1:
            raise repeated_column(self._reading.file, name)
        return self._names.index(name)

    def _check(self, cells: list[str] | Fault) -> str | None:
        if isinstance(cells, Fault):
            return str(cells)
        if len(cells) >= self._width and not any(map(str.strip, cells[len(self._names) :])):
            return None
        return (
            f"the header has {len(self._names)} fields, but this row has {len(cells)}.\n"
            f"Quote a field that holds the delimiter or a line break. {CUT_SHORT}"
        )

    def _parse(self, cell: str) -> bool | float | str | None:
        if (cell := cell.strip()) in _MISSING:
            return None
        if len(cell) < 40 and _NUMBER.fullmatch(cell) and (self._decimal_comma or "," not in cell):
            return float(cell.replace(",", "."))
        return _BOOLEANS.get(cell[:6].lower(), cell)

    def _type_of(self, cells: list[str]) -> pa.DataType:
        kinds = {type(value) for value in map(self._parse, cells) if value is not None}
        if not kinds:
            return pa.null()
        return pa.float64() if kinds == {float} else pa.bool_() if kinds == {bool} else pa.string()

    def _convert(self, name: str, cells: list[str], problems: dict[int, str]) -> pa.Array:
        if self._types[name] == pa.null():
            self._types[name] = self._type_of(cells)
        if (kind := self._types[name]) == pa.string():
            return pa.array([cell or None for cell in cells], kind)
        values = list(map(self._parse, cells))
        for row, value in enumerate(values):
            if value is not None and type(value) is not (bool if kind == pa.bool_() else float):
                values[row] = None
                problems[row] = (
                    f"{name!r} holds {cells[row][:40]!r}, but earlier rows hold {kind}.\n"
                    "Give a column that is filtered on one type."
                )
        return pa.array(values, kind)
