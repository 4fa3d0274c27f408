"""Delete a descriptive adjective where it only adds detail to a noun."""

from operator import attrgetter

from topk_assets.vocabulary.careful import grammar, modifiers
from topk_assets.vocabulary.careful.draft import Draft
from topk_assets.vocabulary.careful.lists import Item, cut_items, is_free, list_around
from topk_assets.vocabulary.careful.word import CarefulWord, Kind

_is_adjective = attrgetter("is_adjective")


def delete_adjectives(draft: Draft, at: int) -> None:
    words = draft.words
    items = list_around(draft, at, _is_adjective)
    if not items:
        return
    first, noun = items[0].first, items[-1].at + 1
    if not (words[noun].is_noun and _opens_noun_phrase(words[first - 1])):
        return
    doomed = [_can_go(draft, items, number) for number in range(len(items))]
    if not is_free(draft, first, noun - 1) or (
        all(doomed) and _needs_adjective(draft, first, noun)
    ):
        return
    before = draft.sentence_before(first)
    if before is None or any(word.is_limiter for word in before):
        return
    if not _is_contrasted(words[noun], before, draft.sentence_after(noun)):
        cut_items(draft, items, doomed, "delete_adjective")


def _opens_noun_phrase(word: CarefulWord) -> bool:
    """Anywhere else the adjective may be a predicate, or make a claim about a whole class."""
    return (
        word.low in grammar.DETERMINERS
        or word.low in grammar.PREPOSITIONS
        or word.low in modifiers.TAKES_OBJECTS
        or _is_possessive(word)
    )


def _is_possessive(word: CarefulWord) -> bool:
    owner, _, clitic = word.low.partition("'")
    return word.low in grammar.POSSESSIVES or (
        clitic == "s" and owner not in grammar.FUNCTION_WORDS and owner != "let"
    )


def _can_go(draft: Draft, items: list[Item], number: int) -> bool:
    words, item = draft.words, items[number]
    word, before, after = words[item.at], words[item.first - 1], words[item.at + 1]
    if word.kind is not Kind.ADJECTIVE or (word.low, after.low) in modifiers.FIXED_PHRASES:
        return False
    if word.low in modifiers.COLORS:
        # "A red and white ball" is not a red ball, nor "a dark green hat" a dark one.
        others = [words[other.at] for other in items if other != item]
        return not any(
            other.kind is not Kind.ADJECTIVE
            and (
                other.low in modifiers.COLORS or (other is before and other.low in modifiers.SHADES)
            )
            for other in others
        )
    if "and" in (before.low, after.low) and words[items[0].first - 1].low not in ("a", "an", "the"):
        return False  # "big and tiny fish" are two kinds of fish
    return not (before.low == "pretty" and before.kind is not Kind.ADJECTIVE)


def _needs_adjective(draft: Draft, first: int, noun_at: int) -> bool:
    """Whether the adjective is the point of the phrase."""
    words = draft.words
    opener, noun = words[first - 1], words[noun_at].low
    if opener.low == "one":
        return noun not in modifiers.TIMES_OF_DAY
    if words[noun_at + 1].is_noun and words[noun_at + 1].low in modifiers.NEEDS_ADJECTIVE:
        return True  # "a sunny summer day"
    is_definite = opener.low == "the" or _is_possessive(opener)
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


def _is_contrasted(noun: CarefulWord, before: list[CarefulWord], after: list[CarefulWord]) -> bool:
    """ "A red ball and a blue ball", or "a blue one", are told apart by their adjectives."""
    return any(word is noun for word in before) or any(
        word is noun or word.low in ("one", "ones", "instead", "than") for word in after
    )
