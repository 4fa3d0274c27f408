"""Parses CSV and TSV with Python's `csv`: unlike Arrow's, it notices an unclosed quote."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from topk_assets.sources.formats.csv_layout import CsvLayout
from topk_assets.sources.formats.reading import CUT_SHORT, Fault, Reading
from topk_assets.sources.formats.splitting import Block
from topk_assets.sources.formats.text import HAS_NUL

Row = tuple[int, list[str] | Fault]  # a line, and the cells that start on it

_TSV_QUOTES = re.compile(
    rb"""(?<![^\t\n]) (?:
        (?P<quoted> " (?:[^"]++|"")*+ " (?![^\t\n]) )
      | (?P<open> " (?:[^"]++|"")*+ \Z )
      | (?P<bare> [^\t\n"]*+ " [^\t\n]*+ )
    )""",
    re.VERBOSE,
)
_SAMPLE_BYTES = 1 << 20
_UNDECODED = re.compile("[\0\udc80-\udcff]")


def parse_rows(
    reading: Reading, blocks: Iterator[Block], layout: CsvLayout, *, is_tsv: bool
) -> Iterator[Row]:
    """A TSV file may or may not quote its fields. Its first quotes decide."""
    quoted = reading.spec.quoted
    if quoted is not None or not is_tsv:
        yield from _Parser(reading, blocks).rows(layout, quoted=quoted is not False)
        return
    for block in blocks:
        if block.data and b'"' in block.data:
            sample, size = [block], len(block.data)
            while size < _SAMPLE_BYTES and (later := next(blocks, None)):
                sample.append(later)
                size += len(later.data) if later.data else _SAMPLE_BYTES
            quoted = _is_quoted(b"".join(part.data or b"" for part in sample))
            reading.choices["quoted"] = str(quoted).lower()
            yield from _Parser(reading, chain(sample, blocks)).rows(layout, quoted=quoted)
        else:
            yield from _Parser(reading, iter([block])).rows(layout, quoted=False)


def _is_quoted(sample: bytes) -> bool:
    fields = Counter(match.lastgroup for match in _TSV_QUOTES.finditer(sample))
    return not fields["bare"] or fields["quoted"] > fields["bare"]


class _Parser:
    def __init__(self, reading: Reading, blocks: Iterator[Block]) -> None:
        self._reading, self._blocks = reading, blocks
        self._row_line = 0  # where the row being parsed starts; 0 between rows
        self._line = 0
        self._fault: str | None = None

    def rows(self, layout: CsvLayout, *, quoted: bool) -> Iterator[Row]:
        reader = csv.reader(
            self._lines(),
            delimiter=layout.delimiter,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            skipinitialspace=layout.is_spaced,
            strict=True,
        )
        while True:
            self._row_line, self._fault = 0, None
            try:
                cells = next(reader, None)
            except csv.Error as error:
                yield self._row_line, self._explain(error)
                continue
            if cells is None:
                return
            yield self._row_line, Fault(self._fault) if self._fault else cells

    def _lines(self) -> Iterator[str]:
        held, room = 0, self._reading.max_record_bytes
        for first, data in self._blocks:
            if data is None or (self._row_line and held > room):
                problem = self._reading.too_long("the row, or a quote that is never closed,")
                raise self._reading.error(f"line {self._row_line or first}", problem)
            text = data.decode(errors="surrogateescape")
            is_clean = b"\0" not in data and (data.isascii() or not _UNDECODED.search(text))
            for self._line, line in enumerate(io.StringIO(text), first):
                if not self._row_line:
                    self._row_line, held = self._line, 0
                if not is_clean and (bad := _UNDECODED.search(line)):
                    byte = ord(bad[0]) & 0xFF
                    self._fault = self._reading.undecodable(byte) if byte else HAS_NUL
                held += len(line)
                yield line

    def _explain(self, error: csv.Error) -> Fault:
        """Once a quote has run over lines, where the next row starts cannot be known."""
        if "end of data" in str(error):
            problem = f"a quote is opened and never closed.\n{CUT_SHORT}"
        elif "field limit" in str(error):
            problem = self._reading.too_long()
        else:
            problem = (
                f"text follows the closing quote on line {self._line}.\nDouble each quote inside "
                "a quoted field, or set the source's `quoted` to false if no field is quoted."
            )
        if self._line != self._row_line:
            raise self._reading.error(f"line {self._row_line}", problem) from error
        return Fault(problem)
