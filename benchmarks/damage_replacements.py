"""Damage done to tokens that stay: wrong placeholders, spellings, articles and capitals."""

import re
from collections.abc import Iterator

from benchmarks import damage_words as english
from benchmarks.damage_alignment import PLACEHOLDER, Alignment, Token, starts_sentence

_WHOLE_PLACEHOLDER = re.compile(
    rf"{PLACEHOLDER.pattern}(s|es|ed|ing|er|est|ly|st|nd|rd|th)?('(s|ll|d|ve|re))?", re.IGNORECASE
)


def judge_pair(story: Alignment, i: int, j: int) -> Iterator[str]:
    """The kinds of damage in writing `story.new[j]` for `story.old[i]`."""
    old, new = story.old[i], story.new[j]
    if new.key in english.ARTICLES and old.key in english.ARTICLES:
        yield from _judge_article(story, i, j)
    if old.text == new.text:
        return
    if not old.is_word:
        # One dash for another is typography.
        if not {old.text, new.text} <= set("-–—"):
            yield "lost symbol"
    elif PLACEHOLDER.search(new.text):
        yield from _judge_placeholder(story, i, j)
    elif {old.key, new.key} != english.ARTICLES and (
        english.american(old.key) != english.american(new.key)
    ):
        yield "respelled into another word"
    elif old.text[0].isupper() and new.text[0].islower():
        yield "lost capital"
    elif old.text[0].islower() and new.text[0].isupper() and not starts_sentence(story.new, j):
        yield "added capital"


def _next_word(tokens: list[Token], at: int) -> str:
    return next((token.text for token in tokens[at + 1 : at + 3] if token.text not in "\"'"), ".")


def _judge_article(story: Alignment, i: int, j: int) -> Iterator[str]:
    old, new = story.old[i], story.new[j]
    old_next, new_next = _next_word(story.old, i), _next_word(story.new, j)
    if (old.key, old_next) == (new.key, new_next):
        return
    is_letter = old.text == "A" and not starts_sentence(story.old, i)
    if is_letter:
        if new.key != old.key:
            yield "wrong article"
    elif PLACEHOLDER.match(new_next):
        if new.key == "an":
            yield "an before a placeholder"
    elif new_next[0].isalnum() and new.key != english.article_for(new_next.lower()):
        yield "wrong article"


def _judge_placeholder(story: Alignment, i: int, j: int) -> Iterator[str]:
    old = story.old[i]
    whole = _WHOLE_PLACEHOLDER.fullmatch(story.new[j].text)
    if not whole:
        yield "split word"
        return
    if whole[1] == "NAME":
        if old.key in english.TITLES:
            if [token.text for token in story.new[j + 1 : j + 2]] == ["."] and any(
                PLACEHOLDER.match(token.text) or token.text == _next_word(story.old, i + 1)
                for token in story.new[j + 2 : j + 3]
            ):
                yield "title and name"
        elif not _is_name(story.old, i):
            yield "false name"
    elif whole[1] == "NUM" and not english.is_quantity(old.key.removesuffix("s")):
        yield "false number"
    elif _follows_title(story.old, i) and old.text[0].isupper():
        yield "title and name"


def _follows_title(tokens: list[Token], at: int) -> bool:
    before = [token.key for token in tokens[max(at - 2, 0) : at] if token.key != "."]
    return bool(before) and before[-1] in english.TITLES


def _is_name(tokens: list[Token], at: int) -> bool:
    if not tokens[at].text[0].isupper():
        return False
    word = tokens[at].key.removesuffix("'s")
    uses = [
        place
        for place, token in enumerate(tokens)
        if token.key.removesuffix("'s") == word and token.text[0].isupper()
    ]
    if word in english.FUNCTION_WORDS - {"will", "may"} or word.split("'")[0] in english.SUBJECTS:
        return False
    if word in english.INTERJECTIONS:
        return any(
            not starts_sentence(tokens, place) and tokens[place - 1].is_word for place in uses
        )
    if any(not starts_sentence(tokens, place) for place in uses):
        return True
    if not english.lemmas(word):
        return not (word.endswith("ly") and english.is_adjective(word[:-2]))
    return any(_is_bare_subject(tokens, place) for place in uses)


def _is_bare_subject(tokens: list[Token], at: int) -> bool:
    """As in "Daisy ran": a common noun would need an article there, or be a plural."""
    word = tokens[at].key
    if word.endswith("'s"):
        return word != "let's"
    following = _next_word(tokens, at).lower()
    if word not in english.lemmas(word).get("NOUN", (word,)):
        return following in ("was", "is")
    if following == "and":
        partner = _next_word(tokens, at + 1)
        return partner[0].isupper() or partner in english.DEFINITE
    if following == "the":
        return "VERB" not in english.lemmas(word)
    is_present = following.endswith("s") and "VERB" in english.lemmas(following)
    return following in english.AUXILIARIES or is_present or english.is_past_tense(following)
