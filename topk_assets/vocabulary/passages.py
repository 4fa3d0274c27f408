"""Passages: the longest runs of whole sentences that meet the cap on <UNK>s.

The longest run of a story is taken first, then the longest of what is left on each side. A run that
opens on a pronoun or a conjunction counts as a little shorter than it is.
"""

from typing import NamedTuple

import numpy as np

from topk_assets.recipe import VocabularySpec
from topk_assets.text.columns import Array, Texts, buffers, compiled, from_spans
from topk_assets.vocabulary.edits import Edits, Outcome
from topk_assets.vocabulary.sentences import Sentences

_WORDS_FOR_A_GOOD_START = 16
# A longer story that does not fit whole is searched in stretches, which keeps time linear.
_MOST_SENTENCES = 256


class Passages(NamedTuple):
    rows: Array  # the story of each
    leans: Array
    texts: Texts
    edits: Edits  # with a row for each passage

    @property
    def parts(self) -> Array:
        """The number of each in its story, from 0."""
        return np.arange(len(self.rows)) - np.searchsorted(self.rows, self.rows)


def cut_passages(
    texts: Texts, edits: Edits, sentences: Sentences, spec: VocabularySpec
) -> Passages:
    edit_places, places = edits.rows << 32 | edits.starts, sentences.rows << 32 | sentences.starts
    hidden = edit_places[edits.outcomes == Outcome.UNK]
    unks_before = np.append(np.searchsorted(hidden, places), len(hidden))
    # A passage may have `most` <UNK>s, and `share` more for each of its words.
    most, share = float("inf") if spec.unk_cap is None else float(spec.unk_cap), 0.0
    if spec.max_unk_share is not None and spec.max_unk_share < 1:
        most, share = 1e-9, float(spec.max_unk_share)
    last_of = _choose(
        np.searchsorted(sentences.rows, np.arange(len(texts) + 1)),
        np.append(0, np.cumsum(sentences.words)),
        unks_before,
        sentences.is_whole,
        sentences.leans,
        most,
        share,
        spec.least_words,
        spec.keep == "sentences",
    )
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
        sentences.leans[first],
        from_spans(data, offsets[rows] + starts, offsets[rows] + ends),
        Edits(owner, *moved, edits.change_ids[inside], edits.changes, edits.unheard),
    )


@compiled
def _choose(
    bounds: Array, words_before: Array, unks_before: Array, is_whole: Array, leans: Array,
    most: float, share: float, least_words: int, singly: bool,
) -> Array:  # fmt: skip
    """For each sentence that opens a passage, the one that ends it. For the others, -1."""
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
            for opening in range(start, stop):
                for closing in range(opening, stop):
                    if not is_whole[closing]:
                        break
                    words = words_before[closing + 1] - words_before[opening]
                    unks = unks_before[closing + 1] - unks_before[opening]
                    score = words - _WORDS_FOR_A_GOOD_START * leans[opening]
                    if score > best and words >= least_words and unks <= most + share * words:
                        best, first, last = score, opening, closing
            if first >= 0:
                last_of[first] = last
                stretches.append((start, first))
                stretches.append((last + 1, stop))
    return last_of
