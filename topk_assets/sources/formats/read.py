"""Reads any file through its format's module, and applies the rules that all formats share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import BinaryIO

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from topk_assets.engine.errors import TopkError
from topk_assets.engine.texts import null_where
from topk_assets.recipe import ReadingSpec
from topk_assets.sources.files import DataFile
from topk_assets.sources.formats import csv, json, parquet, text
from topk_assets.sources.formats.columns import has_column
from topk_assets.sources.formats.reading import (
    READABLE,
    Batch,
    Fault,
    Reading,
    format_name,
    longer_than,
    refuse_lfs_pointer,
)

_READERS: dict[str, Callable[[Reading, BinaryIO], Iterator[Batch]]] = {
    "parquet": parquet.parquet_batches,
    "arrow": parquet.arrow_batches,
    "jsonl": json.batches,
    "json": json.batches,
    "csv": csv.batches,
    "tsv": csv.batches,
    "text": text.batches,
    "markdown": text.batches,
}


@dataclass(frozen=True)
class Rows:
    texts: pa.LargeStringArray  # valid UTF-8; null for a missing value or a bad row
    extra: dict[str, pa.Array]  # of the null type while a column has had no value
    bad: npt.NDArray[np.bool_]  # rows skipped under `skip_bad_rows`
    choices: dict[str, str]  # what has been detected so far, by the key that would set it
    boilerplate: npt.NDArray[np.bool_] | None = None
    passed_over: Sequence[str] = ()  # as in `Reading`


def read_rows(
    file: DataFile, spec: ReadingSpec, *, extra: Sequence[str] = (), skip: int = 0, share: float = 1
) -> Iterator[Rows]:
    """Yield the rows after the first `skip`. Those before a bad row come before its error."""
    name = format_name(file.name, spec)
    if name is None:
        raise TopkError(
            f"{file} is not in a format that can be read: {READABLE}.\n"
            "Convert it, or set the source's `format` if only its name is unusual."
        )
    reading = Reading(file, spec, tuple(dict.fromkeys(extra)), skip)
    with file.open(share) as stream:
        refuse_lfs_pointer(file, stream)
        try:
            for batch in _READERS[name](reading, stream):
                file.check_unchanged()
                yield from _settle(reading, batch)
        except Fault as fault:
            place = "start" if name in ("parquet", "arrow") else f"line {reading.line} or later"
            raise reading.error(place, fault) from fault
        except MemoryError as error:
            raise TopkError(
                f"{file} is damaged, or a part of it is too large for memory.\n"
                "Write the file again with shorter documents or fewer rows a batch."
            ) from error


def _settle(reading: Reading, batch: Batch) -> Iterator[Rows]:
    texts = batch.texts
    start = min(reading.skip, len(texts))
    reading.skip -= start
    oversized = longer_than(reading.spec.max_document_bytes, texts)
    problems = dict.fromkeys(oversized, reading.too_long()) | batch.problems
    bad = np.zeros(len(texts), np.bool_)
    stop = len(texts)
    if problems:
        bad[list(problems)] = True
        texts = null_where(texts, bad)
        if not reading.spec.skip_bad_rows:
            stop = min((row for row in problems if row >= start), default=stop)
    if start < stop:
        extra = {name: values[start:stop] for name, values in batch.extra.items()}
        boilerplate = None if batch.boilerplate is None else batch.boilerplate[start:stop]
        choices, others = dict(reading.choices), reading.passed_over
        yield Rows(texts[start:stop], extra, bad[start:stop], choices, boilerplate, others)
    if stop < len(texts):
        raise reading.error(
            batch.place(stop),
            f"{problems[stop]}\nTo leave such rows out and count them, set `skip_bad_rows`.",
        )


class ColumnsTaken:
    """Stops a source in which one file's text is a column that another has beside its text."""

    def __init__(self) -> None:
        self._first_with: dict[str, DataFile] = {}

    def add(self, file: DataFile, spec: ReadingSpec, choices: Mapping[str, str]) -> None:
        column = choices.get("column", "text")
        has_columns = format_name(file.name, spec) not in ("text", "markdown")
        if spec.column or column in self._first_with or not has_columns:
            return
        for earlier in self._first_with.items():
            for (taken, taker), (_, other) in permutations([earlier, (column, file)]):
                first = next(read_rows(other, spec, share=0), None)
                if first and has_column(taken, first.passed_over):
                    raise TopkError(
                        f"The text of {taker} would be its {taken!r}, but {other} has that column "
                        f"beside its text.\nSet the source's `column` to {taken} if it is the text "
                        "of both. Otherwise leave a file out, or make it a source of its own."
                    )
        self._first_with[column] = file
