"""Minimal pairs: fitted to a lexicon or made from stories, and then balanced."""

import re
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import NamedTuple

from topk_assets.engine.patterns import CLITIC
from topk_assets.stories.api import check
from topk_assets.vocabulary.careful.spelling import (
    americanize,
    article_for,
    candidates_of,
    match_case,
)
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.substitutes.table import pronouns

WORD = re.compile(r"[^\W\d_]+")
_LOOSE_SPACE = re.compile(rf" (?=[.,?!;:]|(?:n't|{CLITIC})\b)")


class Pair(NamedTuple):
    paradigm: str
    good: str
    bad: str


def fit_pairs(pairs: Iterable[Pair], lexicon: Lexicon | None) -> Iterator[Pair]:
    """Those that are inside the vocabulary, and still differ, once they are respelled."""
    pronoun_of = dict(pronouns())
    names = sorted(lexicon.names) if lexicon else []
    offered = {each: [n for n in names if pronoun_of.get(n) == each] for each in ("he", "she")}
    respell, is_inside = cache(partial(_respelled, pronoun_of)), inside_of(lexicon)
    for paradigm, *sentences in pairs:
        texts = [" ".join(map(respell, _tidied(sentence).split())) for sentence in sentences]
        if lexicon:
            texts = _renamed(texts, lexicon, pronoun_of, offered)
        pair = Pair(paradigm, *(text[0].upper() + text[1:] for text in texts))
        if pair.good != pair.bad and is_inside(pair):
            yield pair


def inside_of(lexicon: Lexicon | None) -> Callable[[Pair], bool]:
    """`check` judges what is between two spaces by itself, and pairs repeat their words."""
    has_stray = cache(lambda chunk: bool(lexicon and check(chunk, lexicon)))
    return lambda pair: not any(map(has_stray, f"{pair.good} {pair.bad}".split()))


def _tidied(sentence: str) -> str:
    words = unicodedata.normalize("NFC", sentence).replace("’", "'").split()
    return _LOOSE_SPACE.sub("", " ".join(words))


def _respelled(names: dict[str, str], text: str) -> str:
    def respell(found: re.Match[str]) -> str:
        word = found[0]
        if word == "i" or (word.capitalize() in names and not candidates_of(word.lower())):
            return word.capitalize()
        american = americanize(word.lower())
        return word if american == word.lower() else match_case(word, american)

    return WORD.sub(respell, text)


def _renamed(
    texts: list[str], lexicon: Lexicon, pronoun_of: dict[str, str], offered: dict[str, list[str]]
) -> list[str]:
    """An unknown name becomes one that takes the same pronoun, and that the pair lacks."""
    words, new = dict.fromkeys(WORD.findall(" ".join(texts))), dict[str, str]()
    for name in (word for word in words if word in pronoun_of and word not in lexicon.names):
        free = [n for n in offered[pronoun_of[name]] if n not in (*words, *new.values())]
        if free:
            new[name] = free[zlib.crc32(name.encode()) % len(free)]
    return [WORD.sub(lambda word: new.get(word[0], word[0]), t) for t in texts] if new else texts


_MOST_PAIRS = 1000  # of each paradigm
_SENTENCE = re.compile(r"""(?:^|(?<=[.!?"] )|(?<="))[A-Z][A-Za-z', ]+[.!?]""", re.MULTILINE)
_PLURALS = {"is": "are", "was": "were", "has": "have", "does": "do"}
_SINGULARS = {plural: singular for singular, plural in _PLURALS.items()}
_SUBJECT = re.compile(rf"(He|She|It|They|We) ({'|'.join([*_PLURALS, *_SINGULARS])})\b(?!')(.*)")
_PREPOSITION = re.compile(r"\b(at|for|from|in|into|of|on|to|under|with) (a|an|the|my|their)\b")
_LAST_NOUN = re.compile(r"\b(a|an|the) ([a-z]+)(?=[,.!?]| (?:and|to|was|in|on)\b)")
_A_OR_AN = re.compile(r"\b([Aa]n?) ([a-z]+)")


def make_pairs(stories: Iterable[str], is_usable: Callable[[Pair], bool]) -> list[Pair]:
    """By breaking one thing in a sentence.

    Where a pair differs in a word, there are as many pairs in which that word is the wrong one. So
    a model gains nothing by knowing only which word is commoner.
    """
    sentences = dict.fromkeys(each for story in stories for each in _SENTENCE.findall(story))
    kinds: dict[tuple[str, str], list[list[Pair]]] = defaultdict(list)
    for sentence in sentences:
        for side, pairs in _broken(sentence):
            if all(map(is_usable, pairs)):
                kinds[pairs[0].paradigm, side].append(pairs)
    each_side = min(len(kinds["a_or_an", "a"]), len(kinds["a_or_an", "an"]), _MOST_PAIRS // 2)
    made = []
    for (_, side), groups in sorted(kinds.items()):
        pairs = [pair for group in groups for pair in group]
        made += pairs[: each_side if side else _MOST_PAIRS]
    return made


def _broken(sentence: str) -> Iterator[tuple[str, list[Pair]]]:
    """Pairs that count only together. For "a" and "an", also which of those is right."""
    found = _SUBJECT.fullmatch(sentence)
    if found and not re.match(r" (not )?an? ", found[3]):
        subject, verb, rest = found.groups()
        is_plural = subject in ("They", "We")
        if is_plural == (verb in _SINGULARS):
            other, wrong = "He" if is_plural else "They", (_PLURALS | _SINGULARS)[verb]
            mirrored = Pair("agreement", f"{other} {wrong}{rest}", f"{other} {verb}{rest}")
            yield "", [Pair("agreement", sentence, f"{subject} {wrong}{rest}"), mirrored]
    for paradigm, pattern in ("word_order", _PREPOSITION), ("article_order", _LAST_NOUN):
        swapped = pattern.sub(r"\2 \1", sentence, count=1)
        if swapped != sentence:
            yield "", [Pair(paradigm, sentence, swapped)]
    for found in _A_OR_AN.finditer(sentence):
        right = found[1].lower()
        if right == article_for(found[2]):
            wrong = match_case(found[1], "an" if right == "a" else "a")
            bad = sentence[: found.start()] + wrong + sentence[found.end(1) :]
            yield right, [Pair("a_or_an", sentence, bad)]


_FEWEST_PAIRS = 10  # of a paradigm that counts in the mean


def balance(by_frequency: Mapping[Pair, float]) -> tuple[list[Pair], dict[str, str]]:
    """Pairs on which word frequency alone scores 50%, given its 0, 0.5 or 1 for each.

    A paradigm that would keep too few stays whole. With the pairs comes, for each such paradigm,
    why it is left out of the mean.
    """
    paradigms: dict[str, list[Pair]] = defaultdict(list)
    for pair in sorted(by_frequency, key=lambda p: (p.paradigm, zlib.crc32(repr(p).encode()), p)):
        paradigms[pair.paradigm].append(pair)
    kept, left_out = [], {}
    for name, pairs in paradigms.items():
        wrong, tied, right = ([p for p in pairs if by_frequency[p] == n] for n in (0, 0.5, 1))
        even = tied + wrong[: len(right)] + right[: len(wrong)]
        if len(pairs) < _FEWEST_PAIRS:
            left_out[name] = f"fewer than {_FEWEST_PAIRS} pairs fit"
        elif len(even) < _FEWEST_PAIRS:
            left_out[name] = "word frequency alone decides its pairs"
        kept += pairs if name in left_out else even
    return kept, left_out
