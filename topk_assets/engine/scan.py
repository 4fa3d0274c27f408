"""One compiled pass that cuts texts into tokens and numbers each distinct token.

A corpus has few distinct words, so whatever must be known about a word is worked out once, in
Python, and kept under its number. What a token is comes from a table with one class for each
Unicode character. Time is linear in the bytes; memory is linear in the distinct tokens.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from topk_assets.engine.texts import Array, Texts, buffers, compiled, from_buffers

# Character classes. A token is one SINGLE, or LEAD* LETTER* with JOINERs between LETTERs.
LETTER, SKIP, SINGLE, LEAD, JOINER = range(5)

# One bit for each pair of neighbouring classes: does a token begin there, and does one close?
_GAPS = set(product(range(4), repeat=2)) - {(LETTER, LETTER), (LEAD, LEAD), (LEAD, LETTER)}
_BEGINS = sum(1 << left * 4 + right for left, right in _GAPS if right != SKIP)
_CLOSES = sum(1 << left * 4 + right for left, right in _GAPS if left != SKIP)
_MIXER, _LONG, _ALL_BITS = map(np.uint64, (0x9E3779B97F4A7C15, 1 << 63, (1 << 64) - 1))

_PIECE = 256  # bytes of a text are cut at a time, so that little is cut of an abandoned one

EDGE = 0  # the number of the empty token, which stands before and after each text

# Beyond this many distinct tokens, callers start a new scanner to keep memory bounded.
CROWDED = 300_000


def alphanumerics() -> Array:
    """The code points of letters and digits. Unicode has none past its first four planes."""
    return np.flatnonzero(np.strings.isalnum(np.arange(0x40000, dtype=np.uint32).view("U1")))


def classify(default: int, *exceptions: tuple[int, str | Array]) -> Array:
    """A class table. An exception has a string or an array of code points; the last wins."""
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

    def where(self, wanted: Array) -> Array:
        """The positions of the tokens that are true, by their number, in `wanted`."""
        return _where(self.ids, wanted.view(np.uint8))

    def rows_of(self, positions: Array) -> Array:
        """The text that each of these ascending token positions is in."""
        per_row = np.diff(np.searchsorted(positions, self.bounds))
        return np.repeat(np.arange(len(per_row)), per_row)


class Scanner:
    """Numbers tokens in the order in which they first appear, across all its scans."""

    def __init__(self, classes: Array) -> None:
        self._known = 1
        self._classes = classes
        self._byte_classes = np.append(classes[:0x80], np.full(0x80, JOINER, np.uint8))
        # An open-addressing hash table of token numbers, and the tokens' bytes end to end.
        self._slots = np.zeros(1 << 16, np.uint32)
        self._keys = np.zeros(len(self._slots) // 8, np.uint64)
        self._spelled_to = np.zeros(len(self._keys) + 1, np.int64)
        self._spellings = np.zeros(1 << 16, np.uint8)

    def __len__(self) -> int:
        return self._known

    def tokens(self, first: int = 0) -> Texts:
        """The tokens from this number on."""
        return from_buffers(self._spellings, self._spelled_to[first : self._known + 1])

    def scan(self, texts: Texts, costs: Array | None = None, budgets: Array | None = None) -> Scan:
        """Abandon a text as soon as the `costs` of its tokens, by number, pass its budget."""
        data, offsets = buffers(texts)
        if costs is None or budgets is None:
            costs, budgets = np.zeros(0, np.uint8), np.zeros(len(texts), np.int64)
        most = int(offsets[-1] - offsets[0]) + len(texts) + 1
        ids, starts = np.empty(most, np.int64), np.empty(most, np.int32)
        ends = np.empty(np.diff(offsets).max(initial=0) + 1, np.int32)
        bounds = np.ones(len(texts) + 1, np.int64)
        ids[0], starts[0] = EDGE, 0
        row = 0
        while True:
            row, self._known = _scan(
                data, offsets, row, self._classes, self._byte_classes, costs, budgets,
                self._slots, self._keys, self._spelled_to, self._spellings, self._known,
                ids, starts, ends, bounds,
            )  # fmt: skip
            if row == len(texts):
                break
            self._grow(self._known, int(offsets[row + 1] - offsets[row]))
        return Scan(ids[: bounds[-1]], starts[: bounds[-1]], bounds)

    def _grow(self, known: int, text_bytes: int) -> None:
        if known < len(self._keys):
            self._spellings = _longer(self._spellings, len(self._spellings) + text_bytes)
            return
        self._spelled_to = _longer(self._spelled_to, len(self._keys))
        self._keys = _longer(self._keys, len(self._keys))
        # Few collisions matter while the table fits the processor's cache, and its size after.
        self._slots = np.zeros((8 if known < CROWDED // 2 else 2) * len(self._keys), np.uint32)
        _refill(self._slots, self._keys, known)


def _longer(array: Array, more: int) -> Array:
    """Unlike `np.pad`, it leaves the new memory untouched until it is used."""
    longer = np.zeros(len(array) + more, array.dtype)
    longer[: len(array)] = array
    return longer


@compiled
def _where(ids: Array, wanted: Array) -> Array:
    positions, count = np.empty(len(ids), np.int64), np.uint64(0)
    for at in range(len(ids)):
        positions[count] = at
        count += np.uint64(wanted[np.uint64(ids[at])] != 0)
    return positions[:count]


@compiled
def _first_slot(key: np.uint64, slots: Array) -> np.uint64:
    return key * _MIXER >> np.uint64(36) & np.uint64(len(slots) - 1)


@compiled
def _refill(slots: Array, keys: Array, known: int) -> None:
    for token in range(1, known):
        slot = _first_slot(keys[token], slots)
        while slots[slot]:
            slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
        slots[slot] = token


@compiled
def _character_at(text: Array, at: int, classes: Array) -> tuple[int, int]:
    """The class of the character that starts at this byte, and where the next one starts."""
    byte = np.int64(text[at])
    if byte < 0x80:
        return classes[byte], at + 1
    width = 2 if byte < 0xE0 else 3 if byte < 0xF0 else 4
    code = byte & (0x7F >> width)
    for following in range(at + 1, at + width):
        code = code << 6 | text[following] & 0x3F
    return classes[code], at + width


@compiled
def _cut(
    text: Array, first: int, stop: int, classes: Array, byte_classes: Array,
    starts: Array, ends: Array, so_far: tuple[Any, Any, Any],
) -> tuple[Any, Any, Any]:  # fmt: skip
    """Find the tokens in bytes `first` to `stop` of one text.

    Returns the next `so_far`: how many have begun, how many have closed, and the last class.
    Every byte writes a start and an end, and only the counters say which of them stay. Word
    lengths are too irregular to predict, and this has no branch on them: 1 ns a byte.
    """
    begun, closed, previous = so_far
    at: Any  # unsigned, which spares a test for a negative index
    for at in range(np.uint64(first), np.uint64(stop)):
        kind: Any = np.int64(byte_classes[text[at]])
        if kind == JOINER:  # or any byte beyond ASCII
            if 0x80 <= text[at] < 0xC0:
                continue
            kind, after = _character_at(text, int(np.int64(at)), classes)
            if kind == JOINER:
                joins = previous == LETTER and after < len(text)
                joins = joins and _character_at(text, after, classes)[0] == LETTER
                kind = LETTER if joins else SINGLE
        step = previous * 4 + kind
        starts[begun], ends[closed] = at, at
        begun += np.uint64(_BEGINS >> step & 1)
        closed += np.uint64(_CLOSES >> step & 1)
        previous = kind
    if stop == len(text):
        ends[closed], closed = stop, begun
    return begun, closed, previous


@compiled
def _eight_bytes(data: Array, start: int) -> np.uint64:
    """LLVM makes this one load."""
    value, at = np.uint64(0), np.uint64(start)
    for i in range(8):
        value |= np.uint64(data[at + np.uint64(i)]) << np.uint64(8 * i)
    return value


@compiled
def _short_key(data: Array, start: int, size: int) -> np.uint64:
    """A token of under eight bytes is its own key, with its length."""
    own = _eight_bytes(data, start) & _ALL_BITS >> np.uint64(64 - 8 * size)
    return own | np.uint64(size) << np.uint64(56)


@compiled
def _any_key(data: Array, start: int, size: int) -> np.uint64:
    """The same key for a short token. A long one gets a hash, marked so that it is compared."""
    key = np.uint64(size) << np.uint64(56)
    if size < 8:
        for i in range(size):
            key |= np.uint64(data[start + i]) << np.uint64(8 * i)
        return key
    for at in range(start, start + size - 8, 8):
        key = (key ^ _eight_bytes(data, at)) * _MIXER
        key ^= key >> np.uint64(32)
    key = (key ^ _eight_bytes(data, start + size - 8)) * _MIXER
    return key ^ key >> np.uint64(32) | _LONG


@compiled
def _find_or_add(
    data: Array, start: int, size: int,
    slots: Array, keys: Array, spelled_to: Array, spellings: Array, known: int,
) -> int:  # fmt: skip
    """The token's number: `known` if it is new, and 0 if there is no room for it."""
    key = _any_key(data, start, size)
    slot = _first_slot(key, slots)
    while slots[slot]:
        number = np.int64(slots[slot])
        held = spelled_to[number]
        if keys[number] == key and spelled_to[number + 1] - held == size:
            same = True
            for i in range(0, size if size >= 8 else 0, 8):
                at = min(i, size - 8)
                same &= _eight_bytes(spellings, held + at) == _eight_bytes(data, start + at)
            if same:
                return int(number)
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    held = spelled_to[known]
    if known == len(keys) or held + size > len(spellings):
        return 0
    slots[slot], keys[known], spelled_to[known + 1] = known, key, held + size
    for i in range(size):
        spellings[held + i] = data[start + i]
    return known


@compiled
def _scan(
    data: Array, offsets: Array, first_row: int, classes: Array, byte_classes: Array,
    costs: Array, budgets: Array, slots: Array, keys: Array, spelled_to: Array, spellings: Array,
    known: int, ids: Array, starts: Array, ends: Array, bounds: Array,
) -> tuple[int, int]:  # fmt: skip
    """Returns the row reached, short of the last if the table is full, and the tokens known."""
    for row in range(first_row, len(offsets) - 1):
        origin, budget = offsets[row], budgets[row]
        my_ids, my_starts = ids[bounds[row] :], starts[bounds[row] :]
        text = data[origin : offsets[row + 1]]
        can_guess = offsets[row + 1] + 8 <= len(data)
        so_far, count = (np.uint64(0), np.uint64(0), np.int64(SKIP)), np.uint64(0)
        for first in range(0, len(text), _PIECE):
            if budget < 0:
                break
            stop = min(first + _PIECE, len(text))
            so_far = _cut(text, first, stop, classes, byte_classes, my_starts, ends, so_far)
            # First a guess at every token, with no branch that could be mispredicted. Nine in ten
            # are short and sit in the first slot that they hash to.
            for n in range(count, so_far[1] if can_guess else count):
                size = ends[n] - my_starts[n]
                key = _short_key(data, origin + my_starts[n], min(size, 7))
                guess = slots[_first_slot(key, slots)]
                my_ids[n] = guess * ((keys[guess] == key) & (size < 8))
            for n in range(count, so_far[1]):
                number = my_ids[n] if can_guess else 0
                if not number:
                    start, size = origin + my_starts[n], ends[n] - my_starts[n]
                    number = _find_or_add(
                        data, start, size, slots, keys, spelled_to, spellings, known
                    )
                    if not number:
                        return row, known
                    my_ids[n], known = number, known + (number == known)
                if number < len(costs):
                    budget -= costs[np.uint64(number)]
                    if budget < 0:
                        break
            count = so_far[1]
        my_ids[count], my_starts[count] = EDGE, len(text)
        bounds[row + 1] = bounds[row] + (np.int64(count) + 1 if budget >= 0 else 0)
    return len(offsets) - 1, known
