"""From a scan to edits. The table has those of most words, and the rules are asked for the rest.

The rules are Python and cost far more than the table, so they see only the stories in which some
word depends on its sentence.
"""

from typing import Any

import numpy as np

from topk_assets.engine.scan import Scan
from topk_assets.engine.texts import Array, Texts, buffers
from topk_assets.vocabulary.edits import Change, Edits
from topk_assets.vocabulary.rules import (
    NO_TOKEN,
    Candidates,
    Fate,
    Rules,
    Story,
    WordTable,
    distinct,
)

_GIVEN_UP = -1


def find_changes(table: WordTable[Any], texts: Texts, budgets: Array) -> Candidates:
    scan, positions = table.scan(texts, budgets)
    ids = scan.ids[positions]
    is_open = table["asks_before"][ids] & table["traits"][scan.ids[positions + 1]] > 0
    is_open &= table["asks_after"][ids] & table["traits"][scan.ids[positions - 1]] > 0
    fates = np.where(is_open, table["fate"][ids], table["fate_unasked"][ids])
    return Candidates(scan, positions, scan.rows_of(positions), fates, np.full(len(ids), None))


def decide(
    rules: Rules[Any], table: WordTable[Any], texts: Texts, found: Candidates, limits: Array
) -> tuple[Edits, Array]:
    """The edits, and which stories the rules gave up on, for passing their limit of <UNK>s."""
    scan, ids = found.scan, found.scan.ids[found.positions]
    is_asked_story = np.bincount(found.rows[found.fates == Fate.ASK], minlength=len(texts)) > 0
    # The rules see every word that they may have a say in, if they see the story at all.
    in_asked_story = is_asked_story[found.rows]
    may_matter = (table["fate"][ids] == Fate.ASK) & (table["asks_before"][ids] != NO_TOKEN)
    is_asked = (found.fates == Fate.ASK) | (in_asked_story & may_matter)
    words = table.words(ids[in_asked_story])
    spare = limits - np.bincount(found.rows[found.fates == Fate.HIDE], minlength=len(texts))
    counts, decided = _ask(rules, words, texts, found.only(is_asked), table["is_landmark"], spare)
    rows = np.repeat(np.arange(len(texts)), np.maximum(counts, 0))
    starts, ends, chosen = decided[::3], decided[1::3], decided[2::3]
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
    edits = Edits(
        edit_rows, edit_starts, edit_ends, edit_changes, changes, table.spellings(unheard)
    )
    return edits, counts == _GIVEN_UP


def _ask(
    rules: Rules[Any],
    words: Array,
    texts: Texts,
    asked: Candidates,
    is_landmark: Array,
    spare: Array,
) -> tuple[Array, list[Any]]:
    """How many edits each story has, and their starts, ends and changes by turns.

    Nothing made for a story outlives it but numbers, which spares the garbage collector its walks.
    """
    scan, rows = asked.scan, distinct(asked.rows)
    data, offsets = buffers(texts)
    raw, starts, notes = data.data, scan.starts.data, asked.notes.tolist()
    positions, position_edges = _by_story(scan, asked.positions)
    landmarks, landmark_edges = _by_story(scan, scan.where(is_landmark))
    bounds, text_edges = scan.bounds.tolist(), offsets.tolist()
    counts, edits = [0] * len(texts), list[Any]()
    for row, own_spare in zip(rows.tolist(), spare[rows].tolist(), strict=True):
        tokens = slice(bounds[row] - 1, bounds[row + 1])
        own = slice(position_edges[row], position_edges[row + 1])
        story = Story(
            raw[text_edges[row] : text_edges[row + 1]],
            words.take(scan.ids[tokens]).tolist(),
            starts[tokens],
            landmarks[landmark_edges[row] : landmark_edges[row + 1]],
            notes[own],
            own_spare,
        )
        decided = rules.decide(story, positions[own])
        counts[row] = _GIVEN_UP if decided is None else len(decided)
        for edit in decided or ():
            edits += edit
    return np.array(counts, np.int64), edits


def _by_story(scan: Scan, positions: Array) -> tuple[list[int], list[int]]:
    """The positions, counted from the empty token before their story, and each row's first."""
    local = positions - scan.bounds[scan.rows_of(positions)] + 1
    return local.tolist(), np.searchsorted(positions, scan.bounds).tolist()
