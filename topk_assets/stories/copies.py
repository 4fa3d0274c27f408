"""Telling whether a text has been seen before, exactly or nearly.

- `Hashes` are a text's runs of words. Letter case, spacing and punctuation make no difference.
- `Seen` is a table of whole texts' 128-bit hashes, at 32 to 64 bytes a text.
- `Similar` is an index of MinHash signatures, at 270 to 550 bytes a text for a threshold of 0.8.
  Two signatures agree in about the same share of their bytes as the texts do in their runs of five
  words. The index cuts each into bands, and compares those that have a band in common.

The tables are memory-mapped files, so they take no memory that the system cannot take back.
"""

import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow.compute as pc

from topk_assets.engine.texts import Array, Texts, buffers, change_where, compiled

# For each byte, what it adds to a word's hash. 0 ends the word.
_FOLDED = np.array([ord(c.lower()) * c.isalnum() for c in map(chr, range(128))], np.uint8)
_FACTOR = np.uint64(0x9E3779B97F4A7C15)

_FIRST_SLOTS = 1 << 12
_BYTES_A_WRITE = 1 << 16

SIZE = 128  # bytes of a signature
NO_SIGNATURES = np.zeros((0, SIZE), np.uint8)
_WORDS = 5
_TEXTS_A_CALL = 128  # for more, rensa starts threads of its own
_FIRST_ROOM = 1 << 10
_MOST_MISSED = 0.02  # of the pairs that are just at the threshold, for want of a common band
MOST_COMPARED = 512  # the latest in a band. Without a limit, a template takes quadratic time.


class Hashes(NamedTuple):
    """Those of text i are values[offsets[i]:offsets[i + 1]]."""

    values: Array
    offsets: Array

    @classmethod
    def of_words(cls, texts: Texts) -> Self:
        """A Chinese or Japanese character is a word. So is the whole of a text that has none.

        >>> from topk_assets.engine.texts import as_texts
        >>> Hashes.of_words(as_texts(["Zoë’s 2 cats—gone!", "小猫", "?!"])).counts.tolist()
        [5, 2, 1]
        """
        texts = change_where(texts, ~np.asarray(pc.string_is_ascii(texts)), str.lower)
        return cls(*_hash_words(*buffers(texts), _FOLDED))

    @property
    def counts(self) -> Array:
        return np.diff(self.offsets)

    def filter(self, wanted: Array) -> Self:
        offsets = np.concatenate([[0], np.cumsum(self.counts[wanted])])
        # Each stretch of wanted texts is one slice. A mask of the values is many times slower.
        edges = self.offsets[np.flatnonzero(np.diff(wanted, prepend=False, append=False))]
        stretches = [self.values[start:stop] for start, stop in edges.reshape(-1, 2).tolist()]
        return type(self)(np.concatenate([self.values[:0], *stretches]), offsets)

    def runs(self, length: int) -> Self:
        """Of every `length` words in a row. A shorter text is one run."""
        return type(self)(*_hash_runs(self.values, self.offsets, length))


@compiled
def _hash_words(data: Array, offsets: Array, folded: Array) -> tuple[Array, Array]:
    words = np.empty((offsets[-1] - offsets[0]) // 2 + 2 * len(offsets), np.uint64)
    bounds, count = np.zeros(len(offsets), np.int64), 0
    for row in range(len(offsets) - 1):
        text, word, at = data[offsets[row] : offsets[row + 1]], np.uint64(0), 0
        while at < len(text):
            byte = text[np.uint64(at)]
            if byte < 0x80:  # without a branch at each word's end, which cannot be predicted
                letter = np.uint64(folded[byte])
                words[np.uint64(count)] = word
                count += (letter == 0) & (word != 0)
                word = (word ^ letter) * (_FACTOR * np.uint64(letter != 0))
                at += 1
                continue
            size = 2 if byte < 0xE0 else 3 if byte < 0xF0 else 4
            is_mark = byte == 0xC2 or byte == 0xE2  # the blocks with quotes, dashes and spaces
            if word and (is_mark or byte > 0xE2):
                words[count], count, word = word, count + 1, np.uint64(0)
            if not is_mark:
                for each in text[at : at + size]:
                    word = (word ^ np.uint64(each)) * _FACTOR
            if byte > 0xE2:
                words[count], count, word = word, count + 1, np.uint64(0)
            at += size
        if not word and count == bounds[row]:
            for each in text:
                word = (word ^ np.uint64(each)) * _FACTOR
        if word or count == bounds[row]:
            words[count], count = word, count + 1
        bounds[row + 1] = count
    return words[:count], bounds


@compiled
def _hash_runs(words: Array, offsets: Array, length: int) -> tuple[Array, Array]:
    runs, bounds, count = np.empty(len(words), np.uint64), np.zeros(len(offsets), np.int64), 0
    leaving = np.uint64(1)
    for _ in range(length):
        leaving *= _FACTOR
    for row in range(len(offsets) - 1):
        mine, rolling = words[offsets[row] : offsets[row + 1]], np.uint64(0)
        for at in range(len(mine)):
            rolling = rolling * _FACTOR + _mixed(mine[at])
            if at >= length:
                rolling -= _mixed(mine[at - length]) * leaving
            if at + 1 >= min(length, len(mine)):
                runs[count], count = _mixed(rolling), count + 1
        bounds[row + 1] = count
    return runs[:count], bounds


@compiled
def _mixed(value: np.uint64) -> np.uint64:
    value = (value ^ value >> np.uint64(32)) * _FACTOR
    return value ^ value >> np.uint64(29)


class Seen:
    """Open addressing. A slot whose second word is 0 is free."""

    def __init__(self, folder: Path) -> None:
        self._path, self._count = folder / "seen", 0
        self._table = self._allocate(_FIRST_SLOTS)

    def find_copies(self, hashes: Array) -> Array:
        """Which hashes were added before, or come earlier in this array. Adds none."""
        own = np.zeros((_slots_for(len(hashes)), 2), np.uint64)
        return np.asarray(_probe(self._table, hashes, False) | _probe(own, hashes, True))

    def add(self, hashes: Array) -> None:
        slots = _slots_for(self._count + len(hashes))
        old = self._table
        if slots > len(old):
            self._table = self._allocate(slots)
            for start in range(0, len(old), 1 << 20):
                part = old[start : start + (1 << 20)]
                _probe(self._table, part[part[:, 1] > 0], True)
        self._count += int((~_probe(self._table, hashes, True)).sum())

    def shared(self) -> Path:
        """The table, for `are_in` in any process. Nothing may be added afterwards."""
        self._mapped.flush()
        return self._path

    def _allocate(self, slots: int) -> Array:
        self._mapped = mapped_zeros(self._path, np.uint64, (slots, 2))
        return np.asarray(self._mapped)


def are_in(table: Path, hashes: Array) -> Array:
    return _probe(np.asarray(np.memmap(table, np.uint64, "c")).reshape(-1, 2), hashes, False)


def mapped_zeros(path: Path, kind: type, shape: tuple[int, int]) -> "np.memmap[Any, Any]":
    size = math.prod(shape) * np.dtype(kind).itemsize
    path.unlink(missing_ok=True)  # an old table lives on for as long as it is mapped
    with path.open("wb") as file:  # in full: a sparse file on a full disk kills the process
        for start in range(0, size, _BYTES_A_WRITE):
            file.write(bytes(min(_BYTES_A_WRITE, size - start)))
    return np.memmap(path, kind, "r+", shape=shape)


def _slots_for(count: int) -> int:
    return 1 << (2 * count).bit_length()


@compiled
def _probe(table: Array, hashes: Array, insert: bool) -> Array:
    found = np.zeros(len(hashes), np.bool_)
    mask = len(table) - 1
    for row in range(len(hashes)):
        first, second = hashes[row, 0], hashes[row, 1]
        slot = np.int64(first >> np.uint64(1)) & mask
        while table[slot, 1] != 0 and not found[row]:
            found[row] = table[slot, 0] == first and table[slot, 1] == second
            slot = (slot + 1) & mask
        if insert and not found[row]:
            table[slot, 0], table[slot, 1] = first, second
    return found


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
        needed = self.count + more
        if needed >= len(self._signatures):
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


def are_crowded(signatures: Array, threshold: float) -> bool:
    """Whether more of them share a band than a search compares."""
    width = _band_width(threshold)
    bands = (signatures[:, at : at + width] for at in range(0, SIZE - width + 1, width))
    counts = (np.unique(band.copy().view(f"V{width}"), return_counts=True)[1] for band in bands)
    return any(each.max() > MOST_COMPARED for each in counts)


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
