"""Text, divided into documents by `<|endoftext|>`, blank lines, lines, or not at all."""

import re
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.engine.errors import TopkError
from topk_assets.engine.texts import from_spans
from topk_assets.recipe import ReadingSpec
from topk_assets.sources.files import DataFile
from topk_assets.sources.formats.columns import find_extra, names_the_text
from topk_assets.sources.formats.decoding import Indices, find_lines, utf8_blocks, whole_records
from topk_assets.sources.formats.reading import HAS_NUL, Batch, Fault, Reading, format_name
from topk_assets.sources.markup import opens_a_book, outside_book
from topk_assets.sources.memo import Memo

MARKER = b"<|endoftext|>"

_PATTERNS = {
    "endoftext": re.escape(MARKER),
    "blank_lines": rb"\n[ \t\v\f]*\n",
    "lines": b"\n",
    "files": rb"\A(?!)",  # never matches
}
_ONE_DOCUMENT_BYTES = 16_000
_LINES_A_DOCUMENT = 50  # with more on average, the blank lines may be strays between rows
_FUSED_TIMES, _FUSED_BYTES, _FUSED_LINES = 5, 8000, 10
_CSV_HEADER = re.compile(r'(?:"?(?:\w[\w.-]*)?"?[,;\t|])+"?[\w.-]+"?|"?text"?')
# Rows in quotes, after any numbers or ids. The sample may end inside the last.
_CSV_ROWS = re.compile(r'(?:(?:[\w-]*+[,;\t])*+"(?:[^"]++|"")*+(?:"(?:\n++|\Z)|\Z)){2,}+')


def batches(reading: Reading, stream: BinaryIO) -> Iterator[Batch]:
    for name in reading.extra:
        find_extra(reading.file, name, [])
    head, blocks = utf8_blocks(reading, stream)
    given = reading.spec.separator
    if format_name(reading.file.name, reading.spec) == "markdown":
        given = given or "files"
    elif not reading.spec.format and given in (None, "files"):
        _refuse_csv(reading, head)
    separator = given or _detect_separator(reading, head)
    limit = reading.spec.max_document_bytes
    is_book, in_book = opens_a_book(head), False
    fused = _FusedWatch(reading, separator)
    for line, data in whole_records(reading, blocks, _PATTERNS[separator], limit):
        if data is None:
            problem = reading.too_long(f"the document (with `separator: {separator}`)")
            yield Batch.of_problem(f"line {line}", problem, {})
            continue
        if not given and separator != "endoftext" and len(late := _markers(data)):
            raise reading.error(
                f"line {line + data.count(10, 0, late[0])}",
                f"the first {MARKER.decode()} comes late in a file that seemed to be divided by "
                f"{separator}.\nSet the source's `separator` to endoftext or {separator}.",
            )
        batch = _divide(reading, separator, data, line)
        if not given and separator == "lines":
            _refuse_late_blank_lines(reading, data, line)
        elif not given:
            fused.check(batch)
        if is_book:
            batch.boilerplate, in_book = outside_book(batch.texts, in_book=in_book)
        yield batch
    fused.finish()


def holds_a_document_a_file(
    files: Sequence[DataFile], spec: ReadingSpec, memo: Memo | None = None
) -> bool:
    """Whether `separator: files` is the obvious choice, which no file shows when read alone."""
    files = [file for file in files if format_name(file.name, spec) != "markdown"]
    if spec.separator or len(files) < 2 or any(format_name(f.name, spec) != "text" for f in files):
        return False
    # The file with the middle byte, so that a few notes do not speak for one large corpus.
    by_size = sorted(files, key=lambda file: file.size)
    ends = np.cumsum([file.size for file in by_size])
    middle = by_size[int(np.searchsorted(ends, ends[-1] / 2))]
    if middle.size > _ONE_DOCUMENT_BYTES:
        return False
    memo, largest = memo or Memo(), by_size[-1]
    size, has_marker = memo.of(middle, "start", lambda: _look_at_start(middle, spec))
    if size > _ONE_DOCUMENT_BYTES or has_marker:
        return False
    size, has_marker = memo.of(largest, "start", lambda: _look_at_start(largest, spec))
    if has_marker or size > max(_ONE_DOCUMENT_BYTES, _FUSED_TIMES * by_size[-2].size):
        raise TopkError(
            f"{largest} seems to hold many documents, and the text files beside it one each.\n"
            "Set the source's `separator` to files if it is one too, or to endoftext if that "
            "divides it. Otherwise make it a source of its own."
        )
    return True


def _look_at_start(file: DataFile, spec: ReadingSpec) -> tuple[int, bool]:
    """The size of its sample once decoded, and whether that has a marker."""
    reading = Reading(file, spec)
    with file.open(share=1) as stream:
        try:
            head, _ = utf8_blocks(reading, stream)
        except Fault as fault:
            raise reading.error("line 1 or later", fault) from fault
    return len(head), MARKER in head


def _refuse_csv(reading: Reading, head: bytes) -> None:
    """Read as text, its rows would join one story's end to the next one's start."""
    sample = head[: 1 << 16].decode(errors="replace").lstrip()
    first = sample.partition("\n")[0]
    has_header = _CSV_HEADER.fullmatch(first) and any(
        names_the_text(name, reading.spec.column) for name in re.split(r'[",;\t|]', first)
    )
    # Lines of dialogue are in quotes too, but neither double them nor run on.
    is_quoted = _CSV_ROWS.fullmatch(sample) and re.search(r'""|[^"\n]\n', sample)
    if has_header or is_quoted:
        header = "" if has_header else " and, as it has no header, `header_line: 0`"
        raise TopkError(
            f"{reading.file} is named as text, but looks like CSV.\n"
            f"Set the source's `format: csv`{header}. To read it as it is, set `format: text`."
        )


def _detect_separator(reading: Reading, head: bytes) -> str:
    lines = find_lines(head).indices
    gaps = np.count_nonzero(np.diff(lines) > 1)
    if MARKER in head:
        separator = "endoftext"
    elif gaps == 0:
        separator = "lines"
    elif len(lines) <= _LINES_A_DOCUMENT * (gaps + 1):
        separator = "blank_lines"
    else:
        raise TopkError(
            f"{reading.file} has blank lines in only {gaps:,} places among its first "
            f"{len(lines):,} lines, so it is unclear what divides its documents.\n"
            "Set the source's `separator` to lines, blank_lines or files."
        )
    reading.choices["separator"] = separator
    return separator


def _refuse_late_blank_lines(reading: Reading, data: bytes, first_line: int) -> None:
    """A stray one changes nothing, nor does one after every line."""
    lines = find_lines(data).indices
    starts = np.flatnonzero(np.diff(lines) > 1) + 1
    sizes = np.diff(starts)
    groups = starts[:-1][(sizes > 1) & (sizes <= _LINES_A_DOCUMENT)]
    if len(groups) >= 3:
        raise reading.error(
            f"line {first_line + lines[groups[0]]}",
            "blank lines come late in a file that seemed to have a document on each line.\n"
            "Set the source's `separator` to lines or blank_lines, or divide the file here.",
        )


class _FusedWatch:
    """Stops at a document that dwarfs those before it, and may be many whose separator is missing.

    A book among stories does so too. So it must also end the file, or have lines as long as
    whole documents are.
    """

    def __init__(self, reading: Reading, separator: str) -> None:
        self._reading, self._separator = reading, separator
        self._longest, self._median = 0, 0.0
        self._if_last: TopkError | None = None

    def check(self, batch: Batch) -> None:
        sizes = pc.binary_length(batch.texts).to_numpy()
        if len(sizes) >= 5:  # the third longest gives the first documents a measure
            self._longest = max(self._longest, int(np.sort(sizes)[-3]))
            self._median = self._median or float(np.median(sizes))
        before = np.maximum.accumulate(np.append(self._longest, sizes))
        self._longest = int(before[-1])
        self._if_last = None if len(sizes) else self._if_last
        is_giant = sizes > np.maximum(_FUSED_TIMES * before[:-1], _FUSED_BYTES)
        for row in np.flatnonzero(is_giant).tolist() if self._median else ():
            lines = len(find_lines(batch.texts[row].as_buffer().to_pybytes()).indices)
            if lines > _FUSED_LINES and sizes[row] / lines > self._median / 3:
                raise self._error(batch.place(row), lines)
            if lines > _FUSED_LINES and row == len(sizes) - 1:
                self._if_last = self._error(batch.place(row), lines)

    def finish(self) -> None:
        if self._if_last:
            raise self._if_last

    def _error(self, place: str, lines: int) -> TopkError:
        divider = MARKER.decode() if self._separator == "endoftext" else "blank line"
        return self._reading.error(
            place,
            f"no {divider} comes for {lines:,} lines, which is far longer than the documents "
            f"before.\nIf they are one document, set the source's `separator` to "
            f"{self._separator}. If not, move them to a file of their own.",
        )


def _divide(reading: Reading, separator: str, data: bytes, first_line: int) -> Batch:
    starts, ends = _spans(separator, data)
    texts = from_spans(data, starts, ends)
    faults = _find_faults(reading, data, texts, starts, ends)
    rows = np.arange(len(texts))
    if separator == "endoftext":
        texts = pc.ascii_trim_whitespace(texts)
        rows = np.flatnonzero(pc.binary_length(texts).to_numpy())
        texts = texts.take(rows) if len(rows) < len(texts) else texts

    def place(row: int) -> str:
        span = int(rows[row])
        text = data[starts[span] : ends[span]]
        offset = faults[span][0] if span in faults else len(text) - len(text.lstrip())
        return f"line {first_line + data.count(10, 0, starts[span] + offset)}"

    problems = {int(np.searchsorted(rows, span)): fault[1] for span, fault in faults.items()}
    return Batch(texts, place, problems=problems)


def _spans(separator: str, data: bytes) -> tuple[Indices, Indices]:
    if separator == "endoftext":
        markers = _markers(data)
        starts, ends = np.append(0, markers + len(MARKER)), np.append(markers, len(data))
        return starts[ends > starts], ends[ends > starts]
    indices, starts, ends = find_lines(data)
    if separator == "lines" or not len(indices):
        return starts, ends
    if separator == "files":
        return starts[:1], ends[-1:]
    gaps = np.diff(indices) > 1
    return starts[np.append(True, gaps)], ends[np.append(gaps, True)]


def _markers(data: bytes) -> Indices:
    view = np.frombuffer(data, np.uint8)
    found = np.flatnonzero(view[: max(len(data) - len(MARKER) + 1, 0)] == MARKER[0])
    for offset, byte in enumerate(MARKER):
        found = found[view[found + offset] == byte]
    return found


def _find_faults(
    reading: Reading, data: bytes, texts: pa.LargeStringArray, starts: Indices, ends: Indices
) -> dict[int, tuple[int, str]]:
    """For each span that is not text, how far into it the fault lies, and what it is."""
    if b"\0" not in data and _is_valid(texts):
        return {}
    faults = {}
    for span, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        text = data[start:end]
        try:
            text.decode()
        except UnicodeDecodeError as error:
            faults[span] = error.start, reading.undecodable(text[error.start])
        if b"\0" in text:
            faults[span] = text.index(0), HAS_NUL
    return faults


def _is_valid(texts: pa.LargeStringArray) -> bool:
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
