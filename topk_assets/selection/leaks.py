"""Count the validation stories that have a near copy in training, from the story files."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from topk_assets.progress import track_files
from topk_assets.selection.guard import LEAK_THRESHOLD
from topk_assets.selection.similar import NO_SIGNATURES, SharedSimilar, Similar, sign
from topk_assets.text.columns import Array, Texts
from topk_assets.workers import Workers


def count_leaks(
    workers: Workers, scratch: Path, train: Sequence[Path], validation: Sequence[Path]
) -> int:
    signatures = np.concatenate([NO_SIGNATURES, *workers.map(_sign_file, validation)])
    if not len(signatures):
        return 0
    # In a worker, which has loaded Numba already.
    [index] = workers.map(partial(_index, scratch), [signatures])
    has_leaked = np.zeros(len(signatures), np.bool_)
    found = workers.map(partial(_near_file, index), train)
    for numbers in track_files(found, "looking for leaks", len(train)):
        has_leaked[numbers] = True
    return int(has_leaked.sum())


def _sign_file(path: Path) -> Array:
    return np.concatenate([NO_SIGNATURES, *map(sign, _originals(path))])


def _index(scratch: Path, signatures: Array) -> SharedSimilar:
    index = Similar(Path(tempfile.mkdtemp(dir=scratch)), LEAK_THRESHOLD)  # it may run twice
    index.add(signatures)
    return index.shared()


def _near_file(validation: SharedSimilar, path: Path) -> Array:
    return validation.near_any(map(sign, _originals(path)))


def _originals(path: Path) -> Iterator[Texts]:
    """Each story before the rewrite. Of one that was cut, its passages, joined."""
    with pq.ParquetFile(path) as file:
        waiting = pa.table({"id": pa.array([], pa.int64()), "text": pa.array([], pa.string())})
        for group in range(file.num_row_groups):
            rows = file.read_row_group(group, columns=["id", "original"], use_threads=False)
            if rows["original"].null_count:  # nothing was rewritten
                rows = file.read_row_group(group, columns=["id", "text"], use_threads=False)
            rows = pa.concat_tables([waiting, rows.rename_columns(waiting.column_names)])
            edges = np.flatnonzero(np.diff(np.asarray(rows["id"]), prepend=-1, append=-1))
            if group + 1 < file.num_row_groups:  # the last story may go on there
                edges, waiting = edges[:-1], rows[edges[-2] :]
            stories = pa.ListArray.from_arrays(edges, rows["text"].combine_chunks())
            yield pc.binary_join(stories, " ").cast(pa.large_string())
