"""Stories whose fate depends on all those before them, through deduplication or a quota.

Workers rewrite ranges side by side and park the results in scratch files. The main process sees
only a hash and a size for each story, and chooses in reading order. Workers then write the chosen.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.packing.stories import read_texts
from topk_assets.sources import RowRange
from topk_assets.stages.build import Build
from topk_assets.stages.rewriting import DUPLICATE, KEPT_SCHEMA, Rewriting
from topk_assets.text.columns import Array, Texts
from topk_assets.text.seen import Seen, hash_texts

Measure = Callable[[Texts], Array]


@dataclass(frozen=True)
class Chosen:
    parked: Path
    rows: Array  # which of the parked stories, as a mask
    first_id: int = 0

    def read(self) -> Iterator[pa.RecordBatch]:
        done = 0
        with pa.OSFile(str(self.parked)) as file:
            for stories in pa.ipc.open_stream(file):
                chosen = stories.filter(self.rows[done : done + len(stories)])
                yield chosen.set_column(0, "id", pc.add(chosen["id"], self.first_id))
                done += len(stories)


@dataclass(frozen=True)
class Candidates:
    """One entry for each row. A dropped row's hash and size are 0."""

    parked: Path
    is_parked: Array
    verdicts: Array
    held_out: Array
    hashes: Array
    sizes: Array

    def without_copies(self, seen: Seen | None, rewriting: Rewriting) -> Self:
        if seen is None:
            return self
        copies = np.flatnonzero(self.is_parked)[seen.find_copies(self.hashes[self.is_parked])]
        verdicts, sizes = self.verdicts.copy(), self.sizes.copy()
        verdicts[copies], sizes[copies] = rewriting.verdicts.index(DUPLICATE), 0
        return replace(self, verdicts=verdicts, sizes=sizes)

    def choose(self, rows: int, seen: Seen | None, first_id: int = 0) -> Chosen:
        """Take what is kept of the first `rows` rows."""
        taken = (self.verdicts == 0) & (np.arange(len(self.verdicts)) < rows)
        if seen is not None:
            seen.add(self.hashes[taken])
        return Chosen(self.parked, taken[self.is_parked], first_id)


def park(rewriting: Rewriting, measure: Measure | None, task: tuple[RowRange, Path]) -> Candidates:
    rows, path = task
    count = rows.stop - rows.start
    verdicts, held_out = np.zeros(count, np.int16), np.zeros(count, np.bool_)
    hashes, sizes = np.zeros((count, 2), np.uint64), np.zeros(count, np.int64)
    options, done = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False), 0
    with path.open("wb") as file, pa.ipc.new_stream(file, KEPT_SCHEMA, options=options) as writer:
        for judged in rewriting.judge(rows):
            writer.write_batch(judged.stories)
            batch = slice(done, done := done + len(judged.verdicts))
            verdicts[batch], held_out[batch] = judged.verdicts, judged.held_out
            texts, kept = judged.stories["text"].cast(pa.large_string()), judged.verdicts == 0
            if rewriting.deduplicate:
                hashes[batch][kept] = hash_texts(texts)
            if measure:
                sizes[batch][kept] = measure(texts)
    return Candidates(path, verdicts == 0, verdicts, held_out, hashes, sizes)


def in_groups(every: list[Chosen], size: int) -> Iterator[list[Chosen]]:
    """`size` stories in each but the last, which is empty if there are none at all."""
    group, room = list[Chosen](), size
    for chosen in every:
        numbers = np.flatnonzero(chosen.rows)
        while len(numbers):
            if not room:
                yield group
                group, room = [], size
            mine, numbers = numbers[:room], numbers[room:]
            group.append(replace(chosen, rows=np.isin(np.arange(len(chosen.rows)), mine)))
            room -= len(mine)
    yield group


def write_chosen(
    rewriting: Rewriting, folder: Path, shard: tuple[str, list[Chosen]]
) -> dict[str, int]:
    key, group = shard
    return rewriting.write(folder, key, (stories for chosen in group for stories in chosen.read()))


def seen_in(build: Build, artifacts: Sequence[str], seen: Seen | None = None) -> Seen:
    """Add the stories of these artifacts, which are built, to `seen` or to a new one."""
    seen = seen or Seen(build.store.scratch())
    for hashes in build.workers.map(_hash_file, [*build.files_of(artifacts)]):
        seen.add(hashes)
    return seen


def _hash_file(path: Path) -> Array:
    return np.concatenate([np.zeros((0, 2), np.uint64), *map(hash_texts, read_texts(path))])
