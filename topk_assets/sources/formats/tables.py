"""What Parquet and Arrow files share: typed columns, and Arrow's errors."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.errors import TopkError
from topk_assets.sources.files import DataFile
from topk_assets.sources.formats.columns import (
    ColumnWatch,
    choose_columns,
    find_extra,
    join,
    names_the_text,
    repeated_column,
)
from topk_assets.sources.formats.reading import Batch, Reading

BATCH_BYTES = 8 << 20
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


class Columns(NamedTuple):
    """The columns to read from a table."""

    text: list[str]
    extra: dict[str, tuple[str, ...]]  # each one's path through structs
    # Tables with different names for their text may have been joined into this one.
    rivals: list[str]
    watch: ColumnWatch

    @classmethod
    def find(cls, reading: Reading, schema: pa.Schema) -> Self:
        file = reading.file
        kinds = {field.name: _decoded(field.type) for field in schema}
        strings = {field.name for field in schema if _decoded(field.type) in _TEXT_TYPES}
        text = choose_columns(reading, {name: name in strings for name in kinds})
        paths = {".".join(path): path for path in _paths(schema)}
        extra = {name: paths[find_extra(file, name, paths)] for name in reading.extra}
        rivals = (
            []
            if reading.spec.column
            else [n for n in reading.passed_over if names_the_text(n, None)]
        )
        for name in [*text, *rivals, *(path[0] for path in extra.values())]:
            if schema.names.count(name) > 1:
                raise repeated_column(file, name)
        for name in text:
            if kinds[name] not in (*_TEXT_TYPES, pa.null()):
                raise TopkError(
                    f"Column {name!r} of {file} holds {kinds[name]}, not text.\n"
                    f"Set the source's `column` to a string column. It has: {', '.join(kinds)}."
                )
        return cls(text, extra, rivals, ColumnWatch(reading, text[0], dict.fromkeys(kinds, True)))

    def batches(self, table: pa.RecordBatch, first: int) -> Iterator[Batch]:
        """Divide decoded rows, of which the first is the file's row `first`, counted from 0."""
        parts = [table.column(name) for name in self.text]
        extra = {name: _follow(table, path) for name, path in self.extra.items()}
        for values in [*parts, *extra.values()]:
            values.validate(full=True)  # Arrow's readers take UTF-8 and offsets on trust
        if self.rivals and not pc.all(pc.greater(_lengths(parts[0]), 0), min_count=0).as_py():
            (named := table.select([*self.text, *self.rivals])).validate(full=True)
            self.watch.check(named.to_pylist(), lambda row: f"row {first + row + 1}")
        starts = _batch_starts(parts)
        for start, stop in zip(starts, [*starts[1:], len(table)], strict=False):
            yield Batch(
                join([part[start:stop].cast(pa.large_string()) for part in parts]),
                lambda row, before=first + start: f"row {before + row + 1}",  # type: ignore[misc]
                {name: v[start:stop].cast(_decoded(v.type)) for name, v in extra.items()},
            )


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
    return [*np.unique(sizes // BATCH_BYTES, return_index=True)[1].tolist()]


def _lengths(texts: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(texts.type):
        return _lengths(texts.dictionary).take(texts.indices).fill_null(0)
    plain = texts if texts.type == pa.string() else texts.cast(pa.large_string())
    return pc.binary_length(plain).cast(pa.int64()).fill_null(0)
