"""From a scan to edits. Python runs only on stories with a word that its sentence must decide."""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from topk_assets.text.columns import Array, Texts, slices
from topk_assets.text.scan import Scan
from topk_assets.vocabulary.edits import Change, Edits, SpanEdit
from topk_assets.vocabulary.rules import Rules, Story
from topk_assets.vocabulary.table import Fate, WordTable, distinct


class Found(NamedTuple):
    """The tokens of a scan whose fate in the table is not KEEP."""

    scan: Scan
    positions: Array
    rows: Array
    fates: Array  # given the token that follows each

    def of_rows(self, chosen: Array) -> "Found":
        mine = chosen[self.rows]
        return Found(self.scan, self.positions[mine], self.rows[mine], self.fates[mine])


def find_changes(table: WordTable[Any], texts: Texts, budgets: Array) -> Found:
    scan, positions = table.scan(texts, budgets)
    ids = scan.ids[positions]
    is_open = table["asks_before"][ids] & table["traits"][scan.ids[positions + 1]] > 0
    fates = np.where(is_open, table["fate"][ids], table["fate_unasked"][ids])
    return Found(scan, positions, scan.rows_of(positions), fates)


def decide(rules: Rules[Any], table: WordTable[Any], texts: Texts, found: Found) -> Edits:
    """The edits that the table knows, and those of the rules."""
    scan, ids = found.scan, found.scan.ids[found.positions]
    is_asked_story = np.bincount(found.rows[found.fates == Fate.ASK], minlength=len(texts)) > 0
    # The rules see every word that they may have a say in, if they see the story at all.
    in_asked_story = is_asked_story[found.rows]
    is_asked = in_asked_story & (table["fate"][ids] == Fate.ASK)
    words = table.words(ids[in_asked_story])
    rows, decided = _ask(rules, words, texts, scan, found.positions[is_asked], table["is_landmark"])
    starts, ends, chosen = zip(*decided, strict=True) if decided else ((), (), ())
    number_of = {change: n for n, change in enumerate(dict.fromkeys(chosen))}

    is_fixed = ~is_asked & (found.fates != Fate.KEEP)
    fixed, fixed_starts = ids[is_fixed], scan.starts[found.positions[is_fixed]]
    used = distinct(fixed)
    judged, unheard = used[~table.are_unheard(used)], used[table.are_unheard(used)]
    changes: list[Change] = [*number_of, *(word.change for word in words[judged])]
    change_ids = np.empty(len(words), np.int64)
    change_ids[np.concatenate([judged, unheard])] = len(number_of) + np.arange(len(used))

    columns = [
        np.concatenate([known, np.array(asked, np.int64)])
        for known, asked in (
            (found.rows[is_fixed], rows),
            (fixed_starts, starts),
            (fixed_starts + table.sizes[fixed], ends),
            (change_ids[fixed], [number_of[change] for change in chosen]),
        )
    ]
    order = np.argsort(columns[0] << 32 | columns[2], kind="stable")
    edit_rows, edit_starts, edit_ends, edit_changes = (column[order] for column in columns)
    return Edits(edit_rows, edit_starts, edit_ends, edit_changes, changes, table.spellings(unheard))


def _ask(
    rules: Rules[Any], words: Array, texts: Texts, scan: Scan, asked: Array, is_landmark: Array
) -> tuple[Array, list[SpanEdit]]:
    """The row of each edit, and the edits."""
    rows, starts = distinct(scan.rows_of(asked)), scan.starts.data
    edits = []
    for raw, first, stop, positions, landmarks in zip(
        slices(texts.take(rows)),
        (scan.bounds[rows] - 1).tolist(),
        scan.bounds[rows + 1].tolist(),
        _by_story(scan, asked, rows),
        _by_story(scan, scan.where(is_landmark), rows),
        strict=True,
    ):
        story = Story(raw, words[scan.ids[first:stop]].tolist(), starts[first:stop], landmarks)
        edits.append(rules.decide(story, positions))
    return np.repeat(rows, np.fromiter(map(len, edits), np.int64)), [*chain.from_iterable(edits)]


def _by_story(scan: Scan, positions: Array, rows: Array) -> list[memoryview]:
    """For each of these rows, its positions, counted from the empty token before it."""
    local = (positions - scan.bounds[scan.rows_of(positions)] + 1).data
    edges = np.searchsorted(positions, scan.bounds)
    return [local[a:b] for a, b in zip(edges[rows].tolist(), edges[rows + 1].tolist(), strict=True)]
