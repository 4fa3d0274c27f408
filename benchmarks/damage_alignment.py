"""Recovers a rewrite's edits from its two texts alone."""

import heapq
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks import damage_words as english

PLACEHOLDER = re.compile(r"<(UNK|NAME|NUM)_\d+>")
_PIECE = r"(?:<(?:UNK|NAME|NUM)_\d+>|[^\W_])+"
_TOKEN = re.compile(rf"(\s*)({_PIECE}(?:(?:[-']|(?<=\d)[.,:](?=\d)){_PIECE})*|\S)")
_TYPOGRAPHY = str.maketrans({"’": "'", "`": "'", "‘": "'", "“": '"', "”": '"', "…": "..."})
_CUT = 10


class Token(NamedTuple):
    gap: str
    text: str
    key: str

    @property
    def is_word(self) -> bool:
        return len(self.text) > 1 or self.text.isalnum()


def tokenize(text: str) -> list[Token]:
    found = _TOKEN.findall(text.translate(_TYPOGRAPHY).rstrip())
    return [Token(gap, token, token.lower()) for gap, token in found]


def opens_quotation(tokens: list[Token], at: int) -> bool:
    if not 0 <= at < len(tokens) - 1 or tokens[at].text not in "\"'(":
        return False
    return not tokens[at + 1].gap and (at == 0 or bool(tokens[at].gap) or tokens[at + 1].is_word)


def starts_sentence(tokens: list[Token], at: int) -> bool:
    """Whether the token opens a sentence, a line or a quotation."""
    if at == 0 or "\n" in tokens[at].gap or opens_quotation(tokens, at - 1):
        return True
    while at > 1 and tokens[at - 1].text in "\"')":
        at -= 1
    after_title = at > 1 and tokens[at - 2].key in english.TITLES
    return tokens[at - 1].text in ".!?:" and not after_title


@dataclass(frozen=True)
class Alignment:
    """`pairs` holds (place in `old`, place in `new`) for each token kept or replaced."""

    old: list[Token]
    new: list[Token]
    pairs: list[tuple[int, int]]

    def gaps(self) -> Iterator[tuple[range, range]]:
        """Each stretch between pairs, as the places deleted and the places inserted."""
        last_old = last_new = -1
        for old, new in [*self.pairs, (len(self.old), len(self.new))]:
            if old > last_old + 1 or new > last_new + 1:
                yield range(last_old + 1, old), range(last_new + 1, new)
            last_old, last_new = old, new


def _deletion_cost(tokens: list[Token], at: int) -> int:
    # Where "shiny truck" became one placeholder, the likelier story is that "shiny" was cut.
    key = tokens[at].key
    if key in ("and", ",", ".") or key in english.DEGREE or key in english.TITLES:
        return _CUT
    if not english.is_modifier(key):
        return _CUT + 4
    if english.is_plain_adverb(key):
        return _CUT
    modifies_next = at + 1 < len(tokens) and english.is_noun(tokens[at + 1].key)
    return _CUT + (1 if modifies_next else 3) + english.is_noun(key)


def _pairing_cost(old: Token, new: Token) -> int:
    if old.key == new.key or {old.key, new.key} == english.ARTICLES:
        return 0
    if old.is_word != new.is_word:
        return 5 * _CUT
    if PLACEHOLDER.search(new.text):
        return int(old.key in english.FUNCTION_WORDS or old.key == "very")
    return 0 if english.american(old.key) == english.american(new.key) else _CUT + 8


def align(original: str, text: str) -> Alignment:
    """The cheapest edits, by A*: a rewrite has few, so little of the table is visited."""
    old, new = tokenize(original), tokenize(text)
    goal = len(old), len(new)
    came_from: dict[tuple[int, int], tuple[int, int]] = {}
    queue = [(0, 0, 0, (0, 0), (0, 0))]
    while goal not in came_from:
        _, _, cost, here, previous = heapq.heappop(queue)
        if here in came_from:
            continue
        came_from[here] = previous
        i, j = here
        moves = []
        if i < len(old) and j < len(new):
            moves.append((_pairing_cost(old[i], new[j]), i + 1, j + 1))
        if i < len(old):
            moves.append((_deletion_cost(old, i), i + 1, j))
        if j < len(new):
            moves.append((3 * _CUT, i, j + 1))
        for step, i, j in moves:
            still_to_pay = _CUT * abs(len(old) - i - len(new) + j)
            heapq.heappush(queue, (cost + step + still_to_pay, -j, cost + step, (i, j), here))

    pairs = []
    while goal != (0, 0):
        previous = came_from[goal]
        if goal == (previous[0] + 1, previous[1] + 1):
            pairs.append(previous)
        goal = previous
    return Alignment(old, new, pairs[::-1])
