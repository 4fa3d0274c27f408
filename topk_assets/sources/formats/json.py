"""JSON Lines, and JSON: an array of objects or strings, an object around one, or objects in a row.

Arrow parses lines a block at a time. It refuses some valid blocks (a NaN in another column, a float
after integers) and names no line, so Python's parser has the last word on a refused block. That
also reads the first block, to find the columns, and any in which the text may have moved to
another. Other JSON is Python's alone, one item at a time (`json_items.py`).
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as pj

from topk_assets.sources.formats.chats import USUAL_CHAT, chat_text, is_chat, usual_chat_texts
from topk_assets.sources.formats.columns import (
    ColumnWatch,
    choose_columns,
    find_extra,
    has_column,
    join,
)
from topk_assets.sources.formats.decoding import Lines, find_lines, utf8_blocks, whole_records
from topk_assets.sources.formats.json_items import BY_COLUMNS, decoder, item_groups
from topk_assets.sources.formats.reading import Batch, Fault, Reading, format_name

_ONE_OBJECT_EACH = 'Fix or remove it: each row must be one object, such as {"text": "..."}.'
_SCALARS = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_ROWS_SEARCHED = 200_000  # for a column that was asked for, so that a typo is refused quickly
_OBJECT_A_LINE = re.compile(rb"\s*+\{[^\n]*+(?<![\[,])\n\s*+(?<=\n)\{")
_LINE_DECODER = decoder()


def batches(reading: Reading, stream: BinaryIO) -> Iterator[Batch]:
    head, blocks = utf8_blocks(reading, stream)
    records = _Records(reading, partial(_read_again, reading))
    if _is_lines(reading, head):
        yield from _line_batches(reading, records, blocks)
        return
    done, of_strings = 0, False
    for items in item_groups(reading, head, blocks):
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
            yield from chain.from_iterable(item_groups(reading, head, blocks))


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
            raise Fault(f"its one row holds only objects.\n{BY_COLUMNS}")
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

    parsed, watch = _parse_block(reading, records, data, lines), records.watch
    if parsed and not (watch and _may_have_moved(reading, watch, parsed[0], data, lines)):
        return Batch(parsed[0], place, parsed[1])
    spans = zip(lines.starts.tolist(), lines.ends.tolist(), strict=True)
    return records.batch([_parse_line(reading, data[start:end]) for start, end in spans], place)


def _may_have_moved(
    reading: Reading, watch: ColumnWatch, texts: pa.Array, data: bytes, lines: Lines
) -> bool:
    """Arrow shows no other keys, so the rows with no text, and the last, are parsed again."""
    is_empty = pc.or_(pc.equal(texts, ""), pc.ascii_is_space(texts)).fill_null(True)
    rows = [*pc.indices_nonzero(is_empty).to_pylist(), -1]
    parsed = (_parse_line(reading, data[lines.starts[row] : lines.ends[row]]) for row in rows)
    return any(isinstance(row, dict) and watch.doubt(row) is not None for row in parsed)


def _parse_block(
    reading: Reading, records: _Records, data: bytes, lines: Lines
) -> tuple[pa.Array, dict[str, pa.Array]] | None:
    """The texts and the extra columns, or None unless Arrow finds one good object a line."""
    opens_object = np.frombuffer(data, np.uint8)[lines.starts] == ord("{")
    if not records.columns or not opens_object.all():  # Arrow would take `null` for a row
        return None
    # A value in a column of nulls makes Arrow refuse the block, as does a repeated key.
    rivals = records.watch.unseen_rivals if records.watch else ()
    types: dict[tuple[str, ...], pa.DataType] = {(name,): pa.null() for name in rivals}
    types |= {records.paths[name]: kind for name, kind in records.types.items()}
    for name in records.columns:
        types[name,] = USUAL_CHAT if name in reading.chats else pa.large_string()
    schema = pa.schema(_nest(types))
    try:
        table = pj.read_json(
            pa.BufferReader(data),
            pj.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pj.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)
    except (pa.ArrowException, UnicodeError):
        return None
    if len(table) != len(lines.starts):
        return None
    rows = table.to_struct_array().chunk(0)
    texts = [rows.field(name) for name in records.columns]
    texts = [usual_chat_texts(each) if each.type == USUAL_CHAT else each for each in texts]
    if any(each is None for each in texts):
        return None
    extra = {name: pc.struct_field(rows, list(path)) for name, path in records.paths.items()}
    return join(texts), extra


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
