"""Delete a descriptive adjective where it only adds detail to a noun."""

from operator import attrgetter

from topk_assets.vocabulary.careful import grammar, modifiers
from topk_assets.vocabulary.careful.contrast import adjectives_contrast
from topk_assets.vocabulary.careful.edited_story import EditedStory
from topk_assets.vocabulary.careful.lists import Item, cut_items, is_free, list_around
from topk_assets.vocabulary.careful.word import CarefulWord

_is_adjective, _low = attrgetter("is_adjective"), attrgetter("low")
_CONTINUES_LIST = modifiers.INTENSIFIERS | {",", "and"}


def may_follow_deleted_adjective(word: CarefulWord) -> bool:
    return word.is_noun or word.is_adjective or word.low in _CONTINUES_LIST


def delete_adjectives(story: EditedStory, at: int) -> None:
    words = story.words
    if not may_follow_deleted_adjective(words[at + 1]):
        return
    items = list_around(story, at, _is_adjective)
    if not items:
        return
    first, noun = items[0].first, items[-1].at + 1
    if not (words[noun].is_noun and _is_noun_phrase(story, first, noun)):
        return
    doomed = [_can_go(story, items, number) for number in range(len(items))]
    if not is_free(story, first, noun - 1) or (
        all(doomed) and _needs_adjective(story, first, noun)
    ):
        return
    before = story.unlimited_before(first)
    if before is None or not modifiers.SINGLES_OUT.isdisjoint(map(_low, before)):
        return
    if words[noun].low.endswith("s") and not modifiers.WARNINGS.isdisjoint(map(_low, before)):
        return
    written = [words[item.at].low for item in items]
    left = frozenset(low for low, goes in zip(written, doomed, strict=True) if not goes)
    if not left and words[noun] in before:
        return  # "a ball and a red ball"
    if not adjectives_contrast(story, noun, frozenset(written), left):
        cut_items(story, items, doomed, "delete_adjective")


def _is_noun_phrase(story: EditedStory, first: int, noun_at: int) -> bool:
    """Anywhere else the adjective may be a predicate, a verb, a noun, or about a whole class."""
    words = story.words
    opener, adjective, noun = words[first - 1], words[noun_at - 1], words[noun_at]
    if adjective.low in modifiers.ALSO_NOUNS and (
        opener.low not in grammar.ARTICLES or noun.low.endswith("s")
    ):
        return False  # "the giant walks", "in the dark cats see"
    if opener.low == "that":  # "knew that dirty water is bad"
        return words[first - 2].low in grammar.PREPOSITIONS
    if opener.is_possessive:  # "Mom's busy painting"
        return not noun.low.endswith("ing") or opener.low in grammar.POSSESSIVES - {"her"}
    if opener.low in modifiers.PLACE_PREPOSITIONS:  # not "afraid of loud dogs"
        return not words[first - 2].can_be_modifier or words[first - 2].low == "full"
    return opener.low in grammar.DETERMINERS or opener.low in modifiers.TAKES_OBJECTS


def _can_go(story: EditedStory, items: list[Item], number: int) -> bool:
    words, item = story.words, items[number]
    word, before, after = words[item.at], words[item.first - 1], words[item.at + 1]
    if item.at in story.spared:
        return False
    if word.kind != "adjective" or (word.low, after.low) in modifiers.FIXED_PHRASES:
        return False
    if word.low in modifiers.COLORS:
        # "A red and white ball" is not a red ball, nor "a dark green hat" a dark one.
        others = [words[other.at] for other in items if other != item]
        return not any(
            other.kind != "adjective"
            and (
                other.low in modifiers.COLORS or (other is before and other.low in modifiers.SHADES)
            )
            for other in others
        )
    if "and" in (before.low, after.low) and words[items[0].first - 1].low not in ("a", "an", "the"):
        return False  # "big and tiny fish" are two kinds of fish
    return not (before.low == "pretty" and before.kind != "adjective")


def _needs_adjective(story: EditedStory, first: int, noun_at: int) -> bool:
    """Whether the adjective is the point of the phrase."""
    words = story.words
    opener, noun = words[first - 1], words[noun_at].low
    if opener.low == "one":
        return noun not in modifiers.TIMES_OF_DAY
    if words[noun_at + 1].is_noun and words[noun_at + 1].low in modifiers.NEEDS_ADJECTIVE:
        return True  # "a sunny summer day"
    is_definite = opener.low == "the" or opener.is_possessive
    if noun in modifiers.NEEDS_ADJECTIVE or (noun in modifiers.BODY_PARTS and not is_definite):
        return True
    if opener.low not in grammar.DETERMINERS or opener.low in grammar.POSSESSIVES:
        return False
    verb = first - 2
    while words[verb].low in ("also", "always", "just", "really", "still", "now"):
        verb -= 1
    if words[verb].low in ("such", "what", "quite", "like") or words[verb].low.startswith("what'"):
        return True
    is_predicate = words[verb].low in grammar.LINKING_VERBS or (
        "'" in words[verb].low and words[verb].low != "there's"
    )
    return is_predicate and words[verb - 1].low != "there"
