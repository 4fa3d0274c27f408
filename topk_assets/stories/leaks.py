"""Finding the stories that are in both splits, before or after the story files are written.

A row has leaked if the other split has the same final text, or a near copy of its whole story
before the rewrite. `find_leaks` names the validation rows, mostly in one pass over the training
files. A `Guard` drops the training rows instead, as they are judged. Both sign only the stories
that share enough runs of words with validation, so they cost little more than reading.
"""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from topk_assets.engine.progress import track_files
from topk_assets.engine.story_files import hash_stories, read_groups, read_story_ids, texts_in
from topk_assets.engine.texts import Array, Texts, compiled, hash_texts
from topk_assets.engine.workers import Workers
from topk_assets.stories.copies import (
    MOST_COMPARED,
    NO_SIGNATURES,
    Hashes,
    SharedSimilar,
    Similar,
    are_crowded,
    are_in,
    mapped_zeros,
    read_signatures,
    runs_of,
    sign,
    sign_runs,
)

_SLOT_BITS = 12  # for telling a text's own runs apart
_LARGE_FILE, _FIRST_GROUPS = 8 << 20, 4

# Below the usual 0.8, which a story of 40 words misses if one of them is changed.
LEAK_THRESHOLD = 0.6
# At this similarity, signatures reach that threshold less than once in 100 million pairs.
_NEVER_NEAR = 0.35
# Stories open alike: with the usual 13 words, 1,000 real ones would rule out 15% of all others.
RUN_WORDS, FEWEST_WORDS = 20, 5
# The leak check's table is never smaller, so it compares no story that a guard passed over.
KNOWN_BYTES = (1 << 21) - 1

NEAR_VALIDATION, AVOIDED, LATE_VALIDATION = "near_validation", "avoided", "late_validation"
IN_VALIDATION = "in_validation"
MEANINGS = {
    IN_VALIDATION: "It is a training story with the same final text as a held-out one.",
    NEAR_VALIDATION: "It is a training story that nearly copies a held-out one.",
    AVOIDED: (
        f"It is a training story that shares {RUN_WORDS} words in a row, or the whole of a shorter "
        "text, with a source in clean.decontaminate."
    ),
    LATE_VALIDATION: (
        "It would be held out, but was read only to make up for stories that clean.decontaminate "
        "dropped, and that leaves validation as it is."
    ),
}

IN_TRAINING, NEAR_TRAINING = "in_training", "near_training"
LEAK_REASONS = {
    IN_TRAINING: "It was drawn for validation, and training has the same final text.",
    NEAR_TRAINING: "It was drawn for validation, and nearly copies a training story.",
}
_NO_HASHES = np.zeros(0, np.uint64)


class StoryFile(NamedTuple):
    path: Path
    signatures: Path | None = None  # of its whole stories, if it holds only passages of them
    column: str = "original"  # in which near copies are looked for
    groups: slice = slice(None)  # the row groups that are read


class Leaks(NamedTuple):
    """Of one validation file."""

    is_equal: Array  # for each row
    is_near: Array  # for each row


def find_leaks(
    workers: Workers, scratch: Path, train: Sequence[StoryFile], validation: Sequence[StoryFile]
) -> list[Leaks]:
    held_out = list(workers.map(_describe, validation))
    hashes = np.unique(np.concatenate([_NO_HASHES, *(each.hashes for each in held_out)]))
    signatures = np.concatenate([NO_SIGNATURES, *(each.signatures for each in held_out)])
    is_equal, is_near = np.zeros(len(hashes), np.bool_), np.zeros(len(signatures), np.bool_)
    edges = np.cumsum([len(each.signatures) for each in held_out[:-1]], dtype=int)
    near_by_file = np.split(is_near, edges)  # views
    rounds, sought = _in_rounds(train) if len(hashes) else [], np.arange(len(signatures))
    while rounds:
        parts, left = rounds.pop(0), np.flatnonzero(~is_near)
        # In a worker, which has loaded Numba already.
        make_index = partial(_index, scratch, validation, near_by_file, hashes)
        [index] = workers.map(make_index, [signatures[left]])
        found = workers.map(partial(_search, index), parts)
        for equal, near in track_files(found, "looking for leaks", len(parts)):
            is_equal[equal], is_near[left[near]] = True, True
        if rounds or is_near[sought].sum() < MOST_COMPARED:
            continue
        if are_crowded(signatures[sought], LEAK_THRESHOLD):  # those found can have hidden others
            rounds, sought = [list(train)], np.flatnonzero(~is_near)
    return [
        Leaks(is_equal[np.searchsorted(hashes, each.hashes)], near[each.stories])
        for each, near in zip(held_out, near_by_file, strict=False)
    ]


def _in_rounds(train: Sequence[StoryFile]) -> list[list[StoryFile]]:
    """The starts of the large files, and then the rest.

    Where copies abound, the first round finds most leaks, and the second need not look for those.
    """
    starts, rests = [], []
    for file in train:
        if not file.signatures and file.path.stat().st_size > _LARGE_FILE:
            starts.append(file._replace(groups=slice(_FIRST_GROUPS)))
            file = file._replace(groups=slice(_FIRST_GROUPS, None))
        rests.append(file)
    return [starts, rests] if starts else [rests]


class _HeldOut(NamedTuple):
    hashes: Array  # for each row
    stories: Array  # for each row, the number of its story
    signatures: Array  # for each story


def _describe(file: StoryFile) -> _HeldOut:
    hashes = hash_stories(file.path)[:, 0]
    if not file.signatures:
        signatures = [sign(original) for _, original in _read(file)]
        return _HeldOut(
            hashes, np.arange(len(hashes)), np.concatenate([NO_SIGNATURES, *signatures])
        )
    stories = np.unique(read_story_ids(file.path), return_inverse=True)[1]
    return _HeldOut(hashes, stories, read_signatures(file.signatures))


class _Index(NamedTuple):
    hashes: Path  # sorted
    similar: SharedSimilar  # of the stories that are not yet known to have leaked
    known: KnownRuns  # of all the stories
    left: KnownRuns  # of those in `similar`


def _index(
    scratch: Path,
    validation: Sequence[StoryFile],
    are_found: Sequence[Array],
    hashes: Array,
    signatures: Array,
) -> _Index:
    folder = Path(tempfile.mkdtemp(dir=scratch))  # it may run twice
    np.save(folder / "hashes.npy", hashes)
    similar = Similar(folder, LEAK_THRESHOLD)
    similar.add(signatures)

    def runs(*, only_left: bool) -> Iterator[Hashes]:
        for file, is_found in zip(validation, are_found, strict=True):
            for _, texts in () if file.signatures else _read(file):
                yield runs_of(texts.filter(~is_found[: len(texts)]) if only_left else texts)
                is_found = is_found[len(texts) :]

    # That is 10 bits or more a run.
    size = max(sum(f.path.stat().st_size for f in validation if not f.signatures), KNOWN_BYTES)
    known = left = KnownRuns.write(folder / "runs", runs(only_left=False), size)
    if any(map(np.any, are_found)):
        left = KnownRuns.write(folder / "left", runs(only_left=True), size)
    return _Index(folder / "hashes.npy", similar.shared(), known, left)


def _search(index: _Index, file: StoryFile) -> tuple[Array, Array]:
    """The numbers of the hashes and of the signatures that this training file matches."""
    hashes, signatures = [_NO_HASHES], []
    if file.signatures:
        hashes.append(hash_stories(file.path)[:, 0])
        signatures.append(read_signatures(file.signatures))
    else:
        for final, original in _read(file):
            hashes.append(hash_texts(final)[:, 0])
            # A story is no more similar to one held-out story than it is contained in all of them.
            runs = index.known.holding(runs_of(original), LEAK_THRESHOLD)
            signatures.append(sign_runs(index.left.holding(runs, _NEVER_NEAR)))
    held_out, own = np.load(index.hashes, mmap_mode="r"), np.sort(np.concatenate(hashes))
    nearest = np.searchsorted(held_out, own) % len(held_out)
    return np.unique(nearest[held_out[nearest] == own]), index.similar.near_any(signatures)


def _read(file: StoryFile) -> Iterator[tuple[Texts, Texts]]:
    """Each story after and before the rewrite."""
    for table in read_groups(file.path, list({"text", file.column}), file.groups):
        final, original = texts_in(table, "text"), texts_in(table, file.column)
        yield final, final if original.null_count else original  # nothing was rewritten


@dataclass(frozen=True)
class Guard:
    """What training stories must stay clear of, in files that workers share."""

    validation: SharedSimilar
    final_texts: Path  # a `Seen` of the held-out rows, once rewritten
    known: KnownRuns | None = None  # of the held-out stories. It spares most stories a signature.
    avoided: Runs | None = None
    is_closed: bool = False  # to held-out stories that `validation` lacks

    def __call__(self, texts: Texts, signatures: Array | None, held_out: Array) -> dict[str, Array]:
        """For each reason, which of the texts it drops. The first that applies counts."""
        unfit = {NEAR_VALIDATION: ~held_out & self.are_near(texts, signatures)}
        if self.avoided:
            unfit[AVOIDED] = ~held_out & self.avoided.are_shared_by(texts)
        if self.is_closed:
            late = unfit[LATE_VALIDATION] = held_out.copy()
            late[held_out] = ~self.validation.holds_same(sign(texts.filter(held_out)))
        return unfit

    def are_held_out(self, final_texts: Texts) -> Array:
        return are_in(self.final_texts, hash_texts(final_texts))

    def are_near(self, texts: Texts, signatures: Array | None) -> Array:
        if signatures is not None or not self.known:
            return self.validation.holds_near(sign(texts) if signatures is None else signatures)
        runs = runs_of(texts)
        is_near = self.known.may_hold(runs, LEAK_THRESHOLD)
        is_near[is_near.copy()] = self.validation.holds_near(sign_runs(runs.filter(is_near)))
        return is_near


@dataclass(frozen=True)
class Runs:
    """The runs of words of the sources to avoid."""

    table: Path  # of a `Seen`
    lengths: tuple[int, ...]

    def are_shared_by(self, texts: Texts) -> Array:
        words, found = Hashes.of_words(texts), np.zeros(len(texts), np.bool_)
        for length in self.lengths:
            runs = words.runs(length)
            shared = np.flatnonzero(are_in(self.table, widened(runs.values)))
            found[np.searchsorted(runs.offsets, shared, side="right") - 1] = True
        return found


def runs_to_avoid(texts: Texts) -> tuple[Array, Array]:
    """The hashes of the runs, and for each text their length, which is 0 if it is too short."""
    words = Hashes.of_words(texts)
    lengths = np.minimum(words.counts, RUN_WORDS) * (words.counts >= FEWEST_WORDS)
    runs = words.runs(RUN_WORDS)
    return runs.values[np.repeat(lengths > 0, runs.counts)], lengths


def widened(hashes: Array) -> Array:
    """As `Seen` takes them."""
    return np.column_stack([hashes, np.ones_like(hashes)])


@dataclass(frozen=True)
class KnownRuns:
    """Runs of words as single bits in a file, to rule out a near copy without a signature.

    Runs that share a bit can only make a text look more familiar than it is, never less.
    """

    path: Path

    @classmethod
    def write(cls, path: Path, batches: Iterable[Hashes], least_bytes: int) -> Self:
        bits = mapped_zeros(path, np.uint8, (1, 1 << least_bytes.bit_length()))
        for runs in batches:
            _set(np.asarray(bits[0]), runs.values)
        bits.flush()
        return cls(path)

    def may_hold(self, runs: Hashes, share: float) -> Array:
        """For each text, whether at least this share of its distinct runs may be known."""
        return _may_hold(self._bits, *runs, share)

    def holding(self, runs: Hashes, share: float) -> Hashes:
        return runs.filter(self.may_hold(runs, share))

    @cached_property  # since a new map faults in each of its pages again
    def _bits(self) -> Array:
        return np.asarray(np.memmap(self.path, np.uint8, "c"))


@compiled
def _place(bits: Array, run: np.uint64) -> tuple[np.uint64, np.uint64]:
    return (run >> np.uint64(3)) & np.uint64(len(bits) - 1), run & np.uint64(7)


@compiled
def _set(bits: Array, runs: Array) -> None:
    for run in runs:
        byte, bit = _place(bits, run)
        bits[byte] |= np.uint64(1) << bit


@compiled
def _may_hold(bits: Array, runs: Array, offsets: Array, share: float) -> Array:
    """A run that comes again is not counted again, so a long refrain cannot hide a copy."""
    may_hold = np.ones(len(offsets) - 1, np.bool_)
    last_row = np.full(1 << _SLOT_BITS, -1, np.int32)
    for row in range(len(may_hold)):
        own = runs[offsets[row] : offsets[row + 1]]
        unknown, most = 0, math.ceil((1 - share) * len(own))
        for at in range(len(own)):
            byte, bit = _place(bits, own[at])
            slot = own[at] >> np.uint64(64 - _SLOT_BITS)
            unknown += ((bits[byte] >> bit) & np.uint64(1) == 0) & (last_row[slot] != row)
            last_row[slot] = row
            if unknown > most:
                may_hold[row] = False
                break
    return may_hold
