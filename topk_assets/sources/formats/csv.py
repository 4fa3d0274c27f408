"""CSV and TSV: the header and delimiter are found, rows are parsed, and their columns are typed.

The parser is Python's `csv`: unlike Arrow's, it notices an unclosed quote.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from topk_assets.engine.errors import TopkError
from topk_assets.sources.formats.columns import (
    ColumnWatch,
    choose_columns,
    find_extra,
    join,
    names_the_text,
    repeated_column,
)
from topk_assets.sources.formats.decoding import utf8_blocks, whole_records
from topk_assets.sources.formats.reading import (
    BLOCK_BYTES,
    CUT_SHORT,
    HAS_NUL,
    Batch,
    Fault,
    Reading,
    format_name,
)

_ONE_COLUMN = "\0"  # a delimiter that no good row holds
_SAMPLE_ROWS = 200
_TITLE_ROWS = 20
_DECLARED = re.compile(r'"?sep=([^"\n])"?[,;\t]*\n', re.IGNORECASE)
_NAME = re.compile(r"\s*(?:[^\W\d]|[#%$])(?:\S* ){0,3}\S*(?<![.!?\"”])\s*|\s*0?")
Row = tuple[int, list[str] | Fault]  # a line, and the cells that start on it
_TSV_QUOTES = re.compile(
    r"""(?<![^\t\n]) (?:
        (?P<quoted> " (?:[^"]++|"")*+ (?: "(?![^\t\n]) | \Z ) )
      | (?P<bare> [^\t\n"]*+ " [^\t\n]*+ )
    )""",
    re.VERBOSE,
)
_OPENING_QUOTE = re.compile(r'"(?<![^\t\n]")')
_SPACED = re.compile(r" \S.*(?<! )")  # as in `id, text`
_UNDECODED = re.compile("[\0\udc80-\udcff]")
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:[.,][0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_MISSING = {"", "NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL", "None"}
_BOOLEANS = {"true": True, "false": False}


def batches(reading: Reading, stream: BinaryIO) -> Iterator[Batch]:
    parsed = _Parser(reading, stream)
    rows, delimiter, header_line = iter(parsed), parsed.delimiter, parsed.header_line
    first = next(rows, None)
    if first is None:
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
    for line, row in rows:
        if header_line and isinstance(row, list) and row[0] in cells and sorted(row) == header:
            if row != cells:
                raise reading.error(
                    f"line {line}",
                    "the header is repeated with its columns in another order.\n"
                    "Save the rows from here on as a file of their own.",
                )
            reading.choices["repeated headers"] = "left out"  # files joined with `cat`
            continue
        group.append((line, row))
        size += 64 if isinstance(row, Fault) else sum(map(len, row), 64)
        if size >= BLOCK_BYTES:
            yield table.batch(group)
            group, size = [], 0
    if group:
        yield table.batch(group)


class _SampleRow(NamedTuple):
    line: int
    cells: list[str]
    delimiter: str

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def holds_names(self) -> bool:
        return all(len(cell) <= 40 and _NAME.fullmatch(cell) for cell in self.cells)


def _find_layout(reading: Reading, sample: str, usual: str) -> tuple[str, int]:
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
    delimiter = header.delimiter if given or len(header.cells) > 1 else _ONE_COLUMN
    if not spec.delimiter and delimiter not in (usual, _ONE_COLUMN):
        reading.choices["delimiter"] = delimiter
    if spec.header_line is None and header.line != 1:
        reading.choices["header_line"] = str(header.line)
    return delimiter, 0 if spec.header_line == 0 else header.line


def _parse(sample: str, delimiter: str, first_line: int) -> list[_SampleRow]:
    lines = islice(io.StringIO(sample), first_line - 1, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[_SampleRow] = []
    line = first_line
    with suppress(csv.Error):  # the real pass meets it again, and names its line
        for cells in islice(reader, _SAMPLE_ROWS):
            rows.append(_SampleRow(line, cells, delimiter))
            line = first_line + reader.line_num
    return [row for row in rows if row.filled]


def _naming_the_text(reading: Reading, rows: list[_SampleRow]) -> list[_SampleRow]:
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


def _first_wide(reading: Reading, rows: list[_SampleRow]) -> _SampleRow | None:
    """Where the table starts, if this delimiter gives most rows the same several cells."""
    width = _width(rows)
    even = [row for row in rows if len(row.cells) == width]
    if width == 1 or len(even) <= 0.7 * len(rows):
        return None
    if reading.spec.header_line:
        return rows[0]
    return next((row for row in even if any(row.cells[1:])), None)


def _width(rows: list[_SampleRow]) -> int:
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def _unclear(reading: Reading, cause: str) -> TopkError:
    return TopkError(
        f"{reading.file}: {cause}.\nSet the source's `header_line` to the header's line, or to 0 "
        "if there is none: the columns are then called 1, 2, 3 and so on."
    )


class _Parser:
    """The rows from the header on. One with no value in any cell is not a row."""

    def __init__(self, reading: Reading, stream: BinaryIO) -> None:
        # The limit is the whole process's, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), min(reading.max_record_bytes, 2**31 - 1)))
        head, self._blocks = utf8_blocks(reading, stream)
        sample = head.decode(errors="replace")
        usual = "\t" if format_name(reading.file.name, reading.spec) == "tsv" else ","
        self.delimiter, self.header_line = _find_layout(reading, sample, usual)
        quoted = reading.spec.quoted
        is_tsv = (usual if self.delimiter == _ONE_COLUMN else self.delimiter) == "\t"
        if quoted is None and is_tsv and '"' in sample:
            quoted = _is_quoted(sample)
            reading.choices["quoted"] = str(quoted).lower()
        self._awaits_quotes = quoted is None and is_tsv  # and is parsed as quoted meanwhile
        header = sample.split("\n", self.header_line)[self.header_line - 1]
        later = header.split(self.delimiter)[1:] if self.header_line else []
        self._reader = csv.reader(
            self._lines(),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_NONE if quoted is False else csv.QUOTE_MINIMAL,
            skipinitialspace=bool(later) and all(map(_SPACED.fullmatch, later)),
            strict=True,
        )
        self._reading = reading
        self._line = 1  # where the row being parsed starts
        self._fault: Fault | None = None

    def __iter__(self) -> Iterator[Row]:
        while True:
            self._line, self._fault = self._reader.line_num + 1, None
            try:
                cells = next(self._reader, None)
                if cells is None:
                    return
            except csv.Error as error:
                cells, self._fault = [], self._explain(error)
            if self._line >= self.header_line and (self._fault or any(map(str.strip, cells))):
                yield self._line, self._fault or cells

    def _lines(self) -> Iterator[str]:
        held, room = 0, self._reading.max_record_bytes
        for first, data in whole_records(self._reading, self._blocks, b"\n", room):
            if data is None or (self._line < first and held > room):
                problem = self._reading.too_long("the row, or a quote that is never closed,")
                raise self._reading.error(f"line {self._line}", problem)
            text = data.decode(errors="surrogateescape")
            if self._awaits_quotes:
                self._check_late_quotes(text, first)
            is_clean = b"\0" not in data and (data.isascii() or not _UNDECODED.search(text))
            for number, line in enumerate(io.StringIO(text), first):
                held = len(line) + (held if number > self._line else 0)
                if not is_clean and (bad := _UNDECODED.search(line)):
                    byte = ord(bad[0]) & 0xFF
                    self._fault = Fault(self._reading.undecodable(byte) if byte else HAS_NUL)
                yield line

    def _check_late_quotes(self, text: str, first: int) -> None:
        if '"' not in text or not (opening := _OPENING_QUOTE.search(text)):
            return
        if not _is_quoted(text):
            raise self._reading.error(
                "line " + str(first + text.count("\n", 0, opening.start())),
                "the first quotes come late, and seem to be part of the text.\n"
                "Set the source's `quoted` to false, or to true if they enclose fields.",
            )
        self._awaits_quotes = False

    def _explain(self, error: csv.Error) -> Fault:
        """Once a quote has run over lines, where the next row starts cannot be known."""
        if "end of data" in str(error):
            problem = f"a quote is opened and never closed.\n{CUT_SHORT}"
        elif "field limit" in str(error):
            problem = self._reading.too_long()
        else:
            problem = (
                f"text follows the closing quote on line {self._reader.line_num}.\nDouble each "
                "quote inside a quoted field, or set the source's `quoted` to false if no field "
                "is quoted."
            )
        if self._reader.line_num != self._line:
            raise self._reading.error(f"line {self._line}", problem) from error
        return Fault(problem)


def _is_quoted(tsv: str) -> bool:
    fields = Counter(match.lastgroup for match in _TSV_QUOTES.finditer(tsv))
    return fields["quoted"] > fields["bare"]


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
        cell = cell.strip()
        if cell in _MISSING:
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
        kind = self._types[name]
        if kind == pa.string():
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
