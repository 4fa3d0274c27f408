"""JSON Lines. A row is a line that is not blank.

Arrow parses a block at a time. It refuses some valid blocks (a NaN in another column, a float
after integers) and names no line, so Python's parser has the last word on a refused block: it
returns the same rows, or says which lines are bad. It also reads the first, to find the columns,
and any block in which the text may have moved to another.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as pj

from topk_assets.sources.formats.columns import ColumnWatch, join
from topk_assets.sources.formats.json_records import ONE_OBJECT_EACH, Records, decoder
from topk_assets.sources.formats.reading import Batch, Fault, Reading
from topk_assets.sources.formats.splitting import Lines, find_lines, whole_records

_DECODER = decoder()


def values(reading: Reading, blocks: Iterable[bytes]) -> Iterator[object]:
    for _, data in whole_records(reading, blocks, b"\n", reading.max_record_bytes):
        yield from (_parse_line(reading, line) for line in (data or b"").splitlines())


def batches(reading: Reading, records: Records, blocks: Iterable[bytes]) -> Iterator[Batch]:
    for line, data in whole_records(reading, blocks, b"\n", reading.max_record_bytes):
        if data is None:
            yield Batch.of_problem(f"line {line}", reading.too_long("the line"), records.types)
        elif len((lines := find_lines(data)).indices):
            yield _parse(reading, records, data, lines, line)


def _parse(reading: Reading, records: Records, data: bytes, lines: Lines, first: int) -> Batch:
    def place(row: int) -> str:
        return f"line {first + lines.indices[row]}"

    table, watch = _parse_block(records, data, lines), records.watch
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


def _parse_block(records: Records, data: bytes, lines: Lines) -> pa.StructArray | None:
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


def _parse_line(reading: Reading, line: bytes) -> object:
    try:
        return _DECODER.decode(line.decode())
    except UnicodeDecodeError as error:
        return Fault(reading.undecodable(line[error.start]))
    except (ValueError, RecursionError) as error:
        cause = error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else error
        return Fault(f"not valid JSON ({cause}).\n{ONE_OBJECT_EACH}")
