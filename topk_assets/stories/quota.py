"""Take stories from across a source until they reach a quota.

Rows are drawn in the sampler's order, in rounds that each aim just short of the quota, so a sorted
source gives a fair share of each of its parts. A source that is too large to read for that is stood
for by the starts of files from across it. What is taken depends on the source's content alone.
"""

import math
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from topk_assets.engine.progress import Progress, track_files
from topk_assets.engine.texts import Array
from topk_assets.engine.workers import Workers
from topk_assets.recipe.source import Window
from topk_assets.sources import sampling
from topk_assets.sources.files import DataFile
from topk_assets.sources.rows import Chunk, ChunkSpan, Extraction, RowRange, extract, pieces_of
from topk_assets.sources.source import RowsRead, Source, walk
from topk_assets.stories.documents import Drops, zero_counts
from topk_assets.stories.judge import InOrder, Judge, Measure
from topk_assets.stories.parking import Chosen, Parked, in_groups, park_all, write_shard

_FILES = 32  # that are open at once, of a source that is read in part
_MOST_OPEN = 256  # if those are small
_TIMES_LARGE = 8  # a large source of few files is read whole up to this many times LARGE_BYTES
_MOST_GROWTH = 4  # a round draws at most this many times the rows that its estimate rests on
_AIM = 0.9  # of what is lacking, since a round that reaches the quota leaves out its last rows
_FEWEST_ROWS = 8  # in a round
_RUNS = 128  # of neighbouring rows in the first round. Later rounds have runs of that length.


def is_read_whole(source: Source) -> bool:
    """Under a quota or a cap. The starts of only a few files cannot stand for a source."""
    files = source.listing.files
    if not sampling.is_large(source):
        return True
    has_few = isinstance(files, list) and len(files) < _FILES / 2
    return has_few and sum(file.size for file in files) <= _TIMES_LARGE * sampling.LARGE_BYTES


@dataclass(eq=False)
class _File:
    extraction: Extraction  # its `after` holds the chunks read so far
    rows: int = 0  # in those
    taken: int = 0
    is_capped: bool = False

    @property
    def has_more(self) -> bool:
        return not (self.is_capped or any(chunk.is_last for chunk in self.extraction.after[-1:]))


class _Piece(NamedTuple):
    """Rows of one chunk. A pool is a list of pieces, from which rows are drawn."""

    file: _File
    first_row: int  # in the file
    span: ChunkSpan
    held_out: bool | None

    def rows(self, picks: Array) -> RowRange:
        return RowRange(0, self.span.rows, (self.span,), self.held_out).take(picks)


@dataclass
class Taking:
    """`quota` and the `cap` on each file are in the unit of `measure`, over training stories."""

    workers: Workers
    scratch: Callable[[], Path]
    source: Source
    judge: Judge
    measure: Measure
    order: InOrder
    quota: float = math.inf
    cap: float = math.inf

    chosen: list[Chosen] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    drops: Drops = field(default_factory=Drops)
    choices: dict[DataFile, dict[str, str]] = field(default_factory=dict)  # of the files read
    rows_read: RowsRead = field(default_factory=RowsRead)
    taken: int = 0
    files_capped: int = 0
    _bytes_a_row: float = 1

    def take(self, *, only_named: bool = False) -> None:
        """The validation rows that a source names count toward no quota, so all are taken."""
        self.counts.update(zero_counts(self.judge.reasons))
        training = [window for window in self.source.spec.windows if not window.held_out]
        total = self.quota if self.quota < math.inf else None
        with Progress(f"taking {self.source.spec.label}", total, "tokens", lambda: self.taken):
            if training and not only_named:
                for pool in self._pools(training):
                    self._draw(pool)
            for files, window in self.source.splits():
                if window.held_out:
                    self._take_all(self._read_in_order(files, [window], window.stop)[1])

    def write(self, folder: Path, shard_size: int) -> None:
        """Write what was taken as story shards, of which there is at least one."""
        groups = in_groups(self.chosen, shard_size)
        shards = [(f"{self.source.spec.label}-{n:05d}", group) for n, group in enumerate(groups)]
        (folder / "data").mkdir(exist_ok=True)
        written = self.workers.map(partial(_write_group, self.judge, folder), shards)
        for counts in track_files(written, f"writing {self.source.spec.label}", len(shards)):
            self.counts.update(counts)
        self.counts.update(self.drops.counts())
        self.drops.write(folder, self.source.spec.label)
        self.discard()

    def discard(self) -> None:
        """Delete the parked stories."""
        for scratch in {chosen.parked.parent for chosen in self.chosen}:
            shutil.rmtree(scratch)

    def _pools(self, windows: Sequence[Window]) -> Iterator[list[_Piece]]:
        """All the rows at once, or else ever more from the starts of files, while any lack."""
        files, last = self.source.listing.files, windows[-1]
        is_limited = min(self.quota, self.cap) < math.inf
        if not is_limited or last.stop < math.inf or is_read_whole(self.source):
            yield self._read_in_order(files, windows, last.stop)[1]
            return
        opened, pool = self._read_in_order(files, windows, last.start)  # to count off `rows`
        upcoming: Iterator[DataFile] = islice(files, len(opened), None)
        if isinstance(files, list):  # a lazy listing is spread over its folders already
            self.rows_read.update((file, []) for file in files)  # its table follows the listing
            upcoming = _from_across(list(upcoming))
        while self.taken < self.quota:
            wanted = self._bytes_for(self.quota - self.taken)
            opened = [file for file in opened if file.has_more]
            size = sum(file.extraction.file.size for file in opened)
            while len(opened) < (_MOST_OPEN if size < wanted else _FILES):
                if not (found := next(upcoming, None)):
                    break
                opened.append(_File(self.source.extraction(found)))
                size += found.size
            if not (opened or pool):
                return
            yield pool + self._read_on(opened, wanted / max(size, 1), last.held_out)
            pool = []

    def _read_in_order(
        self, files: Iterable[DataFile], windows: Sequence[Window], rows: float
    ) -> tuple[list[_File], list[_Piece]]:
        """The files with the first `rows` rows, and what was read of them inside the windows."""
        opened, pool, position = [], [], 0
        for found in walk(self.source, partial(extract, self.workers), files, rows):
            opened.append(file := _File(self.source.extraction(found.file)))
            chunks = [span.chunk for span in found.spans if isinstance(span, ChunkSpan)]
            for first_row, chunk in self._add_chunks(file, chunks):
                for start, stop, held_out in windows:
                    low = max(start - position, 0)
                    if (count := int(min(stop - position, chunk.rows)) - low) > 0:
                        span = ChunkSpan(chunk, low, count)
                        pool.append(_Piece(file, first_row + low, span, held_out))
                position += chunk.rows
        return opened, pool

    def _read_on(self, files: list[_File], share: float, held_out: bool | None) -> list[_Piece]:
        """That share of each file's size more, or as much as its cap lets it give."""
        extractions = []
        for file in files:
            part = share * max(file.extraction.file.size, 1)
            size = min(part, self._bytes_for(self.cap - file.taken))
            extractions.append(replace(file.extraction, size=size))
        return [
            _Piece(file, first_row, ChunkSpan(chunk, 0, chunk.rows), held_out)
            for file, chunks in zip(files, extract(self.workers, extractions), strict=True)
            for first_row, chunk in self._add_chunks(file, chunks)
        ]

    def _add_chunks(self, file: _File, chunks: list[Chunk]) -> Iterator[tuple[int, Chunk]]:
        """Each with its first row in the file."""
        file.extraction = replace(file.extraction, after=(*file.extraction.after, *chunks))
        self.rows_read.setdefault(file.extraction.file, [])
        choices = self.choices.setdefault(file.extraction.file, dict(self.source.choices))
        for chunk in chunks:
            choices.update(chunk.choices)
            self.source.columns_taken.add(file.extraction.file, self.source.spec, choices)
            yield file.rows, chunk
            file.rows += chunk.rows

    def _bytes_for(self, amount: float) -> float:
        """An estimate. The first is a byte for each token, which is hardly ever too much."""
        read = self.counts["read"]
        if not read or amount == math.inf:
            return max(amount, 1)
        return max(min(amount / max(self.taken, 1), _MOST_GROWTH) * read * self._bytes_a_row, 1)

    def _draw(self, pool: list[_Piece]) -> None:
        sizes, undrawn = [piece.span.rows for piece in pool], Counter[_File]()
        for piece in pool:
            undrawn[piece.file] += piece.span.rows
        total, drawn, run = sum(sizes), 0, 0
        if min(self.quota, self.cap) == math.inf or not total:
            return self._take_all(pool)
        self._bytes_a_row = max(sampling.bytes_in(piece.span for piece in pool) / total, 1)
        while drawn < total and self.taken < self.quota:
            giving = {file: rows for file, rows in undrawn.items() if rows and not file.is_capped}
            if not giving:
                return
            lacking = min(self.quota - self.taken, sum(self.cap - file.taken for file in giving))
            count = max(int(_AIM * self._bytes_for(lacking) / self._bytes_a_row), _FEWEST_ROWS)
            count = count * (total - drawn) // sum(giving.values())  # some fall on capped files
            run = run or max(min(count, total) // _RUNS, 1)
            picks = sampling.spread(total, drawn + count, start=drawn, run=run)
            drawn += len(picks)
            pieces = [(pool[number], own) for number, own in pieces_of(sizes, picks)]
            for piece, own in pieces:
                undrawn[piece.file] -= len(own)
            self._take([each for each in pieces if not each[0].file.is_capped])

    def _take_all(self, pool: list[_Piece]) -> None:
        self._take([(piece, np.arange(piece.span.rows)) for piece in pool])

    def _take(self, pieces: list[tuple[_Piece, Array]]) -> None:
        """Judge the picked rows of each piece, and choose among them in order."""
        ranges = [piece.rows(picks) for piece, picks in pieces]
        judged = park_all(self.workers, self.judge, ranges, self.scratch(), measure=self.measure)
        for (piece, picks), parked in zip(pieces, judged, strict=True):
            if piece.held_out:
                self._choose(piece, picks, parked, math.inf, math.inf)
            elif self.taken < self.quota and not piece.file.is_capped:
                room = self.cap - piece.file.taken
                self._choose(piece, picks, parked, self.quota - self.taken, room)

    def _choose(
        self, piece: _Piece, picks: Array, parked: Parked, quota: float, cap: float
    ) -> None:
        file, first_id = piece.file, self.counts["read"]
        choice = self.order.choose(parked.candidates, quota=quota, cap=cap)
        self.chosen.append(parked.chosen(choice, first_id))
        parked.account(choice, self.counts, self.drops, shift=first_id)
        file.taken, self.taken = file.taken + choice.size, self.taken + choice.size
        if choice.size < quota and len(choice.reasons) < len(parked.unsigned.reasons):
            file.is_capped, self.files_capped = True, self.files_capped + 1
        reached = piece.first_row + picks[: self.counts["read"] - first_id]
        for rows in np.split(reached, np.flatnonzero(np.diff(reached) > 1) + 1):
            if len(rows):
                where = {"first_id": first_id, "first_row": int(rows[0]), "rows": len(rows)}
                self.rows_read.add(file.extraction.file, **where)
                first_id += len(rows)


def _from_across(files: list[DataFile]) -> Iterator[DataFile]:
    for start in range(0, len(files), _FILES):
        yield from (files[n] for n in sampling.spread(len(files), start + _FILES, start=start))


def _write_group(judge: Judge, folder: Path, shard: tuple[str, list[Chosen]]) -> Counter[str]:
    key, group = shard
    return write_shard(judge, folder, key, (part for chosen in group for part in chosen.read()))
