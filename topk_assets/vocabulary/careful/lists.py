"""Lists of modifiers, such as "big, very shiny and red", and cutting items out of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from topk_assets.vocabulary.careful import grammar, modifiers
from topk_assets.vocabulary.careful.edited_story import EditedStory
from topk_assets.vocabulary.careful.word import CarefulWord
from topk_assets.vocabulary.edits import Change, Outcome
from topk_assets.vocabulary.table import Fate

_LONGEST_LIST = 6
_FIXED_FATES = (Fate.HIDE, Fate.REPLACE)


@dataclass(slots=True)
class Item:
    first: int  # its first intensifier, or the modifier itself
    at: int


def list_around(story: EditedStory, at: int, belongs: Callable[[CarefulWord], bool]) -> list[Item]:
    """The list that the modifier at this position is in; nothing if it is implausibly long."""
    words = story.words
    items = [_item(story, at)]
    while len(items) <= _LONGEST_LIST:
        before = items[0].first - 1
        before -= words[before].low == "and"
        before -= words[before].text == ","
        if not belongs(words[before]):
            break
        items.insert(0, _item(story, before))
    while len(items) <= _LONGEST_LIST:
        after = items[-1].at + 1
        after += words[after].text == ","
        after += words[after].low == "and"
        first = after
        while words[after].low in modifiers.INTENSIFIERS and after < first + _LONGEST_LIST:
            after += 1
        if not belongs(words[after]):
            return items
        items.append(Item(first, after))
    return []


def _item(story: EditedStory, at: int) -> Item:
    words, first = story.words, at
    while at - first < _LONGEST_LIST:
        repeated = words[first - 1].text == "," and first < at  # "very, very big"
        if words[first - 1 - repeated].low not in modifiers.INTENSIFIERS:
            break
        first -= 1 + repeated
    return Item(first, at)


def is_free(story: EditedStory, first: int, last: int) -> bool:
    """Whether no other edit touches these tokens, and no deletion touches their neighbours."""
    return not story.settled or (
        story.settled.keys().isdisjoint(range(first, last + 1))
        and not (story.is_deleted(first - 1) or story.is_deleted(last + 1))
    )


def cut_tokens(story: EditedStory, first: int, last: int, rule: str) -> None:
    """Delete tokens that the table has no edit of its own for."""
    strangers = 0
    if not story.spared.isdisjoint(range(first, last + 1)):
        return
    for word in story.words[first : last + 1]:
        if word.fate in _FIXED_FATES:
            return
        strangers += word.change is not None
    if not story.has_articles and story.words[first - 1].low in grammar.ARTICLES:
        return
    story.cut(first, last, _deletion(rule, strangers))


def cut_items(story: EditedStory, items: list[Item], doomed: list[bool], rule: str) -> None:
    """Delete some items of a list, each with its intensifiers and one comma or "and"."""
    number = 0
    while number < len(items):
        if not doomed[number]:
            number += 1
            continue
        start = number
        while number < len(items) and doomed[number]:
            number += 1
        first, last = items[start].first, items[number - 1].at
        if number < len(items):
            last = items[number].first - 1
            if start and story.words[last].low == "and":  # "big, shiny, and red"
                first, last = items[start - 1].at + 1, last - 1
        elif start:
            first = items[start - 1].at + 1
        cut_tokens(story, first, last, rule)


@cache
def _deletion(rule: str, words: int) -> Change:
    return Change(Outcome.DELETED, rule, words=words)
