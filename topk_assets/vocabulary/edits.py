"""Edits, and the one splice that applies them and numbers the placeholders."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topk_assets.engine.texts import Array, Texts, as_texts, buffers, compiled, from_buffers


class Outcome(IntEnum):
    """What became of a word. The first three are placeholders, and these are their names."""

    UNK = 0
    NAME = 1
    NUM = 2
    RESPELLED = 3
    SUBSTITUTED = 4
    DELETED = 5
    MENDED = 6  # an allowed word or a mark, changed to fit the edit beside it


PLACEHOLDERS = (Outcome.UNK, Outcome.NAME, Outcome.NUM)


class Change(NamedTuple):
    """What to write: the placeholder for `key`, if the outcome is one, and then `text`."""

    outcome: Outcome
    rule: str
    text: str = ""
    key: str = ""
    words: int = 1  # how many words outside the lexicon it covers


_HIDE = Change(Outcome.UNK, "hide_word")

# Replace bytes start to end of a story.
SpanEdit = tuple[int, int, Change]


@dataclass(frozen=True)
class Edits:
    """The edits of a batch of stories as columns, in reading order."""

    rows: Array
    starts: Array
    ends: Array
    change_ids: Array
    changes: list[Change]
    unheard: Texts  # the ids after those of `changes` hide these words

    def change(self, change_id: int) -> Change:
        if change_id < len(self.changes):
            return self.changes[change_id]
        return _HIDE._replace(key=self.unheard[change_id - len(self.changes)].as_py())

    def numbers_of(self, field: str) -> Array:
        """For each edit, this field of its change."""
        known = np.array([getattr(change, field) for change in (*self.changes, _HIDE)], np.int64)
        return known.take(self.change_ids, mode="clip")

    @cached_property
    def outcomes(self) -> Array:
        return self.numbers_of("outcome")

    def tally(self, stories: int) -> tuple[Array, Array]:
        """For each story and outcome: the edits, and the words that they cover."""
        cells, shape = self.rows * len(Outcome) + self.outcomes, (stories, len(Outcome))
        words = self.numbers_of("words")
        edits, covered = (
            np.bincount(cells, each, stories * len(Outcome)) for each in (None, words)
        )
        return edits.reshape(shape), covered.astype(np.int64).reshape(shape)

    def of_rows(self, chosen: Array) -> "Edits":
        """The edits of the chosen stories, with the stories renumbered from 0."""
        mine = chosen[self.rows]
        rows = (np.cumsum(chosen) - 1)[self.rows[mine]]
        columns = rows, self.starts[mine], self.ends[mine], self.change_ids[mine]
        return Edits(*columns, self.changes, self.unheard)


class Spliced(NamedTuple):
    texts: Texts
    numbers: Array  # for each edit, the n of its placeholder, or 0
    unk_lemmas: pa.ListArray  # for each story, the keys of <UNK_1>, <UNK_2> and so on


_OPENINGS = [f"<{outcome.name}_" for outcome in PLACEHOLDERS]
_LONGEST_PLACEHOLDER = len("<NAME_2147483647>")


def splice(texts: Texts, edits: Edits) -> Spliced:
    """Apply the edits. Each kind of placeholder counts from 1 in each story, one number a key."""
    outcomes = edits.outcomes
    keys = as_texts([change.key for change in edits.changes])
    keys = pa.concat_arrays([keys, edits.unheard]).dictionary_encode()
    key_ids = keys.indices.to_numpy().astype(np.int64)[edits.change_ids]
    numbers, is_first = _number(edits.rows, outcomes, key_ids, len(keys.dictionary))

    data, offsets = buffers(texts)
    inserts, insert_ends = buffers(as_texts([change.text for change in (*edits.changes, _HIDE)]))
    insert_ids = np.minimum(edits.change_ids, len(edits.changes))
    inserted = np.diff(insert_ends)[insert_ids].sum() + _LONGEST_PLACEHOLDER * len(numbers)
    out = np.empty(offsets[-1] - offsets[0] + inserted, np.uint8)
    out_offsets = _splice(
        data, offsets, edits.rows, edits.starts, edits.ends, insert_ids, outcomes, numbers,
        inserts, insert_ends, *buffers(as_texts(_OPENINGS)), out,
    )  # fmt: skip

    listed = is_first & (outcomes == Outcome.UNK)
    list_ends = np.searchsorted(edits.rows[listed], np.arange(len(texts) + 1)).astype(np.int32)
    lemmas = keys.dictionary.take(key_ids[listed]).cast(pa.string())
    return Spliced(
        from_buffers(out, out_offsets), numbers, pa.ListArray.from_arrays(list_ends, lemmas)
    )


@compiled
def _number(rows: Array, outcomes: Array, key_ids: Array, n_keys: int) -> tuple[Array, Array]:
    numbers, is_first = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.bool_)
    last_row, number_of = np.zeros((n_keys, 3), np.int64), np.zeros((n_keys, 3), np.int64)
    used = np.zeros(3, np.int64)
    for edit in range(len(rows)):
        if edit and rows[edit] != rows[edit - 1]:
            used[0] = used[1] = used[2] = 0
        kind, key = outcomes[edit], key_ids[edit]
        if kind < 3:
            if last_row[key, kind] != rows[edit] + 1:
                used[kind] += 1
                last_row[key, kind], number_of[key, kind] = rows[edit] + 1, used[kind]
                is_first[edit] = True
            numbers[edit] = number_of[key, kind]
    return numbers, is_first


@compiled
def _copy(source: Array, start: int, end: int, out: Array, at: int) -> int:
    piece, room = source[start:end], out[at:]
    for i in range(len(piece)):
        room[i] = piece[i]
    return at + len(piece)


@compiled
def _splice(
    data: Array, offsets: Array, rows: Array, starts: Array, ends: Array, change_ids: Array,
    outcomes: Array, numbers: Array, inserts: Array, insert_ends: Array,
    openings: Array, opening_ends: Array, out: Array,
) -> Array:  # fmt: skip
    """Where an edit starts inside the one before it, only the rest of it is cut."""
    out_offsets = np.zeros(len(offsets), np.int64)
    edit = at = 0
    for row in range(len(offsets) - 1):
        done = offsets[row]
        while edit < len(rows) and rows[edit] == row:
            at = _copy(data, done, offsets[row] + starts[edit], out, at)
            done = offsets[row] + ends[edit]
            number = numbers[edit]
            if number:
                kind, unit = outcomes[edit], 1
                at = _copy(openings, opening_ends[kind], opening_ends[kind + 1], out, at)
                while unit * 10 <= number:
                    unit *= 10
                while unit:
                    out[at] = 48 + number // unit % 10
                    at, unit = at + 1, unit // 10
                out[at] = 62  # ">"
                at += 1
            change = change_ids[edit]
            at = _copy(inserts, insert_ends[change], insert_ends[change + 1], out, at)
            edit += 1
        at = out_offsets[row + 1] = _copy(data, done, offsets[row + 1], out, at)
    return out_offsets
