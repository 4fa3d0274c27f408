"""Count the validation stories that have a near copy in training, from the story files."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from topk_assets.progress import track_files
from topk_assets.selection.guard import LEAK_THRESHOLD
from topk_assets.selection.known_runs import KnownRuns
from topk_assets.selection.similar import (
    NO_SIGNATURES,
    SharedSimilar,
    Similar,
    runs_of,
    sign,
    sign_runs,
)
from topk_assets.text.columns import Array, Texts
from topk_assets.text.story_files import read_texts
from topk_assets.workers import Workers


def count_leaks(
    workers: Workers, scratch: Path, train: Sequence[Path], validation: Sequence[Path]
) -> int:
    signatures = np.concatenate([NO_SIGNATURES, *workers.map(_sign_file, validation)])
    if not len(signatures):
        return 0
    # In a worker, which has loaded Numba already.
    [(index, known)] = workers.map(partial(_index, scratch, validation), [signatures])
    has_leaked = np.zeros(len(signatures), np.bool_)
    found = workers.map(partial(_near_file, index, known), train)
    for numbers in track_files(found, "looking for leaks", len(train)):
        has_leaked[numbers] = True
    return int(has_leaked.sum())


def _sign_file(path: Path) -> Array:
    return np.concatenate([NO_SIGNATURES, *map(sign, _originals(path))])


def _index(
    scratch: Path, validation: Sequence[Path], signatures: Array
) -> tuple[SharedSimilar, KnownRuns]:
    folder = Path(tempfile.mkdtemp(dir=scratch))  # it may run twice
    (index := Similar(folder, LEAK_THRESHOLD)).add(signatures)
    stories = chain.from_iterable(map(_originals, validation))
    size = sum(path.stat().st_size for path in validation)  # which is 10 bits or more a run
    return index.shared(), KnownRuns.write(folder / "runs", map(runs_of, stories), size)


def _near_file(validation: SharedSimilar, known: KnownRuns, path: Path) -> Array:
    """A story is no more similar to one held-out story than it is contained in all of them."""
    candidates = known.holding(map(runs_of, _originals(path)), LEAK_THRESHOLD)
    return validation.near_any(map(sign_runs, candidates))


def _originals(path: Path) -> Iterator[Texts]:
    """Each story before the rewrite. Of one that was cut, its passages, joined."""
    with pq.ParquetFile(path) as file:
        if not file.num_row_groups:
            return
        if file.read_row_group(0, columns=["original"], use_threads=False)[0].null_count:
            yield from read_texts(path)  # nothing was rewritten
            return
        waiting = pa.table({"id": pa.array([], pa.int64()), "original": pa.array([], pa.string())})
        for group in range(file.num_row_groups):
            rows = file.read_row_group(group, columns=waiting.column_names, use_threads=False)
            rows = pa.concat_tables([waiting, rows])
            edges = np.flatnonzero(np.diff(np.asarray(rows["id"]), prepend=-1, append=-1))
            if group + 1 < file.num_row_groups:  # the last story may go on there
                edges, waiting = edges[:-1], rows[edges[-2] :]
            stories = pa.ListArray.from_arrays(edges, rows["original"].combine_chunks())
            yield pc.binary_join(stories, " ").cast(pa.large_string())
