"""JSON files: an array of objects or of strings, an object that wraps one, or objects in a row.

Python's parser takes one item at a time from a sliding window, which keeps line numbers and
bounds memory. A file with an object on each line goes to the faster JSON Lines reader.
"""

import codecs
import json
import re
from collections.abc import Iterator
from typing import BinaryIO

from topk_assets.errors import TopkError
from topk_assets.sources.formats import jsonl
from topk_assets.sources.formats.columns import names_the_text
from topk_assets.sources.formats.decoding import peek, utf8_blocks
from topk_assets.sources.formats.json_records import DECODER, Records, invalid_json
from topk_assets.sources.formats.names import format_name
from topk_assets.sources.formats.reading import BLOCK_BYTES, CUT_SHORT, Batch, Fault, Reading

_SAMPLE_BYTES = 1 << 20
_OBJECT_A_LINE = re.compile(rb"\s*+\{[^\n]*+(?<![\[,])\n\s*+(?<=\n)\{")
_SPACE = re.compile(r"[ \t\n]*")
_UNDECODED = re.compile("[\udc80-\udcff]")
_REPAIR = f"Repair it there. {CUT_SHORT}"
_LONGEST_TOKEN = 16  # an error this near the window's end may be only the window's end

_Item = tuple[int, object]  # a line, and the value that starts on it


def batches(reading: Reading, stream: BinaryIO) -> Iterator[Batch]:
    head, blocks = peek(utf8_blocks(reading, stream), _SAMPLE_BYTES)
    is_array = head.lstrip().startswith(b"[")
    named_lines = format_name(reading.file.name, reading.spec) == "jsonl"
    if _OBJECT_A_LINE.match(head) or (named_lines and not is_array):
        return jsonl.batches(reading, blocks)
    return _batches(reading, _Window(reading, blocks))


def _batches(reading: Reading, window: "_Window") -> Iterator[Batch]:
    records = Records(reading)
    items: list[_Item] = []
    done, flushed, of_strings = 0, 0, None

    def flush() -> Batch:
        lines, before = [line for line, _ in items], done
        values = [value for _, value in items]
        if of_strings:
            key = reading.spec.column or "text"
            values = [value if isinstance(value, Fault) else {key: value} for value in values]
        return records.batch(values, lambda row: f"line {lines[row]}, item {before + row + 1}")

    for item in _items(reading, window):
        if of_strings is None and isinstance(item[1], str | dict):
            of_strings = isinstance(item[1], str)
        items.append(item)
        if window.consumed - flushed >= BLOCK_BYTES:
            yield flush()
            items, done, flushed = [], done + len(items), window.consumed
    if items:
        yield flush()


def _items(reading: Reading, window: "_Window") -> Iterator[_Item]:
    if window.next_mark() == "[":
        yield from _array(window)
        if window.next_mark():
            raise window.error("more follows the array.\nKeep one array in a file.")
    elif window.next_mark() == "{" and not _is_row(reading, window.preview()):
        yield from _wrapped(reading, window)
    while window.next_mark():
        yield window.value()


def _is_row(reading: Reading, record: object) -> bool:
    if not isinstance(record, dict):  # too long to preview
        return False
    has_text = any(
        isinstance(value, str) and names_the_text(key, reading.spec.column)
        for key, value in record.items()
    )
    return has_text or not any(isinstance(value, list) for value in record.values())


def _array(window: "_Window") -> Iterator[_Item]:
    window.expect("[")
    if window.next_mark() == "]":
        window.expect("]")
        return
    yield window.value()
    while window.expect(",]") == ",":
        yield window.value()


def _wrapped(reading: Reading, window: "_Window") -> Iterator[_Item]:
    """The items of an object's only array; or the object itself, if it turns out to be a row."""
    members: dict[str, object] = {}
    line, array = window.line(), None
    window.expect("{")
    while True:
        if window.next_mark() != '"':
            window.expect('"')
        key = str(window.value()[1])
        window.expect(":")
        if window.next_mark() != "[" or any(
            names_the_text(k, reading.spec.column) and isinstance(v, str)
            for k, v in members.items()
        ):
            members[key] = window.value()[1]
        elif array is None:
            array = key
            yield from _array(window)
        else:
            raise window.error(
                f"the object holds several arrays, {array!r} and {key!r}.\n"
                "Save the one with the documents as a file of its own."
            )
        if window.expect(",}") == "}":
            break
    if array is None:
        yield line, next((v for v in members.values() if isinstance(v, Fault)), members)
    elif _is_row(reading, members | {array: []}) or window.next_mark():
        raise window.error(
            f"{array!r} was read as the documents, but more text follows it.\n"
            "If each line is a row, set the source's `format` to jsonl."
        )


class _Window:
    def __init__(self, reading: Reading, blocks: Iterator[bytes]) -> None:
        self._reading = reading
        self._blocks = codecs.iterdecode(blocks, "utf-8", "surrogateescape")
        self._text = ""
        self._at = self._counted = self._dropped = 0
        self._has_undecoded = False

    @property
    def consumed(self) -> int:
        return self._dropped + self._at

    def line(self) -> int:
        self._reading.line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._reading.line

    def error(self, problem: str) -> TopkError:
        return self._reading.error(f"line {self.line()}", problem)

    def next_mark(self) -> str:
        """Move to the next character that is not a space, and return it; "" at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._extend(1):
                return self._text[self._at : self._at + 1]

    def expect(self, marks: str) -> str:
        if not (mark := self.next_mark()) or mark not in marks:
            wanted, found = " or ".join(marks), ascii(mark) if mark else "the end of the file"
            raise self.error(f"not valid JSON (expected {wanted}, found {found}).\n{_REPAIR}")
        self._at += 1
        return mark

    def preview(self) -> object:
        """The next value if it is short and valid; otherwise None, and `value` can say why."""
        self._extend(_SAMPLE_BYTES)
        try:
            return DECODER.raw_decode(self._text, self._at)[0]
        except (ValueError, RecursionError):
            return None

    def value(self) -> _Item:
        self.next_mark()
        line = self.line()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                at_end = error.pos + _LONGEST_TOKEN > len(self._text)
                if not ((at_end or error.msg.startswith("Unterminated")) and self._double()):
                    self._at = error.pos
                    raise self.error(f"{invalid_json(error)}\n{_REPAIR}") from error
            except (ValueError, RecursionError) as error:
                raise self.error(f"{invalid_json(error)}\nFix or remove the item.") from error
            else:
                if end + _LONGEST_TOKEN <= len(self._text) or not self._double():
                    break
        if self._has_undecoded and (byte := _UNDECODED.search(self._text, self._at, end)):
            value = Fault(self._reading.undecodable(ord(byte[0]) - 0xDC00))
        self._at = end
        return line, value

    def _double(self) -> bool:
        held = len(self._text) - self._at
        if held > self._reading.max_record_bytes:
            raise self.error(self._reading.too_long("the item"))
        return self._extend(min(held, self._reading.max_record_bytes - held) + 1)

    def _extend(self, size: int) -> bool:
        """Add at least `size` characters. At the end of the file, change nothing."""
        parts = []
        while size > 0 and (part := next(self._blocks, "")):
            parts.append(part)
            size -= len(part)
            self._has_undecoded |= not (part.isascii() or _UNDECODED.search(part) is None)
        if parts:
            self.line()
            self._dropped += self._at
            self._text, self._at, self._counted = "".join([self._text[self._at :], *parts]), 0, 0
        return bool(parts)
