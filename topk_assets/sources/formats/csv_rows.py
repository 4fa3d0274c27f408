"""Parses CSV and TSV with Python's `csv`: unlike Arrow's, it notices an unclosed quote."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

from topk_assets.sources.formats.csv_layout import ONE_COLUMN, find_layout
from topk_assets.sources.formats.decoding import utf8_blocks
from topk_assets.sources.formats.names import format_name
from topk_assets.sources.formats.reading import CUT_SHORT, HAS_NUL, Fault, Reading
from topk_assets.sources.formats.splitting import whole_records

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


def _is_quoted(tsv: str) -> bool:
    fields = Counter(match.lastgroup for match in _TSV_QUOTES.finditer(tsv))
    return fields["quoted"] > fields["bare"]


class CsvRows:
    """The rows from the header on. One with no value in any cell is not a row."""

    def __init__(self, reading: Reading, stream: BinaryIO) -> None:
        # The limit is the whole process's, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), min(reading.max_record_bytes, 2**31 - 1)))
        head, self._blocks = utf8_blocks(reading, stream)
        sample = head.decode(errors="replace")
        usual = "\t" if format_name(reading.file.name, reading.spec) == "tsv" else ","
        self.delimiter, self.header_line = find_layout(reading, sample, usual)
        quoted = reading.spec.quoted
        is_tsv = (usual if self.delimiter == ONE_COLUMN else self.delimiter) == "\t"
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
                if (cells := next(self._reader, None)) is None:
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
