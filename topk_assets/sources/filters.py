"""A source's column filters, run in Arrow on each batch of rows."""

import re
from collections.abc import Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from topk_assets.engine.errors import TopkError
from topk_assets.recipe import SourceSpec
from topk_assets.recipe.filters import Filter, Value, kind_of
from topk_assets.sources.files import DataFile
from topk_assets.sources.formats import Rows

PASSED = -1
_TYPES = {"numbers": pa.float64(), "true or false": pa.bool_()}


def columns_needed(spec: SourceSpec) -> list[str]:
    """The columns to read besides the text."""
    columns = [*(rule.column for rule in spec.all_filters), spec.title_column]
    return [column for column in dict.fromkeys(columns) if column and column != spec.column]


def reasons(spec: SourceSpec) -> list[str]:
    """What a row is counted under when it fails each filter.

    >>> reasons(SourceSpec(adapter="fineweb_edu", filters=[{"column": "score", "max": 4}]))
    ['filter_score', 'filter_score_2']
    """
    names: list[str] = []
    for rule in spec.all_filters:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", (rule.column or "text").split(".")[-1])
        name = base = re.sub("[^a-z0-9]+", "_", f"filter_{words.lower()}").strip("_")
        copy = 1
        while name in names:
            copy += 1
            name = f"{base}_{copy}"
        names.append(name)
    return names


def apply_filters(
    spec: SourceSpec, file: DataFile, rows: Rows
) -> tuple[pa.LargeStringArray, NDArray[np.int32]]:
    """Each row's text, and the index of the first filter that it fails, or PASSED."""
    failed = np.full(len(rows.texts), PASSED, np.int32)
    for index, rule in enumerate(spec.all_filters):
        passes = _passes(rule, _Column(spec, file, rows, rule.column))
        failed[(failed == PASSED) & ~passes] = index
    if spec.title_column is None:
        return rows.texts, failed
    titles = _Column(spec, file, rows, spec.title_column).holding("text", "title_column")
    mark, gap, nothing = (pa.scalar(text, pa.large_string()) for text in ("# ", "\n\n", ""))
    headed = pc.binary_join_element_wise(mark, titles, gap, rows.texts, nothing)
    return pc.coalesce(headed, rows.texts), failed  # a text with no title gets no heading


def _passes(rule: Filter, column: "_Column") -> NDArray[np.bool_]:
    tests = []
    if rule.min is not None:
        tests.append(pc.greater_equal(_as_float(column.holding("numbers", "min")), rule.min))
    if rule.max is not None:
        tests.append(pc.less_equal(_as_float(column.holding("numbers", "max")), rule.max))
    if rule.equals is not None:
        tests.append(_is_among(column, [rule.equals], "equals"))
    if rule.one_of is not None:
        tests.append(_is_among(column, rule.one_of, "one_of"))
    for start in rule.not_starting_with or ():
        tests.append(pc.invert(pc.starts_with(column.holding("text", "not_starting_with"), start)))
    if rule.min_chars is not None:
        lengths = pc.utf8_length(column.holding("text", "min_chars"))
        tests.append(pc.greater_equal(lengths, rule.min_chars))
    return np.asarray(reduce(pc.and_, tests).fill_null(False))


def _is_among(column: "_Column", wanted: Sequence[Value], key: str) -> pa.BooleanArray:
    values = column.holding(kind_of(wanted[0]), key)
    if pa.types.is_floating(values.type) or any(type(value) is float for value in wanted):
        return pc.is_in(_as_float(values), pa.array(map(float, wanted), pa.float64()))
    return pc.is_in(values, pa.array(wanted))


def _as_float(numbers: pa.Array) -> pa.DoubleArray:
    return numbers.cast(pa.float64(), safe=False)


class _Column:
    def __init__(self, spec: SourceSpec, file: DataFile, rows: Rows, name: str | None) -> None:
        values = rows.texts if name is None or name == spec.column else rows.extra[name]
        is_coded = pa.types.is_dictionary(values.type)
        self._values = values.dictionary_decode() if is_coded else values
        self._place = f"{file}: " + (f"the column {name!r}" if name else "the text")

    def holding(self, kind: str, key: str) -> pa.Array:
        """The values, if they are of the `kind` that the recipe's `key` needs."""
        values, wanted = self._values, _TYPES.get(kind, pa.large_string())
        found = _kind_of_type(values.type)
        if values.null_count == len(values):
            return pa.nulls(len(values), wanted)
        if found == kind:
            return values.cast(wanted) if kind == "text" else values
        raise TopkError(
            f"{self._place} holds {found}, but `{key}` needs {kind}.\n"
            "Name another column, or change the condition to suit this one."
        )


def _kind_of_type(kind: pa.DataType) -> str:
    types = pa.types
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return "text"
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return "numbers"
    return "true or false" if types.is_boolean(kind) else str(kind)
