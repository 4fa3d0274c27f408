"""Offers: the options whose phrase and frames hold where a word stands, for a whole batch at once.

Three in four options fail on their neighbours. Frames are data, so they are laid out as tables of
numbers, and one compiled pass matches them. The rules see only what is left, and a word without an
offer is known to be an <UNK> before any rule runs.
"""

from array import array
from collections.abc import Iterable
from functools import cache

import numpy as np

from topk_assets.engine.texts import Array, compiled
from topk_assets.vocabulary.careful.words import CarefulWord, Offer, Option
from topk_assets.vocabulary.rules import Candidates, Fate, WordTable
from topk_assets.vocabulary.substitutes.table import CLASSES

# What the word table keeps of each `CarefulWord` for this.
COLUMNS = dict.fromkeys(("code", "classes", "lemma", "first_option", "n_options"), np.int32(0)) | {
    "may_be_name": np.False_
}

_BIT_OF_CLASS = {name: 1 << n for n, name in enumerate(sorted(CLASSES))}
_NO_SET = -1


class Offers:
    def __init__(self, mentioned: Iterable[str]) -> None:
        """`mentioned` has every word that a phrase, a frame or a substitute may have."""
        self._codes = {word: code for code, word in enumerate(set(mentioned), 1)}
        self._lemmas: dict[str, int] = {}
        self._first_options: dict[str, int] = {}  # by token
        self._listed: list[Option] = []
        self._offer = cache(self._new_offer)
        self._set_numbers: dict[frozenset[str], int] = {}
        # Each is a table, row after row, whose rows name a range of rows of the next.
        self._options = array("q")  # first frame, stop, the set of its forms, words before, after
        self._frames = array("q")  # first test, stop, whether it forbids, its ~ set
        self._tests = array("q")  # an offset from the word, the set that may stand there
        self._sets = array("q")  # first word, stop, classes
        self._words = array("q")  # a code

    def number(self, word: CarefulWord) -> None:
        """Fill in the word's `COLUMNS`."""
        word.may_be_name = word.as_name is not None
        word.code = self._codes.get(word.low, 0)
        word.classes = sum(_BIT_OF_CLASS[name] for name in word.marks)
        if word.change and word.has_substitutes:
            word.lemma = self._lemmas.setdefault(word.change.key, len(self._lemmas) + 1)
        if word.options:
            if word.text not in self._first_options:
                self._first_options[word.text] = len(self._listed)
                for option in word.options:
                    self._add(option)
            word.first_option, word.n_options = self._first_options[word.text], len(word.options)

    def _add(self, option: Option) -> None:
        before, after, first = len(option.modifier), len(option.rest), len(self._frames) // 4
        # The phrase comes first. It goes outward like a frame, to stop at the edge of a story.
        phrase = [(-n, frozenset([word])) for n, word in enumerate(reversed(option.modifier), 1)]
        phrase += [(n, frozenset([word])) for n, word in enumerate(option.rest, 1)]
        self._add_frame(False, phrase, frozenset())
        for forbids, neighbours, in_story in option.frames:
            tests = [(at + after if at > 0 else at - before, words) for at, words in neighbours]
            self._add_frame(forbids, tests, in_story)
        stop = len(self._frames) // 4
        self._options.extend((first, stop, self._set(option.forms), before, after))
        self._listed.append(option)

    def _add_frame(
        self, forbids: bool, tests: list[tuple[int, frozenset[str]]], in_story: frozenset[str]
    ) -> None:
        first = len(self._tests) // 2
        for offset, wanted in tests:
            self._tests.extend((offset, self._set(wanted)))
        needed = self._set(in_story) if in_story else _NO_SET
        self._frames.extend((first, first + len(tests), forbids, needed))

    def _set(self, marks: frozenset[str]) -> int:
        if marks not in self._set_numbers:
            self._set_numbers[marks], first = len(self._set_numbers), len(self._words)
            self._words.extend(self._codes[word] for word in marks - CLASSES)
            classes = sum(_BIT_OF_CLASS[name] for name in marks & CLASSES)
            self._sets.extend((first, len(self._words), classes))
        return self._set_numbers[marks]

    def add_to(
        self, found: Candidates, table: WordTable[CarefulWord], limits: Array, *, all_or_none: bool
    ) -> Candidates:
        """The rules are asked about each lemma that can have a substitute, and about phrases."""
        scan = found.scan
        offers, is_covered = _match(
            scan.ids, scan.bounds, found.positions, found.rows, len(self._codes) + 1,
            table["code"], table["classes"], table["first_option"], table["n_options"],
            _rows(self._options, 5), _rows(self._frames, 4), _rows(self._tests, 2),
            _rows(self._sets, 3), np.frombuffer(self._words, np.int64),
        )  # fmt: skip
        ids, is_covered = scan.ids[found.positions], is_covered[found.positions]
        counts = np.bincount(offers[:, 0], minlength=len(ids))
        is_stuck = all_or_none & ~((counts > 0) | is_covered | table["may_be_name"][ids])
        is_hopeful = _of_hopeful_lemmas(found.rows, table["lemma"][ids], counts, is_stuck)

        fates = np.where(is_hopeful | is_covered, Fate.ASK, found.fates)
        hidden = np.bincount(found.rows[fates == Fate.HIDE], minlength=len(limits))
        is_hopeful &= (hidden <= limits)[found.rows]  # the other stories are never asked about
        offers = offers[is_hopeful[offers[:, 0]]]
        listed = tuple(map(self._offer, offers[:, 1].tolist(), offers[:, 2].tolist()))
        ends = np.append(0, np.cumsum(counts[is_hopeful])).tolist()
        notes = np.full(len(ids), None)
        notes[is_hopeful] = np.fromiter(map(listed.__getitem__, map(slice, ends, ends[1:])), object)
        return found._replace(fates=fates, notes=notes)

    def _new_offer(self, number: int, bits: int) -> Offer:
        option = self._listed[number]
        waiting = [frame for n, frame in enumerate(option.frames, 1) if bits >> n & 1]
        unless = frozenset(word for each in waiting if each.forbids for word in each.in_story)
        needs = frozenset(word for each in waiting if not each.forbids for word in each.in_story)
        return Offer(option, bool(bits & 1), unless or None, needs or None)


def _rows(numbers: "array[int]", width: int) -> Array:
    return np.frombuffer(numbers, np.int64).reshape(-1, width)


@compiled
def _match(
    ids: Array, bounds: Array, positions: Array, rows: Array, n_codes: int,
    codes: Array, classes: Array, first_options: Array, n_options: Array,
    options: Array, frames: Array, tests: Array, sets: Array, words: Array,
) -> tuple[Array, Array]:  # fmt: skip
    """The offers, and which tokens are in the phrase of another's.

    An offer is a candidate, an option and bits. The first bit says that the story has the
    substitute already. The others are the frames that lack only a word of the story, which an
    earlier substitute may yet bring.
    """
    last_row = np.full(n_codes, -1)  # in which each word was seen

    def holds(frame: int, at: int) -> bool:
        for test in range(frames[frame, 0], frames[frame, 1]):
            token, wanted = ids[at + tests[test, 0]], tests[test, 1]
            is_there = classes[token] & sets[wanted, 2] != 0
            for n in range(sets[wanted, 0], sets[wanted, 1]):
                is_there |= words[n] == codes[token]
            if not is_there:
                return False
        return True

    def story_has(wanted: int, row: int) -> bool:
        has_one = False
        for n in range(sets[wanted, 0], sets[wanted, 1]):
            has_one |= last_row[words[n]] == row
        return has_one

    most = 0
    for at in positions:
        most += n_options[ids[at]]
    offers, count = np.empty((most, 3), np.int64), 0
    is_covered, row = np.zeros(len(ids), np.bool_), -1
    for candidate, at in enumerate(positions):
        first = first_options[ids[at]]
        for option in range(first, first + n_options[ids[at]]):
            if row != rows[candidate]:
                row = rows[candidate]
                for token in ids[bounds[row] : bounds[row + 1]]:
                    last_row[codes[token]] = row
            phrase = options[option, 0]
            is_allowed, is_needed, is_met = holds(phrase, at), False, False
            may_forbid = may_meet = 0
            for frame in range(phrase + 1, options[option, 1]):
                if not is_allowed:
                    break
                forbids, in_story = frames[frame, 2], frames[frame, 3]
                is_needed |= not forbids
                if not holds(frame, at):
                    continue
                if in_story == _NO_SET or story_has(in_story, row):
                    is_allowed, is_met = not forbids, True
                elif forbids:
                    may_forbid |= 1 << frame - phrase
                else:
                    may_meet |= 1 << frame - phrase
            if is_allowed and (is_met or may_meet or not is_needed):
                bits = story_has(options[option, 2], row) | may_forbid | (0 if is_met else may_meet)
                offers[count, 0], offers[count, 1], offers[count, 2] = candidate, option, bits
                count += 1
                for other in range(at - options[option, 3], at + options[option, 4] + 1):
                    is_covered[other] |= other != at
    return offers[:count], is_covered


def _of_hopeful_lemmas(rows: Array, lemmas: Array, offers: Array, is_stuck: Array) -> Array:
    """The places of each lemma that has an offer somewhere in its story, and is nowhere stuck."""
    chosen = np.flatnonzero(lemmas)
    _, group = np.unique(rows[chosen] << 32 | lemmas[chosen], return_inverse=True)
    is_hopeful = np.zeros(len(rows), np.bool_)
    has_offer, has_stuck = (np.bincount(group, each[chosen]) > 0 for each in (offers, is_stuck))
    is_hopeful[chosen] = (has_offer & ~has_stuck)[group]
    return is_hopeful
