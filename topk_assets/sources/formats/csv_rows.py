"""Parses CSV and TSV with Python's `csv`: unlike Arrow's, it notices an unclosed quote."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain

from topk_assets.sources.formats.reading import CUT_SHORT, Fault, Reading
from topk_assets.sources.formats.splitting import Block
from topk_assets.sources.formats.text import HAS_NUL

Row = tuple[int, list[str] | Fault]  # a line, and the cells that start on it

# A whole quoted field, or else a field that has a quote in it.
_TSV_QUOTES = re.compile(rb'(?<![^\t\n])(?:("(?:[^"]++|"")*+")(?![^\t\n])|[^\t\n"]*+"[^\t\n]*+)')
_UNDECODED = re.compile("[\0\udc80-\udcff]")


def parse_rows(
    reading: Reading, blocks: Iterator[Block], delimiter: str, is_tsv: bool
) -> Iterator[Row]:
    """A TSV file may or may not quote its fields. Its first block with a quote in it decides."""
    quoted = reading.spec.quoted
    if quoted is not None or not is_tsv:
        yield from _Parser(reading, blocks).rows(delimiter, quoted=quoted is not False)
        return
    for block in blocks:
        if block.data and b'"' in block.data:
            fields = _TSV_QUOTES.findall(block.data)
            quoted = 2 * fields.count(b"") < len(fields)
            reading.choices["quoted"] = str(quoted).lower()
            yield from _Parser(reading, chain([block], blocks)).rows(delimiter, quoted=quoted)
        else:
            yield from _Parser(reading, iter([block])).rows(delimiter, quoted=False)


class _Parser:
    def __init__(self, reading: Reading, blocks: Iterator[Block]) -> None:
        self._reading, self._blocks = reading, blocks
        self._row_line = 0  # where the row being parsed starts; 0 between rows
        self._line = 0
        self._fault: str | None = None

    def rows(self, delimiter: str, *, quoted: bool) -> Iterator[Row]:
        quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
        reader = csv.reader(self._lines(), delimiter=delimiter, quoting=quoting, strict=True)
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
