"""One compiled pass that cuts texts into tokens and numbers each distinct token.

A corpus has few distinct words, so whatever must be known about a word is worked out once, in
Python, and kept under its number. What a token is comes from a table with one class for each
Unicode character. Time is linear in the bytes; memory is linear in the distinct tokens.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from topk_assets.text.columns import Array, Texts, buffers, compiled, from_buffers

# Character classes. A token is one SINGLE, or LEAD* LETTER* with JOINERs between LETTERs.
LETTER, SKIP, SINGLE, JOINER, LEAD = range(5)

EDGE = 0  # the number of the empty token, which stands before and after each text

# Beyond this many distinct tokens, callers start a new scanner to keep memory bounded.
CROWDED = 300_000


@cache
def all_characters() -> Array:
    return np.arange(0x110000, dtype=np.uint32).view("U1")


def classify(default: int, *exceptions: tuple[int, str | Array]) -> Array:
    """A class table. Each exception gives its characters as a string or a mask; the last wins."""
    classes = np.full(0x110000, default, np.uint8)
    for kind, chosen in exceptions:
        classes[[ord(c) for c in chosen] if isinstance(chosen, str) else chosen] = kind
    return classes


@dataclass(frozen=True)
class Scan:
    """The tokens of text i are ids[bounds[i]:bounds[i + 1]], closed by an EDGE."""

    ids: Array
    starts: Array  # in bytes, from the start of the token's own text
    bounds: Array

    @property
    def abandoned(self) -> Array:
        return np.asarray(np.diff(self.bounds) == 0)

    def rows_of(self, positions: Array) -> Array:
        """The text that each of these ascending token positions is in."""
        per_row = np.diff(np.searchsorted(positions, self.bounds))
        return np.repeat(np.arange(len(per_row)), per_row)


class Scanner:
    """Numbers tokens in the order in which they first appear, across all its scans."""

    def __init__(self, classes: Array) -> None:
        self.tokens = [""]
        self._classes = classes
        # An open-addressing hash table of token numbers, and the tokens' bytes end to end.
        self._slots = np.zeros(1 << 13, np.int32)
        self._keys = np.zeros(len(self._slots) // 4, np.uint64)
        self._ends = np.zeros(len(self._keys) + 1, np.int64)
        self._spellings = np.zeros(1 << 16, np.uint8)

    def scan(self, texts: Texts, costs: Array | None = None, budgets: Array | None = None) -> Scan:
        """Abandon a text as soon as the `costs` of its tokens, by number, pass its budget."""
        data, offsets = buffers(texts)
        if costs is None or budgets is None:
            costs, budgets = np.zeros(0, np.uint8), np.zeros(len(texts), np.int64)
        most = int(offsets[-1] - offsets[0]) + len(texts) + 1
        ids, starts = np.empty(most, np.int32), np.empty(most, np.int32)
        bounds = np.ones(len(texts) + 1, np.int64)
        ids[0], starts[0] = EDGE, 0
        row, known = 0, len(self.tokens)
        while True:
            row, known = _scan(
                data, offsets, row, self._classes, costs, budgets,
                self._slots, self._keys, self._ends, self._spellings, known,
                ids, starts, bounds,
            )  # fmt: skip
            if row == len(texts):
                break
            self._grow(known, int(offsets[row + 1] - offsets[row]))
        new_ends = self._ends[len(self.tokens) : known + 1]
        self.tokens += from_buffers(self._spellings, new_ends).to_pylist()
        return Scan(ids[: bounds[-1]], starts[: bounds[-1]], bounds)

    def _grow(self, known: int, text_bytes: int) -> None:
        if known < len(self._keys):
            self._spellings = np.resize(self._spellings, 2 * len(self._spellings) + text_bytes)
            return
        self._keys = np.resize(self._keys, 4 * len(self._keys))
        self._ends = np.resize(self._ends, len(self._keys) + 1)
        self._slots = np.zeros(4 * len(self._keys), np.int32)
        _refill(self._slots, self._keys, known)


@compiled
def _first_slot(key: np.uint64, slots: Array) -> int:
    return int(np.int64((key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(36))) & (len(slots) - 1)


@compiled
def _refill(slots: Array, keys: Array, known: int) -> None:
    for token in range(1, known):
        slot = _first_slot(keys[token], slots)
        while slots[slot]:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = token


@compiled
def _class_at(data: Array, at: int, classes: Array) -> tuple[int, int]:
    """The class of the character at this byte, and its length in bytes."""
    byte = np.int64(data[at])
    if byte < 0x80:
        return classes[byte], 1
    width = 2 if byte < 0xE0 else 3 if byte < 0xF0 else 4
    code = byte & (0x7F >> width)
    for following in range(at + 1, at + width):
        code = code << 6 | data[following] & 0x3F
    return classes[code], width


@compiled
def _token_end(data: Array, at: int, stop: int, classes: Array) -> int:
    kind, width = _class_at(data, at, classes)
    if kind in (SINGLE, JOINER):
        return at + width
    leading = True
    while at < stop:
        kind, width = _class_at(data, at, classes)
        if kind == LETTER:
            leading = False
        elif kind == JOINER:
            if at + width == stop or _class_at(data, at + width, classes)[0] != LETTER:
                break
        elif not (kind == LEAD and leading):
            break
        at += width
    return at


@compiled
def _key(data: Array, start: int, end: int) -> np.uint64:
    """The token itself with its length, if that fits in 63 bits; else a hash with the top bit."""
    key = np.uint64(end - start)
    if end - start < 8:
        for at in range(start, end):
            key = key << np.uint64(8) | np.uint64(data[at])
        return key
    for at in range(start, end):
        key = (key ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
    return key | np.uint64(1 << 63)


@compiled
def _scan(
    data: Array, offsets: Array, first_row: int, classes: Array, costs: Array, budgets: Array,
    slots: Array, keys: Array, ends: Array, spellings: Array, known: int,
    ids: Array, starts: Array, bounds: Array,
) -> tuple[int, int]:  # fmt: skip
    """Returns the row reached, short of the last if the table is full, and the tokens known."""
    for row in range(first_row, len(offsets) - 1):
        at, stop, count, budget = offsets[row], offsets[row + 1], bounds[row], budgets[row]
        while at < stop and budget >= 0:
            kind, width = _class_at(data, at, classes)
            if kind == SKIP:
                at += width
                continue
            end = _token_end(data, at, stop, classes)
            key = _key(data, at, end)
            slot = _first_slot(key, slots)
            while slots[slot]:
                token = slots[slot]
                if keys[token] == key:
                    same = end - at < 8 or ends[token + 1] - ends[token] == end - at
                    for i in range(end - at if same and end - at >= 8 else 0):
                        same &= spellings[ends[token] + i] == data[at + i]
                    if same:
                        break
                slot = (slot + 1) & (len(slots) - 1)
            token = slots[slot]
            if not token:
                if known == len(keys) or ends[known] + end - at > len(spellings):
                    return row, known
                token = slots[slot] = known
                keys[token], ends[token + 1] = key, ends[token] + end - at
                for i in range(end - at):
                    spellings[ends[token] + i] = data[at + i]
                known += 1
            if token < len(costs):
                budget -= costs[token]
            ids[count], starts[count] = token, at - offsets[row]
            count += 1
            at = end
        ids[count], starts[count] = EDGE, stop - offsets[row]
        bounds[row + 1] = count + 1 if budget >= 0 else bounds[row]
    return len(offsets) - 1, known
