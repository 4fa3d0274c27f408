"""Turns parsed JSON values into rows, and says what is wrong with a bad one."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa

from topk_assets.sources.formats.columns import (
    ColumnWatch,
    choose_columns,
    find_extra,
    has_column,
    join,
)
from topk_assets.sources.formats.reading import Batch, Fault, Reading

ONE_OBJECT_EACH = 'Fix or remove it: each row must be one object, such as {"text": "..."}.'
_SCALARS = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
BY_COLUMNS = 'If pandas wrote the file, write it again with `to_json(orient="records")`.'
_ROWS_SEARCHED = 200_000  # for a column that was asked for, so that a typo is refused quickly


def decoder(**options: Any) -> json.JSONDecoder:
    return json.JSONDecoder(object_pairs_hook=as_object, parse_int=_integer, **options)


def as_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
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


class Records:
    """The rows of one file. Its columns are chosen from the first batch that has an object."""

    def __init__(self, reading: Reading, read_again: Callable[[], Iterable[object]]) -> None:
        self._reading, self._read_again = reading, read_again
        self.watch: ColumnWatch | None = None  # if the column was detected
        self.columns: list[str] = []
        self.paths: dict[str, tuple[str, ...]] = {}
        self.types = dict.fromkeys(reading.extra, pa.null())

    def batch(self, values: Sequence[object], place: Callable[[int], str]) -> Batch:
        """Each value is a parsed row, or the `Fault` that its parsing raised."""
        if not self.columns and (objects := [v for v in values if isinstance(v, dict)]):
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
                    parts[row] = _text(column, value.get(column))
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
        self.columns = choose_columns(self._reading, holds_text)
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

        for value in () if is_complete() else islice(self._read_again(), _ROWS_SEARCHED):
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
    return Fault(f"{_show(value)} is not an object.\n{ONE_OBJECT_EACH}")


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
