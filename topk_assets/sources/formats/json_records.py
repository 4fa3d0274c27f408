"""Turns values from Python's JSON parser into rows, and says what is wrong with a bad one."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from topk_assets.sources.formats.columns import choose_column, find_extra
from topk_assets.sources.formats.reading import Batch, Fault, Reading

ONE_OBJECT_EACH = 'Fix or remove it: each row must be one object, such as {"text": "..."}.'
_SCALARS = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


class _Repeating(dict[str, object]):
    """An object that gives some keys twice."""

    repeated: set[str]


def _make_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(record := dict(pairs)) == len(pairs):
        return record
    record = _Repeating(record)
    record.repeated = {key for key, n in Counter(key for key, _ in pairs).items() if n > 1}
    return record


DECODER = json.JSONDecoder(object_pairs_hook=_make_object)


def invalid_json(error: ValueError | RecursionError) -> str:
    cause = error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else error
    return f"not valid JSON ({cause})."


class Records:
    """The rows of one file. Its columns are those of the first batch that has an object."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self.column: str | None = None
        self.paths: dict[str, tuple[str, ...]] = {}
        self.types = dict.fromkeys(reading.extra, pa.null())

    def batch(self, values: Sequence[object], place: Callable[[int], str]) -> Batch:
        """Each value is a parsed row, or the `Fault` that its parsing raised."""
        if self.column is None and (objects := [v for v in values if isinstance(v, dict)]):
            self._find_columns(objects)
        texts: list[bytes | None] = [None] * len(values)
        extra: dict[str, list[object]] = {name: [None] * len(values) for name in self.types}
        problems = {}
        for row, value in enumerate(values):
            try:
                texts[row] = self._text(value)
                for name, path in self.paths.items():
                    extra[name][row] = self._extra(name, _follow(value, path))
            except Fault as fault:
                problems[row] = str(fault)
        arrays = {name: self._array(name, found) for name, found in extra.items()}
        encoded = pa.array(texts, pa.large_binary()).view(pa.large_string())
        return Batch(encoded, place, arrays, problems)

    def encode(self, text: str) -> bytes:
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            half = error.object[error.start]
            raise Fault(
                f"{half!a} is half of a surrogate pair, not a character.\nRemove it."
            ) from error

    def _find_columns(self, objects: list[dict[str, object]]) -> None:
        holds_text: dict[str, bool] = {}
        for record in objects:
            for key, value in record.items():
                holds_text[key] = holds_text.get(key) or isinstance(value, str)
        self.column = choose_column(self._reading, holds_text)
        if self.types:
            paths = {".".join(path): path for record in objects for path in _paths(record)}
            self.paths = {n: paths[find_extra(self._reading.file, n, paths)] for n in self.types}

    def _text(self, record: object) -> bytes | None:
        if isinstance(record, Fault):
            raise record
        if not isinstance(record, dict) or self.column is None:
            raise Fault(f"{_show(record)} is not an object.\n{ONE_OBJECT_EACH}")
        text = _follow(record, (self.column,))
        if not isinstance(text, str | None):
            raise Fault(
                f"{self.column!r} holds {_show(text)}, not text.\n"
                "Make it a string, or set the source's `column` to a string column."
            )
        return None if text is None else self.encode(text)

    def _extra(self, name: str, value: object) -> object:
        if value is None:
            return None
        if isinstance(value, int) and abs(value) >= 1 << 63:
            value = float(str(value))
        elif isinstance(value, str):
            self.encode(value)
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


def _follow(value: object, path: tuple[str, ...]) -> object:
    for key in path:
        if isinstance(value, _Repeating) and key in value.repeated:
            raise Fault(f"the key {key!r} is given twice.\nKeep one of them.")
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
