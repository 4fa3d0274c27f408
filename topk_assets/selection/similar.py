"""Near copies: MinHash signatures of word 5-grams, and an index of them in memory-mapped files.

Two signatures agree in about the same share of their bytes as the texts do in their 5-grams
(Jaccard similarity). The index cuts each into bands, and compares those that have a band in common.
At a threshold of 0.8 it takes 270 to 550 bytes of disk a text, and no memory that the system cannot
take back.
"""

import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np

from topk_assets.selection.seen import mapped_zeros
from topk_assets.text.columns import Array, Texts, compiled
from topk_assets.text.runs import Hashes

SIZE = 128  # bytes of a signature
NO_SIGNATURES = np.zeros((0, SIZE), np.uint8)
_WORDS = 5
_TEXTS_A_CALL = 128  # for more, rensa starts threads of its own
_FIRST_ROOM = 1 << 10
_MOST_MISSED = 0.02  # of the pairs that are just at the threshold, for want of a common band
MOST_COMPARED = 512  # the latest in a band. Without a limit, a template takes quadratic time.


@cache
def library_version() -> str:
    return metadata.version("rensa")


def runs_of(texts: Texts) -> Hashes:
    return Hashes.of_words(texts).runs(_WORDS)


def sign(texts: Texts) -> Array:
    return sign_runs(runs_of(texts))


def sign_runs(runs: Hashes) -> Array:
    """A signature for each text: the low byte of each of its minimum hashes."""
    from rensa import RMinHash

    (values, offsets), count = runs, len(runs.counts)
    signatures, pack = np.empty((count, SIZE), np.uint8), struct.Struct(f"{SIZE}I").pack
    for start in range(0, count, _TEXTS_A_CALL):
        edges = offsets[start : start + _TEXTS_A_CALL + 1]
        rows = RMinHash.digest_matrix_from_flat_token_hashes(
            values[edges[0] : edges[-1]], (edges - edges[0]).astype(np.uint64), SIZE, 0
        ).to_rows()
        hashes = np.frombuffer(b"".join([pack(*row) for row in rows]), np.uint32)
        signatures[start : start + len(rows)] = hashes.reshape(-1, SIZE)
    return signatures


def read_signatures(path: Path) -> Array:
    return np.fromfile(path, np.uint8).reshape(-1, SIZE)


class Similar:
    """Signatures are numbered from 1 as they are added, and 0 ends a chain of them."""

    def __init__(self, folder: Path, threshold: float) -> None:
        self._folder, self._threshold, self.count = folder, threshold, 0
        self._width, self._least = _band_width(threshold), math.ceil(threshold * SIZE)
        self._allocate(_FIRST_ROOM)

    def add(self, signatures: Array) -> None:
        self._make_room(len(signatures))
        self._signatures[self.count + 1 :][: len(signatures)] = signatures
        _link(*self._tables, self.count + 1, self.count + 1 + len(signatures))
        self.count += len(signatures)

    def add_unless_near(self, signatures: Array) -> Array:
        """One by one. Which were left out, for being near one that had been added."""
        self._make_room(len(signatures))
        is_near = _add_unless_near(*self._tables, self._least, signatures, self.count + 1)
        self.count += int((~is_near).sum())
        return is_near

    def take_back(self, count: int) -> None:
        """Forget the latest."""
        _unlink(*self._tables, self.count + 1 - count, self.count + 1)
        self.count -= count

    def since(self, count: int) -> Array:
        """The signatures that were added after the first `count`."""
        return self._signatures[count + 1 : self.count + 1]

    def shared(self) -> "SharedSimilar":
        """For the workers. Nothing may be added afterwards."""
        for table in self._mapped:
            table.flush()
        return SharedSimilar(self._folder, self._threshold, len(self._signatures))

    def _make_room(self, more: int) -> None:
        if (needed := self.count + more) >= len(self._signatures):
            held, self.count = self.since(0), 0
            self._allocate(1 << needed.bit_length())
            self.add(held)

    def _allocate(self, room: int) -> None:
        layout = _layout(room, self._width)
        self._mapped = [mapped_zeros(self._folder / name, *layout[name]) for name in layout]
        self._signatures, latest, before = map(np.asarray, self._mapped)
        self._tables = self._signatures, latest, before, self._width


@dataclass(frozen=True)
class SharedSimilar:
    folder: Path
    threshold: float
    room: int

    def holds_near(self, signatures: Array) -> Array:
        return _look_up(*self._tables(self.threshold), signatures, np.zeros(0, np.bool_))

    def holds_same(self, signatures: Array) -> Array:
        return _look_up(*self._tables(1), signatures, np.zeros(0, np.bool_))

    def near_any(self, batches: Iterable[Array]) -> Array:
        """Those of its own signatures, counted from 0, that are near one of these."""
        marks, tables = np.zeros(self.room, np.bool_), self._tables(self.threshold)
        for signatures in batches:
            _look_up(*tables, signatures, marks)
        return np.flatnonzero(marks)

    def _tables(self, share: float) -> tuple[Array, Array, Array, int, int]:
        width = _band_width(self.threshold)
        held, latest, before = (
            np.asarray(np.memmap(self.folder / name, kind, "c", shape=shape))
            for name, (kind, shape) in _layout(self.room, width).items()
        )
        return held, latest, before, width, math.ceil(share * SIZE)


def _layout(room: int, width: int) -> dict[str, tuple[type, tuple[int, int]]]:
    """For each band, `latest` has the head of a chain in each slot, and `before` the links."""
    chains = np.uint32, (room, SIZE // width)
    return {"signatures": (np.uint8, (room, SIZE)), "latest": chains, "before": chains}


def _band_width(threshold: float) -> int:
    """Wider bands are fewer, and bring fewer strangers together.

    >>> [_band_width(threshold) for threshold in (0.5, 0.6, 0.8, 1)]
    [3, 4, 7, 16]
    """
    return max(n for n in range(1, 17) if (1 - threshold**n) ** (SIZE // n) <= _MOST_MISSED)


@compiled
def _slot(signature: Array, band: int, width: int, room: int) -> np.int64:
    key = np.uint64(0)
    for at in range(band * width, (band + 1) * width):
        key = (key + np.uint64(signature[at]) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(32)
    return np.int64(key & np.uint64(room - 1))


@compiled
def _link(held: Array, latest: Array, before: Array, width: int, start: int, stop: int) -> None:
    for number in range(start, stop):
        for band in range(latest.shape[1]):
            slot = _slot(held[number], band, width, len(latest))
            before[number, band], latest[slot, band] = latest[slot, band], number


@compiled
def _unlink(held: Array, latest: Array, before: Array, width: int, start: int, stop: int) -> None:
    for number in range(stop - 1, start - 1, -1):
        for band in range(latest.shape[1]):
            latest[_slot(held[number], band, width, len(latest)), band] = before[number, band]


@compiled
def _find(
    held: Array, latest: Array, before: Array, width: int, least: int, wanted: Array, found: Array
) -> int:
    """Put the numbers of near signatures in `found` until it is full, once for each common band."""
    count = 0
    for band in range(latest.shape[1]):
        number, compared = latest[_slot(wanted, band, width, len(latest)), band], 0
        while number and compared < MOST_COMPARED:
            # Others share the slot by chance, which depends on the room, so they must not count.
            at = band * width
            while at < (band + 1) * width and held[number, at] == wanted[at]:
                at += 1
            if at == (band + 1) * width:
                compared, equal = compared + 1, 0
                for at in range(SIZE):
                    equal += held[number, at] == wanted[at]
                if equal >= least:
                    found[count], count = number, count + 1
                    if count == len(found):
                        return count
            number = before[number, band]
    return count


@compiled
def _add_unless_near(
    held: Array, latest: Array, before: Array, width: int, least: int, new: Array, number: int
) -> Array:
    is_near, found = np.zeros(len(new), np.bool_), np.zeros(1, np.int64)
    for row in range(len(new)):
        is_near[row] = _find(held, latest, before, width, least, new[row], found) > 0
        if not is_near[row]:
            for at in range(SIZE):
                held[number, at] = new[row, at]
            _link(held, latest, before, width, number, number + 1)
            number += 1
    return is_near


@compiled
def _look_up(
    held: Array, latest: Array, before: Array, width: int, least: int, wanted: Array, marks: Array
) -> Array:
    """Which of `wanted` are near any. All that they are near is set in `marks`, if it has room."""
    is_near = np.zeros(len(wanted), np.bool_)
    found = np.zeros(latest.shape[1] * MOST_COMPARED if len(marks) else 1, np.int64)
    for row in range(len(wanted)):
        count = _find(held, latest, before, width, least, wanted[row], found)
        is_near[row] = count > 0
        for at in range(count if len(marks) else 0):
            marks[found[at] - 1] = True
    return is_near
