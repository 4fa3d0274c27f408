"""Text, divided into documents by `<|endoftext|>`, blank lines, lines, or not at all."""

import re
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.errors import TopkError
from topk_assets.recipe import ReadingSpec
from topk_assets.sources.files import DataFile
from topk_assets.sources.findings import Findings
from topk_assets.sources.formats.columns import find_extra, names_the_text
from topk_assets.sources.formats.decoding import utf8_blocks
from topk_assets.sources.formats.names import format_name
from topk_assets.sources.formats.reading import HAS_NUL, Batch, Fault, Reading
from topk_assets.sources.formats.splitting import Indices, find_lines, whole_records
from topk_assets.text.columns import from_spans
from topk_assets.text.markup import opens_a_book, outside_book

MARKER = b"<|endoftext|>"

_PATTERNS = {
    "endoftext": re.escape(MARKER),
    "blank_lines": rb"\n[ \t\v\f]*\n",
    "lines": b"\n",
    "files": rb"\A(?!)",  # never matches
}
_ONE_DOCUMENT_BYTES = 16_000
_LINES_A_DOCUMENT = 50  # with more on average, the blank lines may be strays between rows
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
        if is_book:
            batch.boilerplate, in_book = outside_book(batch.texts, in_book=in_book)
        yield batch


def holds_a_document_a_file(
    files: Sequence[DataFile], spec: ReadingSpec, findings: Findings | None = None
) -> bool:
    """Whether `separator: files` is the obvious choice, which no file shows when read alone."""
    if spec.separator or len(files) < 2 or any(format_name(f.name, spec) != "text" for f in files):
        return False
    # The file with the middle byte, so that a few notes do not speak for one large corpus.
    by_size = sorted(files, key=lambda file: file.size)
    ends = np.cumsum([file.size for file in by_size])
    middle = by_size[int(np.searchsorted(ends, ends[-1] / 2))]
    if middle.size > _ONE_DOCUMENT_BYTES:
        return False
    return (findings or Findings()).of(middle, "alone", lambda: _is_one_document(middle, spec))


def _is_one_document(file: DataFile, spec: ReadingSpec) -> bool:
    reading = Reading(file, spec)
    with file.open(share=1) as stream:
        try:
            head, _ = utf8_blocks(reading, stream)
        except Fault as fault:
            raise reading.error("line 1 or later", fault) from fault
    return len(head) <= _ONE_DOCUMENT_BYTES and MARKER not in head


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
