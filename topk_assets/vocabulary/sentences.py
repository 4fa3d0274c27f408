"""Cut scanned stories into sentences. A quotation is never cut, so it lies within one."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from topk_assets.text.columns import Array, compiled
from topk_assets.text.scan import Scan
from topk_assets.vocabulary.careful import grammar
from topk_assets.vocabulary.careful.spelling import split_clitic
from topk_assets.vocabulary.english import word_set
from topk_assets.vocabulary.table import WordTable, distinct

# What a token is to a sentence. The words come last, and of those the capitalized ones.
EDGE, MARK, NEWLINE, STOP, QUOTE, APOSTROPHE, BRACKET = range(7)
LOWER, SPEECH, TITLE, LEANING, CAPITAL = range(7, 12)

_MARKS = {"": EDGE, "\n": NEWLINE, ")": BRACKET, "]": BRACKET}
_MARKS |= dict.fromkeys(".!?…", STOP) | dict.fromkeys('"“”«»', QUOTE)
_MARKS |= dict.fromkeys("'‘’`´", APOSTROPHE)
# A sentence that opens on one of these leans on the one before.
_LEANS = word_set("and because but he her his it its or she so that their then these they this")
_SPEAKER_TOKENS = 4  # "the little girl said"


class Sentences(NamedTuple):
    rows: Array
    starts: Array  # in bytes, from the start of the story
    ends: Array
    words: Array  # between spaces
    is_whole: Array  # false if its quotation marks do not pair, or the story breaks off in it
    leans: Array  # it opens on a pronoun or a conjunction


def find_sentences(scan: Scan, table: WordTable[Any]) -> Sentences:
    roles, used = np.zeros(len(table.sizes), np.uint8), distinct(scan.ids)
    roles[used] = [*map(_role, table.spellings(used).to_pylist())]
    found = _cut(roles[scan.ids], scan.starts, scan.starts + table.sizes[scan.ids], scan.bounds)
    return Sentences(*np.ascontiguousarray(found.T))


@lru_cache(maxsize=100_000)
def _role(token: str) -> int:
    low = split_clitic(token.lower())[0]
    if not token[:1].isalnum():
        return _MARKS.get(token, MARK)
    if low in grammar.TITLES:
        return TITLE
    if token[0].islower():
        return SPEECH if low in grammar.SPEECH_VERBS else LOWER
    return LEANING if low in _LEANS else CAPITAL


@compiled
def _names_the_speaker(roles: Array, at: int) -> bool:
    """Whether the tokens from here say who spoke, as in `"Why?" Tom asked.`"""
    for n in range(at, at + _SPEAKER_TOKENS):
        if roles[n] < LOWER:
            return False
        if roles[n] == SPEECH:
            return not (roles[n + 1] == MARK and roles[n + 2] == QUOTE)
    return False


@compiled
def _cut(roles: Array, starts: Array, ends: Array, bounds: Array) -> Array:
    most = np.sum((roles == STOP) | (roles == NEWLINE) | (roles == EDGE))
    found, count = np.empty((most, 6), np.int64), 0
    for row in range(len(bounds) - 1):
        first, words, has_word, has_ended = -1, 0, False, False
        in_double = in_single = is_broken = False
        for at in range(bounds[row], bounds[row + 1] - 1):
            role, previous, following = roles[at], roles[at - 1], roles[at + 1]
            if role == NEWLINE:
                continue
            space_before = previous in (EDGE, NEWLINE) or ends[at - 1] < starts[at]
            space_after = following in (EDGE, NEWLINE) or ends[at] < starts[at + 1]
            first = at if first < 0 else first
            words += space_before
            has_word |= role >= LOWER
            if role == QUOTE:
                opens = space_before if space_before != space_after else not in_double
                is_broken |= not (opens or in_double)
                in_double = opens
            elif role == APOSTROPHE and not in_double:
                in_single = space_before and (in_single or following >= TITLE)
            elif role != BRACKET and role != APOSTROPHE:
                has_ended = role == STOP and previous != TITLE

            next_at = at + 1
            while roles[next_at] == NEWLINE:
                next_at += 1
            is_last, is_open = roles[next_at] == EDGE, in_double or in_single
            goes_on = roles[next_at] in (LOWER, SPEECH, STOP) or (
                role != STOP and next_at == at + 1 and _names_the_speaker(roles, next_at)
            )
            ends_here = (has_ended and space_after and not goes_on) or next_at > at + 2
            if is_last or (ends_here and has_word and not is_open):
                is_cut_off = is_last and not has_ended and first > bounds[row]
                is_whole = has_word and not (is_open or is_broken or is_cut_off)
                found[count, 0], found[count, 1], found[count, 2] = row, starts[first], ends[at]
                found[count, 3], found[count, 4] = words, is_whole
                found[count, 5] = roles[first] == LEANING
                count += 1
                first, words, has_word, has_ended, is_broken = -1, 0, False, False, False
    return found[:count]
