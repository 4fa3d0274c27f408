"""Which columns hold the text: by their names in any format, and by their types in Arrow's."""

import errno
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.engine.errors import TopkError
from topk_assets.sources.files import DataFile, missing_column, name_some
from topk_assets.sources.formats.chats import (
    chat_text,
    is_chat_field,
    may_hold_turns,
    usual_chat_texts,
)
from topk_assets.sources.formats.reading import Batch, Fault, Reading

_WELL_KNOWN = {"story", "content", "contents", "document", "body", "article", "raw_content"}
# Beside a list of tokens, say, one of these is the only string but not the document.
_LABELS = {"id", "_id", "uuid", "url", "path", "name", "title", "source", "label", "date"}
BATCH_BYTES = 8 << 20
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def choose_columns(
    reading: Reading, holds_text: Mapping[str, bool], chats: Sequence[str] = ()
) -> list[str]:
    """Those asked for, else `text`, else a well-known one, else a chat, else the only one."""
    wanted, chats = reading.spec.text_columns, () if reading.spec.reads_as_release_2 else chats
    chosen = [_choose(reading, name, holds_text, chats) for name in wanted or [""]]
    reading.chats = [name for name in chosen if name in chats or (wanted and not holds_text[name])]
    reading.passed_over = [name for name in holds_text if holds_text[name] and name not in chosen]
    if chosen != (wanted or ["text"]):
        reading.choices["column"] = ", ".join(chosen)
    return chosen


def _choose(
    reading: Reading, wanted: str, holds_text: Mapping[str, bool], chats: Sequence[str]
) -> str:
    found = _named(wanted or "text", holds_text)
    if wanted and not found:
        raise missing_column(reading.file, wanted, holds_text)
    texts = [name for name in holds_text if holds_text[name]]
    known = [name for name in holds_text if _plain(name) in _WELL_KNOWN]
    found = found or [name for name in known if name in texts] or known or list(chats) or texts
    if len(found) > 1:
        parts = [name for name in found if not _plain(name).endswith(("id", "title"))]
        raise TopkError(
            f"{reading.file} has several columns that could be the text: "
            f"{name_some(map(repr, found), 30)}.\nSet the source's `column` to the right one. To "
            f"join several into one story, list them: `column: [{name_some(parts or found, 30)}]`."
        )
    if not found or (not wanted and _plain(found[0]) in _LABELS):
        raise TopkError(
            f"{reading.file} has no column of text. Its columns: "
            f"{name_some(map(repr, holds_text), 30)}.\nSet the source's `column` to the right one."
        )
    return found[0]


def names_the_text(name: str, wanted: str | Sequence[str] | None) -> bool:
    names = [wanted] if isinstance(wanted, str) else wanted or ["text", *_WELL_KNOWN]
    return _plain(name) in map(_plain, names)


def has_column(name: str, columns: Iterable[str]) -> bool:
    return bool(_named(name, columns))


def find_extra(file: DataFile, name: str, columns: Iterable[str]) -> str:
    """The column that a filter means by `name`."""
    columns = list(columns)
    found = _named(name, columns)
    if len(found) == 1:
        return found[0]
    raise TopkError(
        f"{file} has no column {name!r} to filter on. "
        f"Its columns: {name_some(map(repr, columns), 30)}.\nCorrect or remove the filter."
    )


def repeated_column(file: DataFile, name: str) -> TopkError:
    return TopkError(f"{file} has several columns named {name!r}.\nRename all but one.")


def _named(wanted: str, columns: Iterable[str]) -> list[str]:
    found = [name for name in columns if _plain(name) == _plain(wanted)]
    return [wanted] if wanted in found else found


def _plain(name: str) -> str:
    return name.strip().casefold()


def join(parts: Sequence[pa.LargeStringArray]) -> pa.LargeStringArray:
    """One text from several columns, with a space between those that have a value."""
    if len(parts) == 1:
        return parts[0]
    texts, *later = (pc.if_else(pc.equal(part, ""), None, part) for part in parts)
    for part in later:
        both = pc.binary_join_element_wise(texts, part, pa.scalar(" ", pa.large_string()))
        texts = pc.coalesce(both, texts, part)
    return texts


class ColumnWatch:
    """Stops a file whose text is not always in the column that was detected from its first rows."""

    def __init__(self, reading: Reading, column: str, holds_text: Mapping[str, bool]) -> None:
        self._reading, self.column = reading, column
        self._seen = dict(holds_text)
        self._beside: set[str] = set()  # columns that are filled in rows that have their text

    @property
    def unseen_rivals(self) -> set[str]:
        """The usual spellings of names that would have changed the choice."""
        names = [] if self.column == "text" else ["text", *_WELL_KNOWN]
        spellings = {spell(name) for name in names for spell in (str.lower, str.title, str.upper)}
        return spellings - self._seen.keys()

    def is_rival(self, name: str) -> bool:
        """Whether strings in this column would have changed the choice."""
        if self.column == "text" or self._seen.get(name):
            return False
        own = 1 if self._reading.chats else _rank(self.column)
        return _rank(name) <= own and _plain(name) not in _LABELS

    def doubt(self, row: Mapping[str, object]) -> str | None:
        """Another column that may hold this row's text. One word is taken for a tag."""
        is_empty = not _is_filled(row.get(self.column))
        for name, value in row.items():
            is_instead = is_empty and name not in self._beside and _plain(name) not in _LABELS
            is_better = isinstance(value, str) and self.is_rival(name)
            if (is_instead or is_better) and any(" " in each for each in _strings(value)):
                return name
        return None

    def check(self, rows: Sequence[object], place: Callable[[int], str]) -> None:
        """Values that are no rows are left for the reader to report."""
        records = {number: row for number, row in enumerate(rows) if isinstance(row, dict)}
        full = {n: row for n, row in records.items() if _is_filled(row.get(self.column))}
        for name in set[str]().union(*full.values()) - self._beside:
            if any(_is_filled(row.get(name)) for row in full.values()):
                self._beside.add(name)
        has_rival = any(map(self.is_rival, self._beside))
        for number in records if has_rival else sorted(records.keys() - full.keys()):
            other = self.doubt(records[number])
            if other is not None:
                raise self._reading.error(
                    place(number),
                    f"the text was taken from {self.column!r}, but this row seems to have it in "
                    f"{other!r}.\nSet the source's `column` to the right one, and rows without it "
                    f"count as empty. To read both, set `column: [{self.column}, {other}]`.",
                )


def _rank(name: str) -> int:
    return 0 if _plain(name) == "text" else 1 if _plain(name) in _WELL_KNOWN else 2


def _is_filled(value: object) -> bool:
    if isinstance(value, str):
        return bool(value) and not value.isspace()
    return isinstance(value, list | dict) and any(_strings(value))


def _strings(value: object) -> Iterator[str]:
    values = [value]
    while values:
        value = values.pop()
        if isinstance(value, str):
            yield value.strip()
        elif isinstance(value, list | dict):
            values += value.values() if isinstance(value, dict) else value


class Columns(NamedTuple):
    """The columns to read from a table."""

    text: list[str]
    extra: dict[str, tuple[str, ...]]  # each one's path through structs
    # Tables with different names for their text may have been joined into this one.
    rivals: list[str]
    watch: ColumnWatch
    reading: Reading

    @classmethod
    def find(cls, reading: Reading, schema: pa.Schema) -> Self:
        file = reading.file
        kinds = {field.name: _decoded(field.type) for field in schema}
        strings = {field.name for field in schema if _decoded(field.type) in _TEXT_TYPES}
        chats = [field.name for field in schema if is_chat_field(field)]
        text = choose_columns(reading, {name: name in strings for name in kinds}, chats)
        paths = {".".join(path): path for path in _paths(schema)}
        extra = {name: paths[find_extra(file, name, paths)] for name in reading.extra}
        passed_over = [] if reading.spec.column else reading.passed_over
        rivals = [name for name in passed_over if names_the_text(name, None)]
        for name in [*text, *rivals, *(path[0] for path in extra.values())]:
            if schema.names.count(name) > 1:
                raise repeated_column(file, name)
        for name in text:
            is_chat = name in reading.chats and may_hold_turns(kinds[name])
            if not is_chat and kinds[name] not in (*_TEXT_TYPES, pa.null()):
                raise TopkError(
                    f"Column {name!r} of {file} holds {kinds[name]}, not text.\n"
                    f"Set the source's `column` to a string column. It has: {', '.join(kinds)}."
                )
        watch = ColumnWatch(reading, text[0], dict.fromkeys(kinds, True))
        return cls(text, extra, rivals, watch, reading)

    def batches(self, table: pa.RecordBatch, first: int) -> Iterator[Batch]:
        """Divide decoded rows, of which the first is the file's row `first`, counted from 0."""
        parts = [table.column(name) for name in self.text]
        extra = {name: _follow(table, path) for name, path in self.extra.items()}
        for values in [*parts, *extra.values()]:
            values.validate(full=True)  # Arrow's readers take UTF-8 and offsets on trust
        parts = [self._texts(*each, first) for each in zip(self.text, parts, strict=True)]
        if self.rivals and not pc.all(pc.greater(_lengths(parts[0]), 0), min_count=0).as_py():
            named = table.select([*self.text, *self.rivals])
            named.validate(full=True)
            self.watch.check(named.to_pylist(), lambda row: f"row {first + row + 1}")
        starts = _batch_starts(parts)
        for start, stop in zip(starts, [*starts[1:], len(table)], strict=False):
            yield Batch(
                join([part[start:stop].cast(pa.large_string()) for part in parts]),
                lambda row, before=first + start: f"row {before + row + 1}",  # type: ignore[misc]
                {name: v[start:stop].cast(_decoded(v.type)) for name, v in extra.items()},
            )

    def _texts(self, name: str, values: pa.Array, first: int) -> pa.Array:
        if not may_hold_turns(values.type):
            return values
        if (usual := usual_chat_texts(values)) is not None:
            return usual
        texts: list[str | None] = []
        try:
            for turns in values.to_pylist():
                texts.append(None if turns is None else chat_text(name, turns))
        except Fault as fault:
            raise self.reading.error(f"row {first + len(texts) + 1}", fault) from fault
        return pa.array(texts, pa.large_string())


@contextmanager
def reporting_damage(file: DataFile, place: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, MemoryError, OverflowError, ValueError) as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # the disk's fault
            raise
        cause = "damaged, or too large for memory" if isinstance(error, MemoryError) else None
        raise TopkError(
            f"{file}, {place}: {cause or f'damaged, cut short or not {kind}'} "
            f"({str(error).strip()})\nWrite or download the file again."
        ) from error


def _decoded(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _paths(fields: Iterable[pa.Field]) -> Iterator[tuple[str, ...]]:
    for field in fields:
        yield (field.name,)
        if pa.types.is_struct(field.type):
            yield from ((field.name, *path) for path in _paths(field.type))


def _follow(table: pa.RecordBatch, path: tuple[str, ...]) -> pa.Array:
    values = table.column(path[0])
    for name in path[1:]:
        values.validate()
        values = pc.struct_field(values, [name])
    return values


def _batch_starts(parts: list[pa.Array]) -> list[int]:
    """A dictionary can repeat a long document for nothing, so it is expanded in parts."""
    is_plain = all(part.type in (pa.string(), pa.large_string()) for part in parts)
    if is_plain and sum(part.get_total_buffer_size() for part in parts) < BATCH_BYTES:
        return [0] if len(parts[0]) else []
    sizes = sum(np.cumsum(_lengths(part)) for part in parts)
    return list(np.unique(sizes // BATCH_BYTES, return_index=True)[1].tolist())


def _lengths(texts: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(texts.type):
        return _lengths(texts.dictionary).take(texts.indices).fill_null(0)
    plain = texts if texts.type == pa.string() else texts.cast(pa.large_string())
    return pc.binary_length(plain).cast(pa.int64()).fill_null(0)
