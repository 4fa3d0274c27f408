"""The steps of one rank of a stream, when ranks share the work.

How many tokens a share holds is unknown until it is encoded. So a rank's stream has no end, and an
epoch is a set number of its steps: no rank can run out before another. Steps come in rounds, each
of which is a buffer of blocks that is shuffled on its own. To resume is to make one round again.
"""

import logging
import math
import weakref
from collections import Counter, deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, count, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from topk_assets.engine.errors import TopkError
from topk_assets.engine.texts import Array
from topk_assets.loader import stream_read
from topk_assets.loader.stream_read import Encode, EncodedPortion, Portion, StreamSource
from topk_assets.sources.files import DataFile
from topk_assets.sources.formats import is_plain_parquet, parquet
from topk_assets.sources.rows import ROWS, read_filtered

log = logging.getLogger(__name__)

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
    """One rank's share of a source's training rows, which can be read from any place in it.

    The files are laid end to end by their sizes, and cut into an equal stretch for each rank. Of a
    file that a cut goes through, a rank gets its fraction of the rows: a range of them in Parquet,
    which can be read from the middle, and rows spread evenly through any other format.
    """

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
                    taken = min(int(filled.searchsorted(stream_read.PORTION_BYTES)) + 1, len(rows))
                    held.append(rows[:taken])
                    size = int(filled[taken - 1])
                    if size >= stream_read.PORTION_BYTES:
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
        groups = self._row_groups(part.file)
        if groups is None:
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
        groups = self._row_groups(file)
        if groups is not None:
            return sum(groups)
        return sum(len(rows) for rows, _ in read_filtered(file, self.source.spec, share=0))

    def _row_groups(self, file: DataFile) -> list[int] | None:
        """The rows of each, if the file can be read from its middle."""
        spec = self.source.spec
        return parquet.group_rows(file, spec) if is_plain_parquet(file.name, spec) else None


class Cursor(NamedTuple):
    place: Place | None = None  # of the portion that is being used
    offset: int = 0  # the ids used of that
    used: int = 0  # the ids used in all
    counts: Mapping[str, int] = {}  # of all portions so far, that one included

    @property
    def passes(self) -> int:
        """Those over the share that have begun."""
        return self.place.lap + 1 if self.place else 0


class Blend:
    """Blocks from a rank's shares of the sources, in the proportions of their weights.

    Each source is one endless run of ids, with a cursor. A block is cut from one source, which its
    number alone decides. So the cursors are all that it takes to go on from a draw.
    """

    def __init__(self, shares: Sequence[Share], cursors: Sequence[Cursor], encode: Encode) -> None:
        self.cursors, self._shares = list(cursors), shares
        readers = [
            share.portions(cursor.place or Place())
            for share, cursor in zip(shares, cursors, strict=True)
        ]
        self._asked = [deque[Place]() for _ in shares]  # of portions that are read but not yet used
        self._ready = [deque[EncodedPortion]() for _ in shares]
        self._ids: list[Array | None] = [None] * len(shares)
        self._encoded = encode(_read_ahead(shares, readers, self._asked))
        for reader in readers:  # it must close its file before Python's exit takes pyarrow apart
            weakref.finalize(self, reader.close)

    def draws(
        self, first: int, weights: Sequence[float], shape: tuple[int, int]
    ) -> Iterator[tuple[Array, list[Cursor]]]:
        """Blocks in that shape, without end, each lot with the cursors after it."""
        (rows, seq_len), edges = shape, np.cumsum(weights)[:-1]
        apart = self._shares[0].rank << 40  # so that ranks take a rare source at different times
        for draw in count(first):
            sources = edges.searchsorted(
                spread_evenly(apart + draw * rows + np.arange(rows)), "right"
            )
            wanted = enumerate((np.bincount(sources) * seq_len).tolist())
            ids = [piece for source, size in wanted for piece in self._take(source, size)]
            yield np.concatenate(ids).reshape(shape), list(self.cursors)

    def _take(self, source: int, size: int) -> Iterator[Array]:
        while size:
            ids, (place, offset, used, counts) = self._ids[source], self.cursors[source]
            if ids is None or offset >= len(ids):
                self._ids[source] = self._advance(source)
                continue
            piece = ids[offset : offset + size]
            yield piece
            self.cursors[source] = Cursor(place, offset + len(piece), used + len(piece), counts)
            size -= len(piece)

    def _advance(self, source: int) -> Array:
        """To the next portion that has any ids."""
        cursor, share = self.cursors[source], self._shares[source]
        counts = Counter(cursor.counts)
        while True:
            while not self._ready[source]:
                portion = next(self._encoded)
                self._ready[portion.source].append(portion)
            place, portion = self._asked[source].popleft(), self._ready[source].popleft()
            if place.lap > cursor.passes:
                raise TopkError(
                    f"Rank {share.rank} of {share.world_size} has no training document in its "
                    f"share of {share.source.spec.shown_path}: {dict(counts)}.\n"
                    "Give more text, or use fewer ranks."
                )
            if place == cursor.place:  # on resuming: it is counted already, and partly used
                return portion.ids
            counts.update(portion.counts)
            if len(portion.ids):
                self.cursors[source] = Cursor(place, 0, cursor.used, dict(counts))
                return portion.ids


def _read_ahead(
    shares: Sequence[Share],
    readers: Sequence[Iterator[tuple[Place, pa.RecordBatch]]],
    asked: Sequence[deque[Place]],
) -> Iterator[Portion]:
    """Always from the source with the fewest portions waiting, so one set of workers serves all."""
    while True:
        source = min(range(len(asked)), key=lambda number: len(asked[number]))
        place, rows = next(readers[source])
        asked[source].append(place)
        yield Portion(rows, shares[source].source.spec.windows[0].held_out, source)


class Round(NamedTuple):
    first: int  # its first step, counted through all epochs
    cursors: list[Cursor]  # before it
    digest: str  # of its blocks


_Step = tuple[Array, Round, list[Cursor]]  # its blocks, its round, and the cursors after that


@dataclass(frozen=True)
class Rounds:
    shares: Sequence[Share]
    weights: Sequence[float]
    seed: int
    shape: tuple[int, int]  # of a batch
    most_steps: int  # of a round
    epoch_steps: int

    def steps(self, start: Round | None, encode: Encode) -> Iterator[_Step]:
        """Without end, from that round or else from the very first."""
        first, cursors, _ = start or Round(0, [Cursor()] * len(self.shares), "")
        draws = Blend(self.shares, cursors, encode).draws(first, self.weights, self.shape)
        held = deque[tuple[Array, list[Cursor]]]()
        while True:
            steps = min(self.most_steps, self.epoch_steps - first % self.epoch_steps)
            held.extend(islice(draws, max(steps - len(held), 0)))
            after = held[steps - 1][1]
            blocks = np.concatenate([held.popleft()[0] for _ in range(steps)])
            made = Round(first, cursors, xxhash.xxh3_128_hexdigest(blocks.data))
            order = permutation(len(blocks), self.seed, self.shares[0].rank, first)
            for rows in order.reshape(steps, -1):
                yield blocks[rows], made, after
                if len(held) < self.most_steps:  # a step's worth at a time, so that none stalls
                    held.append(next(draws))
            first, cursors = first + steps, after


@dataclass
class SharedSteps:
    rounds: Rounds
    _round: Round | None = field(default=None, init=False)  # that of the last step handed over
    _reached: Sequence[Cursor] = field(default=(), init=False)  # at its end
    _paused: tuple[int, Iterator[_Step]] | None = field(default=None, init=False)

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter[str]()
        for share, cursor in zip(self.rounds.shares, self._reached, strict=False):
            counts.update(cursor.counts)
            counts[f"tokens_from_{share.source.spec.label}"] = cursor.used
            counts[f"passes_over_{share.source.spec.label}"] = cursor.passes
        return dict(counts)

    def save(self) -> dict[str, Any] | None:
        """As plain JSON."""
        if not self._round:
            return None
        cursors = [
            [place and list(place), offset, used, dict(counts)]
            for place, offset, used, counts in self._round.cursors
        ]
        return self._round._asdict() | {"cursors": cursors}

    def load(self, saved: dict[str, Any] | None) -> None:
        self._round, self._reached, self._paused = None, (), None
        if saved:
            cursors = [Cursor(place and Place(*place), *rest) for place, *rest in saved["cursors"]]
            self._round = Round(saved["first"], cursors, saved["digest"])

    def of(self, epoch: int, first: int, encode: Encode) -> Iterator[Array]:
        """From that step to the epoch's end."""
        wanted = epoch * self.rounds.epoch_steps + first
        stop = (epoch + 1) * self.rounds.epoch_steps
        if wanted == stop:
            return
        if not self._paused or self._paused[0] > wanted:
            self._paused = None  # its workers end before the next ones start
            known = self._round if self._round and self._round.first <= wanted else None
            self._paused = known.first if known else 0, self.rounds.steps(known, encode)
        skipped = wanted - self._paused[0]
        if skipped > self.rounds.most_steps:
            log.warning(
                "Reading %d steps to reach epoch %d, since each epoch goes on from the one before. "
                "Only load_state_dict can jump.",
                skipped,
                epoch,
            )
        while self._paused[0] < stop:
            # One that has raised must not be taken for one that can go on.
            (step, steps), self._paused = self._paused, None
            blocks, made, after = next(steps)
            if made is not self._round:
                self._enter(made, after)
            self._paused = step + 1, steps
            if step >= wanted:
                yield blocks

    def _enter(self, made: Round, after: list[Cursor]) -> None:
        if self._round and self._round.first == made.first and self._round.digest != made.digest:
            raise TopkError(
                "The blocks at the state's place are not those that it saw.\n"
                "Use the data and library versions that the run began with, or start without it."
            )
        for share, old, new in zip(self.rounds.shares, made.cursors, after, strict=True):
            if old.passes <= 1 < new.passes:
                log.warning(
                    "Rank %d has used all of its share of %s, and now repeats it.",
                    share.rank,
                    share.source.spec.shown_path,
                )
        self._round, self._reached = made, after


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
