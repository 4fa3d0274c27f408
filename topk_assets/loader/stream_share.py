"""One rank's share of a source's training rows, which can be read from any place in it.

The files are laid end to end by their sizes, and cut into an equal stretch for each rank. Of a file
that a cut goes through, a rank gets its fraction of the rows: a range of them in Parquet, which can
be read from the middle, and rows spread evenly through any other format, which cannot.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, count, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.loader import stream_source
from topk_assets.loader.stream_source import StreamSource
from topk_assets.sources.chunks import ROWS, read_filtered
from topk_assets.sources.files import DataFile
from topk_assets.sources.formats import is_plain_parquet, parquet
from topk_assets.text.columns import Array

_MOST_RUNS = 16  # of one Parquet file, since each reads the footer again
_PARTS, _RUNS, _ROWS = range(3)  # what is shuffled


class Place(NamedTuple):
    lap: int = 0  # the times that the whole share has been read
    part: int = 0  # in that lap's order
    run: int = 0
    row: int = 0  # in the file


class _Part(NamedTuple):
    """Of the file's rows from `start` up to `stop`, the fraction from `low` up to `high`."""

    file: DataFile
    low: float
    high: float
    start: int = 0
    stop: float = math.inf


@dataclass
class Share:
    source: StreamSource
    seed: tuple[int, ...]
    rank: int
    world_size: int

    def portions(self, place: Place) -> Generator[tuple[Place, pa.RecordBatch], None, None]:
        """Shuffled rows without end, each lot with the place from which it would come again.

        Lots end at rows that depend on the texts alone, however a reader batches them.
        """
        for lap in count(place.lap):
            held, size = [pa.RecordBatch.from_pylist([], ROWS)], 0
            for (part, run), numbers, rows in self._rest_of_lap(place):
                sizes = np.asarray(pc.binary_length(rows["text"]).fill_null(0)) + 8
                while len(rows):
                    filled = size + np.cumsum(sizes)
                    taken = min(
                        int(filled.searchsorted(stream_source.PORTION_BYTES)) + 1, len(rows)
                    )
                    held.append(rows[:taken])
                    if (size := int(filled[taken - 1])) >= stream_source.PORTION_BYTES:
                        yield place, self._shuffled(held, place)
                        place = Place(lap, part, run, int(numbers[taken - 1]) + 1)
                        held, size = held[:1], 0
                    rows, numbers, sizes = rows[taken:], numbers[taken:], sizes[taken:]
            yield place, self._shuffled(held, place)
            place = Place(lap + 1)

    def _shuffled(self, held: list[pa.RecordBatch], place: Place) -> pa.RecordBatch:
        rows = pa.concat_batches(held)
        return rows.take(permutation(len(rows), *self.seed, _ROWS, *place))

    def _rest_of_lap(self, place: Place) -> Iterator[tuple[tuple[int, int], Array, pa.RecordBatch]]:
        """Batches, each after its part and run, and the numbers of its rows in their file."""
        order = permutation(len(self._parts), *self.seed, _PARTS, place.lap)
        for number in range(place.part, len(order)):
            runs = self._runs(self._parts[order[number]])
            shuffled = permutation(len(runs), *self.seed, _RUNS, place.lap, number)
            for turn in range(place.run if number == place.part else 0, len(runs)):
                run = runs[shuffled[turn]]
                if (number, turn) == (place.part, place.run):
                    run = run._replace(start=max(run.start, place.row))
                yield from (((number, turn), *read) for read in self._read(run))

    def _read(self, run: _Part) -> Iterator[tuple[Array, pa.RecordBatch]]:
        row = run.start
        for rows in self.source.read_file(run.file, skip=row) if row < run.stop else ():
            numbers = np.arange(row, row + len(rows))
            row += len(rows)
            spots = spread_evenly(numbers)
            is_ours = (numbers < run.stop) & (run.low <= spots) & (spots < run.high)
            yield numbers[is_ours], rows if is_ours.all() else rows.filter(is_ours)
            if row >= run.stop:
                return

    def _runs(self, part: _Part) -> list[_Part]:
        """A part of a Parquet file is cut between row groups, to be read in shuffled order."""
        if (groups := self._row_groups(part.file)) is None:
            return [part]
        rows = max(min(part.stop, sum(groups)) - part.start, 0)
        start, stop = (part.start + int(rows * edge) for edge in (part.low, part.high))
        cuts = [start, *(row for row in accumulate(groups) if start < row < stop)]
        cuts = [*cuts[:: math.ceil(len(cuts) / _MOST_RUNS)], stop]
        return [_Part(part.file, 0, 1, *bounds) for bounds in pairwise(cuts)]

    @cached_property
    def _parts(self) -> list[_Part]:
        if self.source.spec.has_rows:
            return list(self._parts_of_windows())
        # Counted in bytes times ranks, so that every cut is a whole number.
        sizes = [max(file.size, 1) * self.world_size for file in self.source.files]
        low, high = (rank * sum(sizes) // self.world_size for rank in (self.rank, self.rank + 1))
        return [
            _Part(file, max((low - at) / size, 0), min((high - at) / size, 1))
            for file, size, at in zip(
                self.source.files, sizes, accumulate([0, *sizes]), strict=False
            )
            if at < high and low < at + size
        ]

    def _parts_of_windows(self) -> Iterator[_Part]:
        """Sizes do not tell how much of a file `rows` takes, so all ranks share every file."""
        low, high = self.rank / self.world_size, (self.rank + 1) / self.world_size
        windows = [window for window in self.source.spec.windows if not window.held_out]
        first = 0
        for file in self.source.files:
            rows = math.inf if file is self.source.files[-1] else self._count_rows(file)
            for start, stop, _ in windows:
                if start < first + rows and first < stop:
                    yield _Part(file, low, high, max(start - first, 0), stop - first)
            if first + rows >= windows[-1].stop:
                return
            first += int(rows)

    def _count_rows(self, file: DataFile) -> int:
        if (groups := self._row_groups(file)) is not None:
            return sum(groups)
        return sum(len(rows) for rows, _ in read_filtered(file, self.source.spec, share=0))

    def _row_groups(self, file: DataFile) -> list[int] | None:
        """The rows of each, if the file can be read from its middle."""
        spec = self.source.spec
        return parquet.group_rows(file, spec) if is_plain_parquet(file.name, spec) else None


def spread_evenly(numbers: Array) -> Array:
    """Fractions from 0 up to 1, which any run of numbers covers evenly: the golden ratio's.

    >>> spread_evenly(np.arange(5)).round(2).tolist()
    [0.0, 0.62, 0.24, 0.85, 0.47]
    """
    return np.asarray(((numbers.astype(np.uint64) * 0x9E3779B97F4A7C15) >> 11) / (1 << 53))


def permutation(size: int, *seed: int) -> Array:
    """By `RandomState`, whose numbers are frozen across versions."""
    if size < 2:  # seeding would be most of the time for a source of small files
        return np.arange(size)
    return np.random.RandomState(np.random.MT19937(seed)).permutation(size)
