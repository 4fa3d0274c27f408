"""Find the validation rows that are also in training, in one pass over the story files.

A row has leaked if a training row has the same final text, or if its whole story, before the
rewrite, nearly copies a training story. Only training stories that share enough runs of words with
validation are signed, so the pass costs little more than reading the files.
"""

import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from topk_assets.progress import track_files
from topk_assets.selection.guard import KNOWN_BYTES, LEAK_THRESHOLD
from topk_assets.selection.known_runs import KnownRuns
from topk_assets.selection.similar import (
    MOST_COMPARED,
    NO_SIGNATURES,
    SharedSimilar,
    Similar,
    read_signatures,
    runs_of,
    sign,
    sign_runs,
)
from topk_assets.text.columns import Array, Texts, hash_texts
from topk_assets.text.story_files import read_texts
from topk_assets.workers import Workers

IN_TRAINING, NEAR_TRAINING = "in_training", "near_training"
LEAK_REASONS = {
    IN_TRAINING: "It was drawn for validation, and training has the same final text.",
    NEAR_TRAINING: "It was drawn for validation, and nearly copies a training story.",
}
_NO_HASHES = np.zeros(0, np.uint64)


class StoryFile(NamedTuple):
    path: Path
    signatures: Path | None = None  # of its whole stories, if it holds only passages of them


class Leaks(NamedTuple):
    """Of one validation file."""

    is_equal: Array  # for each row
    is_near: Array  # for each row


class _HeldOut(NamedTuple):
    hashes: Array  # for each row
    stories: Array  # for each row, the number of its story
    signatures: Array  # for each story


class _Index(NamedTuple):
    hashes: Path  # sorted
    similar: SharedSimilar
    known: KnownRuns


def find_leaks(
    workers: Workers, scratch: Path, train: Sequence[StoryFile], validation: Sequence[StoryFile]
) -> list[Leaks]:
    held_out = [*workers.map(_describe, validation)]
    hashes = np.unique(np.concatenate([_NO_HASHES, *(each.hashes for each in held_out)]))
    signatures = np.concatenate([NO_SIGNATURES, *(each.signatures for each in held_out)])
    is_equal, is_near = np.zeros(len(hashes), np.bool_), np.zeros(len(signatures), np.bool_)
    while len(left := np.flatnonzero(~is_near)):
        # In a worker, which has loaded Numba already.
        [index] = workers.map(partial(_index, scratch, validation), [(hashes, signatures[left])])
        found = workers.map(partial(_search, index), train)
        for equal, near in track_files(found, "looking for leaks", len(train)):
            is_equal[equal], is_near[left[near]] = True, True
        if is_near[left].sum() < MOST_COMPARED:  # more can hide others behind them
            break
    leaks, first = [], 0
    for each in held_out:
        equal = is_equal[np.searchsorted(hashes, each.hashes)]
        leaks.append(Leaks(equal, is_near[first + each.stories]))
        first += len(each.signatures)
    return leaks


def _describe(file: StoryFile) -> _HeldOut:
    hashes = np.concatenate([_NO_HASHES, *map(_hashes_of, read_texts(file.path))])
    if not file.signatures:
        signatures = np.concatenate([NO_SIGNATURES, *map(sign, _originals(file))])
        return _HeldOut(hashes, np.arange(len(hashes)), signatures)
    with pq.ParquetFile(file.path) as parquet:
        ids = parquet.read(["id"], use_threads=False)["id"].to_numpy()
    stories = np.unique(ids, return_inverse=True)[1]
    return _HeldOut(hashes, stories, read_signatures(file.signatures))


def _index(scratch: Path, validation: Sequence[StoryFile], task: tuple[Array, Array]) -> _Index:
    (hashes, signatures), folder = task, Path(tempfile.mkdtemp(dir=scratch))  # it may run twice
    np.save(folder / "hashes.npy", hashes)
    (similar := Similar(folder, LEAK_THRESHOLD)).add(signatures)
    whole = [file for file in validation if not file.signatures]
    runs = map(runs_of, chain.from_iterable(map(_originals, whole)))
    size = sum(file.path.stat().st_size for file in whole)  # which is 10 bits or more a run
    known = KnownRuns.write(folder / "runs", runs, max(size, KNOWN_BYTES))
    return _Index(folder / "hashes.npy", similar.shared(), known)


def _search(index: _Index, file: StoryFile) -> tuple[Array, Array]:
    """The numbers of the hashes and of the signatures that this training file matches."""
    held_out = np.load(index.hashes, mmap_mode="r")
    own = np.sort(np.concatenate([_NO_HASHES, *map(_hashes_of, read_texts(file.path))]))
    nearest = np.searchsorted(held_out, own) % len(held_out)
    equal = np.unique(nearest[held_out[nearest] == own])
    if file.signatures:
        return equal, index.similar.near_any([read_signatures(file.signatures)])
    # A story is no more similar to one held-out story than it is contained in all of them.
    candidates = index.known.holding(map(runs_of, _originals(file)), LEAK_THRESHOLD)
    return equal, index.similar.near_any(map(sign_runs, candidates))


def _hashes_of(texts: Texts) -> Array:
    return hash_texts(texts)[:, 0]


def _originals(file: StoryFile) -> Iterator[Texts]:
    """Each story before the rewrite."""
    with pq.ParquetFile(file.path) as parquet:
        for group in range(parquet.num_row_groups):
            texts = parquet.read_row_group(group, columns=["original"], use_threads=False)[0]
            if texts.null_count:  # nothing was rewritten
                texts = parquet.read_row_group(group, columns=["text"], use_threads=False)[0]
            yield pc.cast(texts.combine_chunks(), pa.large_string())
