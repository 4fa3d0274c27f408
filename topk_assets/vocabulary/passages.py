"""Passages: the longest runs of whole sentences that meet the cap on <UNK>s.

Scanned stories are first cut into sentences, and never inside a quotation. The longest run of a
story is then taken, and the longest of what is left on each side. A run that opens on a pronoun or
a conjunction counts as a little shorter than it is.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from topk_assets.engine.scan import Scan
from topk_assets.engine.texts import Array, Texts, buffers, compiled, from_spans
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.careful import english
from topk_assets.vocabulary.careful.spelling import split_clitic
from topk_assets.vocabulary.dictionary import word_set
from topk_assets.vocabulary.edits import PLACEHOLDERS, Edits, Outcome
from topk_assets.vocabulary.rules import WordTable, distinct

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
    is_whole: Array  # false if its quotation marks do not pair, it breaks off, or has a symbol
    leans: Array  # it opens on a pronoun or a conjunction

    def texts_of(self, chosen: Array, stories: Texts) -> Texts:
        data, offsets = buffers(stories)
        shifts = offsets[self.rows[chosen]]
        return from_spans(data, shifts + self.starts[chosen], shifts + self.ends[chosen])


def find_sentences(scan: Scan, table: WordTable[Any]) -> Sentences:
    roles, used = np.zeros(len(table.sizes), np.uint8), distinct(scan.ids)
    roles[used] = [_role(token) for token in table.spellings(used).to_pylist()]
    found = _cut(roles[scan.ids], scan.starts, scan.starts + table.sizes[scan.ids], scan.bounds)
    return Sentences(*np.ascontiguousarray(found.T))


@lru_cache(maxsize=100_000)
def _role(token: str) -> int:
    low = split_clitic(token.lower())[0]
    if not token[:1].isalnum():
        return _MARKS.get(token, MARK)
    if low in english.TITLES:
        return TITLE
    if token[0].islower():
        return SPEECH if low in english.SPEECH_VERBS else LOWER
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
            # A transcript has no capitals: "look at that ." ends with its stop, whatever follows.
            is_full_stop = role == STOP and (
                next_at > at + 1
                or (previous != STOP and (space_before or roles[first] in (LOWER, SPEECH)))
            )
            goes_on = (
                roles[next_at] == STOP
                or (roles[next_at] in (LOWER, SPEECH) and not is_full_stop)
                or (role != STOP and next_at == at + 1 and _names_the_speaker(roles, next_at))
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


_WORDS_FOR_A_GOOD_START = 16
# A longer story that does not fit whole is searched in stretches, which keeps time linear.
_MOST_SENTENCES = 256


class Passages(NamedTuple):
    rows: Array  # the story of each
    leans: Array
    starts_story: Array
    ends_story: Array
    texts: Texts
    edits: Edits  # with a row for each passage

    @property
    def parts(self) -> Array:
        """The number of each in its story, from 0."""
        return np.arange(len(self.rows)) - np.searchsorted(self.rows, self.rows)


def choose_passages(
    sentences: Sentences, hidden: Array, stories: int, spec: VocabularySpec
) -> Array:
    """For each sentence that opens a passage, the one that ends it. For the others, -1.

    `hidden` has `row << 32 | start` of each <UNK>.
    """
    unks_before = np.searchsorted(hidden, sentences.rows << 32 | sentences.starts)
    # A passage may have `most` <UNK>s, and `share` more for each of its words.
    most, share = float("inf") if spec.unk_cap is None else float(spec.unk_cap), 0.0
    if spec.max_unk_share is not None and spec.max_unk_share < 1:
        most, share = 1e-9, float(spec.max_unk_share)
    return _choose(
        np.searchsorted(sentences.rows, np.arange(stories + 1)),
        np.append(0, np.cumsum(sentences.words)),
        np.append(unks_before, len(hidden)),
        sentences.is_whole,
        sentences.leans,
        most,
        share,
        spec.least_words,
        spec.keep == "sentences",
    )


def cut_passages(
    texts: Texts, edits: Edits, sentences: Sentences, spec: VocabularySpec
) -> Passages:
    edit_places, places = edits.rows << 32 | edits.starts, sentences.rows << 32 | sentences.starts
    capped = [Outcome.UNK] if spec.placeholders else list(PLACEHOLDERS)
    last_of = choose_passages(
        sentences, edit_places[np.isin(edits.outcomes, capped)], len(texts), spec
    )
    bounds = np.searchsorted(sentences.rows, np.arange(len(texts) + 1))
    first = np.flatnonzero(last_of >= 0)
    rows, starts = sentences.rows[first], sentences.starts[first]
    ends = sentences.ends[last_of[first]]

    owner = np.searchsorted(places[first], edit_places, side="right") - 1
    inside = np.flatnonzero(edit_places < np.append(rows << 32 | ends, -1)[owner])
    owner, shift = owner[inside], starts[owner[inside]]
    moved = edits.starts[inside] - shift, edits.ends[inside] - shift
    data, offsets = buffers(texts)
    return Passages(
        rows,
        sentences.leans[first] > 0,
        first == bounds[rows],
        last_of[first] == bounds[rows + 1] - 1,
        from_spans(data, offsets[rows] + starts, offsets[rows] + ends),
        Edits(owner, *moved, edits.change_ids[inside], edits.changes, edits.unheard),
    )


@compiled
def _choose(
    bounds: Array, words_before: Array, unks_before: Array, is_whole: Array, leans: Array,
    most: float, share: float, least_words: int, singly: bool,
) -> Array:  # fmt: skip
    last_of = np.full(len(leans), -1)
    for row in range(len(bounds) - 1):
        low, high = bounds[row], bounds[row + 1]
        words = words_before[high] - words_before[low]
        fits = unks_before[high] - unks_before[low] <= most + share * words
        if fits and words >= least_words and not singly and is_whole[low:high].all():
            last_of[low] = high - 1
            continue
        step = 1 if singly else _MOST_SENTENCES
        stretches = [(at, min(at + step, high)) for at in range(low, high, step)]
        while stretches:
            start, stop = stretches.pop()
            best, first, last = -np.inf, -1, -1
            broken = start  # the next sentence that is not whole
            for opening in range(start, stop):
                broken = max(broken, opening)
                while broken < stop and is_whole[broken]:
                    broken += 1
                for closing in range(broken - 1, opening - 1, -1):
                    words = words_before[closing + 1] - words_before[opening]
                    score = words - _WORDS_FOR_A_GOOD_START * leans[opening]
                    if score <= best or words < least_words:
                        break
                    if unks_before[closing + 1] - unks_before[opening] <= most + share * words:
                        best, first, last = score, opening, closing
            if first >= 0:
                last_of[first] = last
                stretches.append((start, first))
                stretches.append((last + 1, stop))
    return last_of
