"""The items of a JSON text that is not divided by lines, without holding the whole of it."""

import json
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from typing import Any

from topk_assets.engine.errors import TopkError
from topk_assets.sources.formats.chats import is_chat
from topk_assets.sources.formats.columns import names_the_text
from topk_assets.sources.formats.decoding import whole_records
from topk_assets.sources.formats.reading import CUT_SHORT, Fault, Reading

BY_COLUMNS = 'If pandas wrote the file, write it again with `to_json(orient="records")`.'
_NOT_SPACE = re.compile(r"[^ \t\n]")
_INDEXED = re.compile(r'\{\s*"0"')
# A group ends with the item that reaches this size. A stream's order depends on where groups end,
# and so does every saved state.
_GROUP_CHARACTERS = 1 << 20


def decoder(**options: Any) -> json.JSONDecoder:
    return json.JSONDecoder(object_pairs_hook=_as_object, parse_int=_integer, **options)


def _as_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """A key with several values holds a `Fault`, which is raised only if that key is read."""
    record = dict(pairs)
    if len(record) < len(pairs):
        for key in {key for key, value in pairs if value != record[key]}:
            record[key] = Fault(
                f"the key {key!r} is repeated, with different values.\n"
                "Give each value a row or a key of its own."
            )
    return record


def _integer(digits: str) -> float:
    return int(digits) if len(digits) < 400 else float(digits)  # `int` refuses a very long one


# Python writes a missing value as NaN, though that is not JSON.
_DECODER = decoder(parse_constant=lambda name: None if name == "NaN" else float(name))


def item_groups(reading: Reading, head: bytes, blocks: Iterable[bytes]) -> Iterator[list[object]]:
    cursor = _Cursor(reading, _decoded(reading, blocks))
    group, start = [], 0
    for item in _items(cursor, head):
        group.append(item)
        if cursor.offset - start >= _GROUP_CHARACTERS:
            yield group
            group, start = [], cursor.offset
    if group:
        yield group


def _decoded(reading: Reading, blocks: Iterable[bytes]) -> Iterator[str]:
    """Each piece ends with a comma, so none ends inside a number, a word or an escape."""
    for line, data in whole_records(reading, blocks, b",", reading.max_record_bytes):
        if data is None:
            raise reading.error(f"line {line}", reading.too_long("an item"))
        try:
            yield data.decode()
        except UnicodeDecodeError as error:
            place = f"line {line + data.count(10, 0, error.start)}"
            raise reading.error(place, reading.undecodable(data[error.start])) from error


class _Cursor:
    """A place in a JSON text, of which little more than the current value is held."""

    def __init__(self, reading: Reading, pieces: Iterable[str]) -> None:
        self.reading, self._pieces = reading, iter(pieces)
        self.text, self.at = "", 0
        self._dropped, self._line = 0, 1  # the characters before `text`, and its first line

    @property
    def offset(self) -> int:
        return self._dropped + self.at

    def peek(self) -> str:
        """The next character that is no space, or "" at the end."""
        while not (found := _NOT_SPACE.search(self.text, self.at)):
            self.at = len(self.text)
            if not self._read_more():
                return ""
        self.at = found.start()
        return found[0]

    def value(self) -> object:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.at)
                # Counted as `":null`, so that groups end where saved stream states expect.
                self._dropped += self.text.count('":NaN', self.at, end)
                self.at = end
                return value
            except json.JSONDecodeError as error:
                is_cut = error.pos >= len(self.text) or error.msg.startswith("Unterminated")
                if not (is_cut and self._read_more()):
                    self.at = error.pos
                    raise self.invalid(error.msg.removesuffix(" at")) from error
            except RecursionError as error:
                raise self.invalid("it is nested too deeply") from error

    def entries(self, closer: str) -> Iterator[None]:
        """Enter an array or object, and stop before each entry, for the caller to read it."""
        self.at += 1
        if self.peek() == closer:
            self.at += 1
            return
        yield
        while self._take("," + closer) == ",":
            yield

    def members(self) -> Iterator[str]:
        for _ in self.entries("}"):
            key = self.value()
            if not isinstance(key, str):
                raise self.invalid("Expecting a key in quotes")
            self._take(":")
            yield key

    def invalid(self, cause: str) -> TopkError:
        return self.reading.error(
            self._place(),
            f"not valid JSON ({cause}).\n"
            f"Repair it, or set the source's `encoding` if the file has another. {CUT_SHORT}",
        )

    def _place(self) -> str:
        return "line " + str(self._line + self.text.count("\n", 0, self.at))

    def _take(self, marks: str) -> str:
        mark = self.peek()
        if not mark or mark not in marks:
            raise self.invalid(f"Expecting {' or '.join(map(repr, marks))}")
        self.at += 1
        return mark

    def _read_more(self) -> bool:
        """Double what is held, so that a long value is parsed only a few times."""
        held, more = len(self.text) - self.at, list[str]()
        if held > self.reading.max_record_bytes:
            raise self.reading.error(self._place(), self.reading.too_long("an item"))
        for piece in self._pieces:
            more.append(piece)
            held -= len(piece)
            if held < 0:
                break
        if more:
            self._dropped += self.at
            self._line += self.text.count("\n", 0, self.at)
            self.text, self.at = "".join([self.text[self.at :], *more]), 0
        return bool(more)


def _items(cursor: _Cursor, head: bytes) -> Iterator[object]:
    is_whole = cursor.peek() == "["
    if is_whole:
        yield from (cursor.value() for _ in cursor.entries("]"))
    elif cursor.peek() == "{" and not _opens_with_a_row(cursor.reading, head):
        is_whole = yield from _items_of_object(cursor)
    while cursor.peek():
        if is_whole:
            raise cursor.invalid("trailing text")
        yield cursor.value()


def _opens_with_a_row(reading: Reading, head: bytes) -> bool:
    """Whether the first object has a text of its own, or is the first of several chats."""
    cursor, has_chat = _Cursor(reading, [head.decode(errors="replace")]), False
    cursor.peek()
    with suppress(TopkError):  # the sample may end anywhere, and the real pass reports damage
        for key in cursor.members():
            if names_the_text(key, reading.spec.column):
                if cursor.peek() == '"':
                    return True
                if _INDEXED.match(cursor.text, cursor.at):
                    raise Fault(f"{key!r} holds an object, not text.\n{BY_COLUMNS}")
            has_chat |= is_chat(key, cursor.value())
        return has_chat and cursor.peek() == "{"
    return False


def _items_of_object(cursor: _Cursor) -> Generator[object, None, bool]:
    """Those of its array, or else the object itself. Returns whether it wrapped an array."""
    array, pairs, has_text = None, [], False
    for key in cursor.members():
        if cursor.peek() == "[" and not has_text:
            if array not in (None, key):
                raise Fault(
                    f"the object holds several arrays, {array!r} and {key!r}.\n"
                    "Save the one with the documents as a file of its own, as pandas does with "
                    '`to_json(orient="records")`.'
                )
            array = key
            yield from (cursor.value() for _ in cursor.entries("]"))
            continue
        has_text |= cursor.peek() == '"' and names_the_text(key, cursor.reading.spec.column)
        if has_text and array is not None:
            raise Fault(
                f"{array!r} was read as the documents, but more text follows it.\n"
                "If each line is a row, set the source's `format` to jsonl."
            )
        pairs.append((key, cursor.value()))
    if array is None:
        yield _as_object(pairs)
    return array is not None
