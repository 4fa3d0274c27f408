"""Minimal pairs made from stories, by breaking one thing in a sentence.

Where a pair differs in a word, there are as many pairs in which that word is the wrong one. So a
model gains nothing by knowing only which word is commoner.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from topk_assets.models.pair_files import Pair
from topk_assets.vocabulary.careful.spelling import article_for, match_case

_MOST = 1000  # of each paradigm
_SENTENCE = re.compile(r"""(?:^|(?<=[.!?"] )|(?<="))[A-Z][A-Za-z', ]+[.!?]""", re.MULTILINE)
_PLURALS = {"is": "are", "was": "were", "has": "have", "does": "do"}
_SINGULARS = {plural: singular for singular, plural in _PLURALS.items()}
_SUBJECT = re.compile(rf"(He|She|It|They|We) ({'|'.join([*_PLURALS, *_SINGULARS])})\b(?!')(.*)")
_PREPOSITION = re.compile(r"\b(at|for|from|in|into|of|on|to|under|with) (a|an|the|my|their)\b")
_LAST_NOUN = re.compile(r"\b(a|an|the) ([a-z]+)(?=[,.!?]| (?:and|to|was|in|on)\b)")
_A_OR_AN = re.compile(r"\b([Aa]n?) ([a-z]+)")


def make_pairs(stories: Iterable[str], is_usable: Callable[[Pair], bool]) -> list[Pair]:
    sentences = dict.fromkeys(each for story in stories for each in _SENTENCE.findall(story))
    kinds: dict[tuple[str, str], list[list[Pair]]] = defaultdict(list)
    for sentence in sentences:
        for side, pairs in _broken(sentence):
            if all(map(is_usable, pairs)):
                kinds[pairs[0].paradigm, side].append(pairs)
    each_side = min(len(kinds["a_or_an", "a"]), len(kinds["a_or_an", "an"]), _MOST // 2)
    return [
        pair
        for (_, side), groups in sorted(kinds.items())
        for pair in [pair for group in groups for pair in group][: each_side if side else _MOST]
    ]


def _broken(sentence: str) -> Iterator[tuple[str, list[Pair]]]:
    """Pairs that count only together. For "a" and "an", also which of those is right."""
    if (found := _SUBJECT.fullmatch(sentence)) and not re.match(r" (not )?an? ", found[3]):
        subject, verb, rest = found.groups()
        is_plural = subject in ("They", "We")
        if is_plural == (verb in _SINGULARS):
            other, wrong = "He" if is_plural else "They", (_PLURALS | _SINGULARS)[verb]
            mirrored = Pair("agreement", f"{other} {wrong}{rest}", f"{other} {verb}{rest}")
            yield "", [Pair("agreement", sentence, f"{subject} {wrong}{rest}"), mirrored]
    for paradigm, pattern in ("word_order", _PREPOSITION), ("article_order", _LAST_NOUN):
        if (swapped := pattern.sub(r"\2 \1", sentence, count=1)) != sentence:
            yield "", [Pair(paradigm, sentence, swapped)]
    for found in _A_OR_AN.finditer(sentence):
        if (right := found[1].lower()) == article_for(found[2]):
            wrong = match_case(found[1], "an" if right == "a" else "a")
            bad = sentence[: found.start()] + wrong + sentence[found.end(1) :]
            yield right, [Pair("a_or_an", sentence, bad)]
