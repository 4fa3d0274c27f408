"""JSON Lines, and JSON: an array of objects or strings, an object around one, or objects in a row.

Arrow parses lines a block at a time. It refuses some valid blocks (a NaN in another column, a float
after integers) and names no line, so Python's parser has the last word on a refused block. That
also reads the first block, to find the columns, and any in which the text may have moved to
another. Chats and other JSON are Python's alone, one item at a time.
"""

import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as pj

from topk_assets.engine.errors import TopkError
from topk_assets.sources.formats.chats import chat_text, is_chat
from topk_assets.sources.formats.columns import (
    ColumnWatch,
    choose_columns,
    find_extra,
    has_column,
    join,
    names_the_text,
)
from topk_assets.sources.formats.decoding import Lines, find_lines, utf8_blocks, whole_records
from topk_assets.sources.formats.reading import CUT_SHORT, Batch, Fault, Reading, format_name

_ONE_OBJECT_EACH = 'Fix or remove it: each row must be one object, such as {"text": "..."}.'
_SCALARS = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_BY_COLUMNS = 'If pandas wrote the file, write it again with `to_json(orient="records")`.'
_ROWS_SEARCHED = 200_000  # for a column that was asked for, so that a typo is refused quickly
_OBJECT_A_LINE = re.compile(rb"\s*+\{[^\n]*+(?<![\[,])\n\s*+(?<=\n)\{")
_NOT_SPACE = re.compile(r"[^ \t\n]")
_INDEXED = re.compile(r'\{\s*"0"')
# A group ends with the item that reaches this size. A stream's order depends on where groups end,
# and so does every saved state.
_GROUP_CHARACTERS = 1 << 20


def batches(reading: Reading, stream: BinaryIO) -> Iterator[Batch]:
    head, blocks = utf8_blocks(reading, stream)
    records = _Records(reading, partial(_read_again, reading))
    if _is_lines(reading, head):
        yield from _line_batches(reading, records, blocks)
        return
    done, of_strings = 0, False
    for items in _item_groups(reading, head, blocks):
        of_strings = of_strings if done else isinstance(items[0], str)
        if of_strings:
            items = [{(reading.spec.text_columns or ["text"])[0]: item} for item in items]
        yield records.batch(items, lambda row, before=done: f"item {before + row + 1}")  # type: ignore[misc]
        done += len(items)


def _is_lines(reading: Reading, head: bytes) -> bool:
    is_array = head.lstrip().startswith(b"[")
    named_lines = format_name(reading.file.name, reading.spec) == "jsonl"
    return bool(_OBJECT_A_LINE.match(head)) or not head.strip() or (named_lines and not is_array)


def _read_again(first: Reading) -> Iterator[object]:
    reading = Reading(first.file, first.spec)
    with reading.file.open(share=0) as stream:
        head, blocks = utf8_blocks(reading, stream)
        if _is_lines(reading, head):
            yield from _line_values(reading, blocks)
        else:
            yield from _items(_Cursor(reading, _decoded(reading, blocks)), head)


class _Records:
    """The rows of one file. Its columns are chosen from the first batch that has an object."""

    def __init__(self, reading: Reading, read_again: Callable[[], Iterable[object]]) -> None:
        self._reading, self._read_again = reading, read_again
        self.watch: ColumnWatch | None = None  # if the column was detected
        self.columns: list[str] = []
        self.paths: dict[str, tuple[str, ...]] = {}
        self.types = dict.fromkeys(reading.extra, pa.null())

    def batch(self, values: Sequence[object], place: Callable[[int], str]) -> Batch:
        """Each value is a parsed row, or the `Fault` that its parsing raised."""
        objects = [] if self.columns else [value for value in values if isinstance(value, dict)]
        if objects:
            self._find_columns(objects)
        if self.watch:
            self.watch.check(values, place)
        texts: list[list[bytes | None]] = [[None] * len(values) for _ in self.columns or [""]]
        extra: dict[str, list[object]] = {name: [None] * len(values) for name in self.types}
        problems = {}
        for row, value in enumerate(values):
            try:
                if not isinstance(value, dict):
                    raise _not_a_row(value)
                for parts, column in zip(texts, self.columns, strict=True):
                    text = value.get(column)
                    if isinstance(text, list) and column in self._reading.chats:
                        text = chat_text(column, text)
                    parts[row] = _text(column, text)
                for name, path in self.paths.items():
                    extra[name][row] = self._extra(name, _follow(value, path))
            except Fault as fault:
                problems[row] = str(fault)
        arrays = {name: self._array(name, found) for name, found in extra.items()}
        encoded = [pa.array(parts, pa.large_binary()).view(pa.large_string()) for parts in texts]
        return Batch(join(encoded), place, arrays, problems)

    def _find_columns(self, objects: list[dict[str, object]]) -> None:
        holds_text: dict[str, bool] = {}
        for record in objects:
            for key, value in record.items():
                holds_text[key] = holds_text.get(key) or isinstance(value, str | Fault)
        if len(objects) == 1 and {type(value) for value in objects[0].values()} == {dict}:
            raise Fault(f"its one row holds only objects.\n{_BY_COLUMNS}")
        self._find_late_columns(holds_text)
        chats = {key for record in objects for key in record if is_chat(key, record[key])}
        self.columns = choose_columns(self._reading, holds_text, sorted(chats))
        if not self._reading.spec.column:
            self.watch = ColumnWatch(self._reading, self.columns[0], holds_text)
        if self.types:
            paths = {".".join(path): path for record in objects for path in _paths(record)}
            self.paths = {n: paths[find_extra(self._reading.file, n, paths)] for n in self.types}

    def _find_late_columns(self, holds_text: dict[str, bool]) -> None:
        """Add the keys of later rows, until all that were asked for are there."""
        wanted = self._reading.spec.text_columns

        def is_complete() -> bool:
            # In `[text, Text]`, one spelling does not stand for the other.
            others = (holds_text.keys() - (set(wanted) - {name}) for name in wanted)
            return all(map(has_column, wanted, others))

        if is_complete():
            return
        for value in islice(self._read_again(), _ROWS_SEARCHED):
            if isinstance(value, dict) and not value.keys() <= holds_text.keys():
                holds_text.update((key, isinstance(each, str)) for key, each in value.items())
                if is_complete():
                    return

    def _extra(self, name: str, value: object) -> object:
        if value is None:
            return None
        if isinstance(value, int) and abs(value) >= 1 << 63:
            value = float(str(value))
        elif isinstance(value, str | Fault):
            _text(name, value)
        known, kind = self.types[name], _SCALARS.get(type(value))
        if kind is None:
            raise Fault(
                f"{name!r} holds {_show(value)}.\nFilter on a number, a string or a boolean."
            )
        if {known, kind} == {pa.int64(), pa.float64()}:
            kind = pa.float64()
        elif known not in (kind, pa.null()):
            raise Fault(
                f"{name!r} holds {_show(value)}, but earlier rows hold {known}.\n"
                "Give a column that is filtered on one type."
            )
        self.types[name] = kind
        return value

    def _array(self, name: str, values: list[object]) -> pa.Array:
        if self.types[name] == pa.float64():  # Arrow refuses to round a large integer
            values = [float(v) if isinstance(v, int) else v for v in values]
        return pa.array(values, self.types[name])


def _not_a_row(value: object) -> Fault:
    if isinstance(value, Fault):
        return value
    return Fault(f"{_show(value)} is not an object.\n{_ONE_OBJECT_EACH}")


def _text(column: str, value: object) -> bytes | None:
    if not isinstance(value, str | None):
        if isinstance(value, Fault):
            raise value
        raise Fault(
            f"{column!r} holds {_show(value)}, not text.\n"
            "Make it a string, or set the source's `column` to a string column."
        )
    try:
        return None if value is None else value.encode()
    except UnicodeEncodeError as error:
        half = error.object[error.start]
        raise Fault(
            f"{half!a} is half of a surrogate pair, not a character.\nRemove it."
        ) from error


def _follow(value: object, path: tuple[str, ...]) -> object:
    for key in path:
        if isinstance(value, Fault):
            break
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _paths(record: dict[str, object], depth: int = 8) -> Iterator[tuple[str, ...]]:
    for key, value in record.items():
        yield (key,)
        if isinstance(value, dict) and depth:
            yield from ((key, *path) for path in _paths(value, depth - 1))


def _show(value: object) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return f"{json.dumps(value):.40}"


def _decoder(**options: Any) -> json.JSONDecoder:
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


_LINE_DECODER = _decoder()
# Python writes a missing value as NaN, though that is not JSON.
_DECODER = _decoder(parse_constant=lambda name: None if name == "NaN" else float(name))


def _line_batches(reading: Reading, records: _Records, blocks: Iterable[bytes]) -> Iterator[Batch]:
    for line, data in whole_records(reading, blocks, b"\n", reading.max_record_bytes):
        if data is None:
            yield Batch.of_problem(f"line {line}", reading.too_long("the line"), records.types)
            continue
        lines = find_lines(data)
        if len(lines.indices):
            yield _line_batch(reading, records, data, lines, line)


def _line_batch(
    reading: Reading, records: _Records, data: bytes, lines: Lines, first: int
) -> Batch:
    def place(row: int) -> str:
        return f"line {first + lines.indices[row]}"

    table, watch = None if reading.chats else _parse_block(records, data, lines), records.watch
    if table is not None and not (watch and _may_have_moved(reading, watch, table, data, lines)):
        extra = {name: pc.struct_field(table, list(path)) for name, path in records.paths.items()}
        return Batch(join([table.field(name) for name in records.columns]), place, extra)
    spans = zip(lines.starts.tolist(), lines.ends.tolist(), strict=True)
    return records.batch([_parse_line(reading, data[start:end]) for start, end in spans], place)


def _may_have_moved(
    reading: Reading, watch: ColumnWatch, table: pa.StructArray, data: bytes, lines: Lines
) -> bool:
    """Arrow shows no other keys, so the rows with no text, and the last, are parsed again."""
    texts = table.field(watch.column)
    is_empty = pc.or_(pc.equal(texts, ""), pc.ascii_is_space(texts)).fill_null(True)
    rows = [*pc.indices_nonzero(is_empty).to_pylist(), -1]
    parsed = (_parse_line(reading, data[lines.starts[row] : lines.ends[row]]) for row in rows)
    return any(isinstance(row, dict) and watch.doubt(row) is not None for row in parsed)


def _parse_block(records: _Records, data: bytes, lines: Lines) -> pa.StructArray | None:
    """The wanted columns, or None if Arrow does not find one good object on each line."""
    opens_object = np.frombuffer(data, np.uint8)[lines.starts] == ord("{")
    if not records.columns or not opens_object.all():  # Arrow would take `null` for a row
        return None
    # A value in a column of nulls makes Arrow refuse the block, as does a repeated key.
    rivals = records.watch.unseen_rivals if records.watch else ()
    types: dict[tuple[str, ...], pa.DataType] = {(name,): pa.null() for name in rivals}
    types |= {records.paths[name]: kind for name, kind in records.types.items()}
    schema = pa.schema(_nest(types | {(name,): pa.large_string() for name in records.columns}))
    try:
        table = pj.read_json(
            pa.BufferReader(data),
            pj.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pj.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)
    except (pa.ArrowException, UnicodeError):
        return None
    return table.to_struct_array().chunk(0) if len(table) == len(lines.starts) else None


def _nest(types: Mapping[tuple[str, ...], pa.DataType]) -> dict[str, Any]:
    fields = {}
    for name in dict.fromkeys(path[0] for path in types):
        inner = {path[1:]: kind for path, kind in types.items() if path[0] == name}
        fields[name] = inner[()] if () in inner else pa.struct(_nest(inner))
    return fields


def _line_values(reading: Reading, blocks: Iterable[bytes]) -> Iterator[object]:
    for _, data in whole_records(reading, blocks, b"\n", reading.max_record_bytes):
        yield from (_parse_line(reading, line) for line in (data or b"").splitlines())


def _parse_line(reading: Reading, line: bytes) -> object:
    try:
        return _LINE_DECODER.decode(line.decode())
    except UnicodeDecodeError as error:
        return Fault(reading.undecodable(line[error.start]))
    except (ValueError, RecursionError) as error:
        cause = error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else error
        return Fault(f"not valid JSON ({cause}).\n{_ONE_OBJECT_EACH}")


def _item_groups(reading: Reading, head: bytes, blocks: Iterable[bytes]) -> Iterator[list[object]]:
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
                    raise Fault(f"{key!r} holds an object, not text.\n{_BY_COLUMNS}")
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
