"""The one sampler: rows from across a whole source, the same in every run.

Rows are put in an order that steps through them by the golden ratio, so that any start of that
order covers them evenly. A sample is such a start, and one that falls short goes on from there.
The steps are between short runs of rows, so that most of a large file is never decoded.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from topk_assets.engine.errors import explain_unreadable
from topk_assets.engine.texts import Array
from topk_assets.engine.workers import Workers
from topk_assets.sources.rows import Chunk, ChunkSpan, RowRange, extract, pieces_of
from topk_assets.sources.source import Source, walk

RUNS = 512  # the places that a sample comes from, if it has as many rows
LARGE_BYTES = 1 << 30  # of a source's files
_FILES = 32  # that stand for a large source
_BYTES_A_ROW = 1000  # a guess
_GOLDEN = (math.sqrt(5) - 1) / 2

Item = TypeVar("Item")


def spread(total: int, stop: int, *, start: int = 0, run: int = 1) -> Array:
    """The numbers below `total` that have the places from `start` to `stop` in the order, sorted.

    >>> spread(100, 4).tolist(), spread(100, 6, start=4).tolist(), spread(100, 4, run=2).tolist()
    ([9, 27, 50, 68], [45, 86], [8, 9, 50, 51])
    """
    runs, places = total // run, np.arange(min(start, total), min(stop, total))
    steps = (n for n in count(max(int(runs * _GOLDEN) - 4, 1)) if math.gcd(n, max(runs, 1)) == 1)
    step = min(islice(steps, 8), key=lambda n: _unevenness(runs, n))
    moved = (runs // 2 + places // run * step) % max(runs, 1) * run + places % run
    return np.sort(np.where(places < runs * run, moved, places))  # a last short run comes last


def _unevenness(total: int, step: int) -> int:
    """A large term in their continued fraction means that the steps land in clumps for a while."""
    return total // step + _unevenness(step, total % step) if step else 0


def some_of(items: Sequence[Item], size: int) -> list[Item]:
    return [items[number] for number in spread(len(items), size)]


@dataclass
class Sampler:
    ranges: Sequence[RowRange]
    run: int = 1
    drawn: int = 0

    @classmethod
    def for_size(cls, ranges: Sequence[RowRange], size: int) -> "Sampler":
        return cls(ranges, max(size // RUNS, 1))

    @property
    def left(self) -> int:
        return sum(rows.count for rows in self.ranges) - self.drawn

    def draw(self, size: int) -> list[RowRange]:
        """The next `size` rows, or all that are left, in reading order."""
        total = self.drawn + self.left
        picks = spread(total, self.drawn + size, start=self.drawn, run=self.run)
        self.drawn += len(picks)
        sizes = [rows.count for rows in self.ranges]
        return [self.ranges[number].take(own) for number, own in pieces_of(sizes, picks)]


def sample_stories(
    files: Sequence[Path], size: int, columns: Sequence[str], runs: int = RUNS
) -> Iterator[tuple[Path, pa.Table]]:
    """`size` rows of these story files, a row group's at a time."""
    groups: list[tuple[Path, int, int]] = []
    for path in files:
        with explain_unreadable(path, "Build the folder again."):
            footer = pq.read_metadata(path)
        groups += ((path, n, footer.row_group(n).num_rows) for n in range(footer.num_row_groups))
    sizes = [rows for *_, rows in groups]
    for number, picks in pieces_of(sizes, spread(sum(sizes), size, run=max(size // runs, 1))):
        path, group, _ = groups[number]
        with explain_unreadable(path, "Build the folder again."), pq.ParquetFile(path) as file:
            table = file.read_row_group(group, list(columns), use_threads=False)
        yield path, table.take(picks)


def sample_texts(files: Sequence[Path], size: int) -> Iterator[str]:
    for _, table in sample_stories(files, size, ["text"]):
        yield from table["text"].to_pylist()


def is_large(source: Source) -> bool:
    """Too large to be read for a sample alone. Only the largest are listed lazily."""
    files = source.listing.files
    return not isinstance(files, list) or sum(file.size for file in files) > LARGE_BYTES


def across_files(
    source: Source, workers: Workers, *, rows: float = math.inf, size: float = math.inf
) -> list[RowRange]:
    """What stands for a large source: `rows` rows or `size` bytes, from the starts of its files.

    A file's part goes by its size. A lazy listing is spread over its folders already.
    """
    if source.spec.has_rows:  # they are counted through the files, so none can be passed over
        return training_rows(source, workers, rows=min(rows, size / _BYTES_A_ROW))
    listed = source.listing.files
    files = listed if isinstance(listed, list) else list(islice(listed, _FILES))
    is_capped = bool(source.spec.per_shard_cap_tokens)
    sizes = [_FILES if is_capped else max(file.size, _FILES) for file in files]
    parts = {n: len(own) / _FILES for n, own in pieces_of(sizes, spread(sum(sizes), _FILES))}
    extractions = [
        replace(source.extraction(files[n]), rows=rows * part, size=size * part)
        for n, part in parts.items()
    ]
    found = zip(extractions, extract(workers, extractions), strict=True)
    held_out = source.spec.windows[0].held_out
    return [_joined(_opening(chunks, e.rows, e.size), held_out) for e, chunks in found]


def training_rows(
    source: Source,
    workers: Workers,
    *,
    rows: float = math.inf,
    size_of_each: float = math.inf,
) -> list[RowRange]:
    """All of them, or at least the first `rows`, from the chunks that a mix reads."""
    windows = [window for window in source.spec.windows if not window.held_out]
    if not windows:
        return []
    rows = min(windows[-1].stop, windows[-1].start + rows)
    size = math.inf if source.spec.has_rows or rows < math.inf else size_of_each
    spans: list[ChunkSpan] = []
    files = source.listing.files
    for found in walk(source, partial(extract, workers), files, rows, size_of_each=size):
        chunks = [span.chunk for span in found.spans if isinstance(span, ChunkSpan)]
        spans += _opening(chunks, rows, size)
        rows -= found.rows
    whole = _joined(spans, windows[0].held_out)
    return [whole.range(start, int(min(stop, whole.stop))) for start, stop, _ in windows]


def bytes_in(spans: Iterable[object]) -> float:
    """An estimate, where a span is part of a chunk."""
    chunks = (span for span in spans if isinstance(span, ChunkSpan) and span.rows)
    return sum(span.chunk.size * span.rows / span.chunk.rows for span in chunks)


def _opening(chunks: Iterable[Chunk], rows: float, size: float) -> list[ChunkSpan]:
    spans = []
    for chunk in chunks:
        fitting = size * chunk.rows / chunk.size if chunk.size else math.inf
        taken = math.ceil(min(chunk.rows, rows, fitting))
        if taken > 0:
            spans.append(ChunkSpan(chunk, 0, taken))
        rows, size = rows - chunk.rows, size - chunk.size
    return spans


def _joined(spans: Sequence[ChunkSpan], held_out: bool | None) -> RowRange:
    return RowRange(0, sum(span.rows for span in spans), tuple(spans), held_out)
