"""Take stories from a source, in reading order, until they reach a quota.

What is taken never depends on estimates; they only decide how much is read in each round. A round
opens further files only if those already open will surely run short.
"""

import math
import shutil
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from topk_assets.engine.progress import Progress, track_files
from topk_assets.engine.workers import Workers
from topk_assets.recipe.source import Window
from topk_assets.sources.files import DataFile
from topk_assets.sources.rows import Chunk, ChunkSpan, Extraction, RowRange, extract
from topk_assets.sources.source import RowsRead, Source
from topk_assets.stories.documents import Drops, zero_counts
from topk_assets.stories.judge import InOrder, Judge, Measure
from topk_assets.stories.parking import Chosen, Parked, in_groups, park_all, write_shard

_MOST_OPEN = 256
_MOST_GROWTH = 32  # a round reads at most this many times what its estimate rests on
_MARGIN = 1.1


@dataclass
class _File:
    extraction: Extraction  # its `after` holds the chunks read so far
    waiting: deque[tuple[Chunk, int, Parked]] = field(default_factory=deque)  # with its first row
    rows: int = 0  # extracted so far
    taken: int = 0

    @property
    def parked(self) -> int:
        return sum(int(each.unsigned.sizes.sum()) for *_, each in self.waiting)

    @property
    def is_read(self) -> bool:
        return any(chunk.is_last for chunk in self.extraction.after[-1:])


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
    _bytes_read: int = 0
    _position: int = 0  # rows extracted so far. It is exact if one file is open at a time.
    _best_yield: float | None = None  # of a whole file, for each of its bytes

    def take(self, files: Iterable[DataFile], window: Window, unit: str = "tokens") -> None:
        """A source's own validation split counts toward no quota, so all of it is taken."""
        self.counts.update(zero_counts(self.judge.reasons))
        upcoming, queue = iter(files), deque[_File]()
        quota, cap = (math.inf, math.inf) if window.held_out else (self.quota, self.cap)
        self._position = 0
        doing, total = f"taking {self.source.spec.label}", quota if quota < math.inf else None
        with Progress(doing, total, unit, lambda: self.taken):
            while self.taken < quota and self._position < window.stop:
                wanted = self._open(queue, upcoming, quota, cap)
                if not wanted:
                    break
                self._read(wanted, window)
                while queue and self.taken < quota and self._consume(queue[0], quota, cap):
                    queue.popleft()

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

    def _open(
        self, queue: deque[_File], upcoming: Iterator[DataFile], quota: float, cap: float
    ) -> list[tuple[_File, float]]:
        """The files to read in this round, each with the most that is wanted of it."""
        wanted, lacking = [], quota - self.taken
        for number in range(1 if self.source.spec.has_rows else _MOST_OPEN):
            if number == len(queue):
                found = next(upcoming, None)
                if found is None:
                    break
                queue.append(_File(self.source.extraction(found)))
            file = queue[number]
            amount = min(lacking, cap - file.taken) - file.parked
            if amount >= 0 and not file.is_read:
                wanted.append((file, amount))
            if quota < math.inf:
                whole = (self._best_yield or math.inf) * max(file.extraction.file.size, 1) * _MARGIN
                lacking -= min(cap, whole if whole > file.taken else math.inf) - file.taken
                if lacking <= 0:
                    break
        return wanted

    def _bytes_for(self, amount: float) -> float:
        if amount == math.inf:
            return amount
        estimate = (amount + 1) * _MARGIN * self._bytes_read / (self.taken or 1)
        return max(min(estimate, _MOST_GROWTH * self._bytes_read), 1)

    def _read(self, wanted: list[tuple[_File, float]], window: Window) -> None:
        skip, left = window.start - self._position, window.stop - self._position
        extractions = [
            replace(file.extraction, rows=skip)
            if skip > 0
            else replace(file.extraction, rows=left, size=self._bytes_for(amount))
            for file, amount in wanted
        ]
        found: list[tuple[_File, Chunk]] = []
        for (file, _), chunks in zip(wanted, extract(self.workers, extractions), strict=True):
            file.extraction = replace(file.extraction, after=(*file.extraction.after, *chunks))
            found += ((file, chunk) for chunk in chunks)
        ranges, first_rows = [], []
        for file, chunk in found:
            low, high = np.clip(np.subtract(window[:2], self._position), 0, chunk.rows).astype(int)
            span = ChunkSpan(chunk, int(low), int(high - low))
            ranges.append(RowRange(0, span.rows, (span,), window.held_out))
            first_rows.append(file.rows + span.skip)
            file.rows += chunk.rows
            self._position += chunk.rows
        parked = park_all(self.workers, self.judge, ranges, self.scratch(), measure=self.measure)
        for (file, chunk), first_row, stories in zip(found, first_rows, parked, strict=True):
            file.waiting.append((chunk, first_row, stories))

    def _consume(self, file: _File, quota: float, cap: float) -> bool:
        """Take what was read of the file. True once no more of it is wanted."""
        while file.waiting:
            chunk, first_row, parked = file.waiting.popleft()
            choices = self.choices.setdefault(file.extraction.file, dict(self.source.choices))
            choices.update(chunk.choices)
            self.source.columns_taken.add(file.extraction.file, self.source.spec, choices)
            candidates = parked.candidates
            choice = self.order.choose(candidates, quota=quota - self.taken, cap=cap - file.taken)
            rows, first_id = len(choice.reasons), self.counts["read"]
            self.chosen.append(parked.chosen(choice, first_id))
            parked.account(choice, self.counts, self.drops, shift=first_id)
            read = self.counts["read"] - first_id
            self.rows_read.add(
                file.extraction.file, first_id=first_id, first_row=first_row, rows=read
            )
            file.taken, self.taken = file.taken + choice.size, self.taken + choice.size
            self._bytes_read += chunk.size * rows // max(len(candidates.reasons), 1)
            if self.taken >= quota:
                return True
            if rows < len(candidates.reasons):
                self.files_capped += 1
                return True
            if chunk.is_last:
                own_yield = file.taken / max(file.extraction.file.size, 1)
                self._best_yield = max(self._best_yield or 0, own_yield)
                return True
        return False


def _write_group(judge: Judge, folder: Path, shard: tuple[str, list[Chosen]]) -> Counter[str]:
    key, group = shard
    return write_shard(judge, folder, key, (part for chosen in group for part in chosen.read()))
