"""Delete an adverb of manner, time or degree where nothing leans on it."""

from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter

from topk_assets.vocabulary.careful import grammar, modifiers
from topk_assets.vocabulary.careful.contrast import adverb_contrasts
from topk_assets.vocabulary.careful.edited_story import EditedStory
from topk_assets.vocabulary.careful.lists import cut_items, cut_tokens, is_free, list_around
from topk_assets.vocabulary.careful.spelling import split_clitic
from topk_assets.vocabulary.careful.word import CarefulWord
from topk_assets.vocabulary.table import Fate

_is_adverb = attrgetter("is_adverb")
_JOINS_CLAUSES = ("and", "but", "so", "then", "until", "when")
_ASPECT_VERBS = ("began", "continued", "started")
_MANNER = "delete_adverb"
_OPENING = "delete_opening_adverb"


def delete_adverbs(story: EditedStory, at: int) -> None:
    words = story.words
    items = list_around(story, at, _is_adverb)
    if not items:
        return
    first, last = items[0].first, items[-1].at
    has_comma = words[last + 1].text == ","
    if not is_free(story, first, last + has_comma) or adverb_contrasts(story, at):
        return
    doomed = [words[item.at].kind == "adverb" and item.at not in story.spared for item in items]
    if story.opens_sentence(first):
        # "Quickly, the door!"
        is_order = (
            words[first - 1].text in grammar.QUOTES
            and story.touches_next(first - 1)
            and words[at].low in modifiers.MANNER_ADVERBS
        )
        if all(doomed) and not is_order and _opens_clause(words[last + 1 + has_comma]):
            cut_tokens(story, first, last + has_comma, _OPENING)
        return

    before = story.unlimited_before(first)
    previous, following = words[first - 1], words[last + 1]
    if before is None or not words[at].text.islower():
        return
    if previous.low == "so" and (words[at].low in modifiers.MANNER_ADVERBS or not has_comma):
        return  # "so loudly that", "so suddenly he fell"
    if previous.low in _JOINS_CLAUSES or previous.text == ",":
        if has_comma and all(doomed) and _opens_clause(words[last + 2]):
            cut_tokens(story, first, last + 1, _OPENING)
        elif all(doomed) and (following.is_verb or _opens_clause(following)):
            # With anything else after it, the adverb pairs with what came before "and".
            cut_tokens(story, first, last, _MANNER)
    elif _is_beside_verb(story, before, first, last):
        cut_items(story, items, doomed, _MANNER)


def delete_degree_adverb(story: EditedStory, at: int) -> None:
    """ "Really" and its like, before the word that they strengthen."""
    previous, following = story.words[at - 1], story.words[at + 1]
    if not (following.is_verb or following.can_be_modifier) or following.is_limiter:
        return
    if story.words[at].low not in modifiers.DEGREE_ADVERBS and following.is_verb:
        return
    if previous.low == "the" or following.low == "much":
        return  # "the very same", "thank you very much"
    if not previous.is_word or previous.low in modifiers.GRADERS or not is_free(story, at, at):
        return
    if story.unlimited_before(at) is not None:
        cut_tokens(story, at, at, "delete_degree_adverb")


def _opens_clause(word: CarefulWord) -> bool:
    """A word that can take over the start of a sentence, and its capital."""
    if not word.is_word or word.fate is Fate.REPLACE or word.kind == "adverb":
        return False
    stem = split_clitic(word.low)[0]
    return (
        stem in grammar.SUBJECTS
        or stem in grammar.DETERMINERS
        or stem in ("after", "all", "when")
        or word.text[0].isupper()
    )


def _is_beside_verb(
    story: EditedStory, before: Sequence[CarefulWord], first: int, last: int
) -> bool:
    words = story.words
    previous, following = words[first - 1], words[last + 1]
    if not previous.is_word or previous.low in modifiers.GRADERS or previous.low in ("or", "nor"):
        return False
    if previous.low in grammar.ARTICLES or previous.low == "the":
        return False  # "a brightly colored bird"
    if following.low in ("enough", "ever", "than", "or") or following.text == "-":
        return False
    if following.low == "as" and words[last + 2].low in grammar.ARTICLES:
        return False  # "softly as a mouse"
    is_manner = words[last].low in modifiers.MANNER_ADVERBS
    opens_phrase = previous.low in grammar.LINKING_VERBS or previous.low in modifiers.TAKES_OBJECTS
    if is_manner and opens_phrase and following.is_verb and not following.low.endswith("ing"):
        return False  # "was beautifully made", "saw brightly colored birds"
    if following.is_verb and not following.can_be_modifier:
        return previous.low not in grammar.POSSESSIVES and previous.low not in ("with", "of")
    if previous.low in grammar.LINKING_VERBS and not previous.low.startswith("look"):
        return following.is_word and words[last].low in modifiers.SENTENCE_ADVERBS
    if any(word.low in modifiers.NEEDS_ADVERB for word in before[-5:]):
        return False
    if is_manner and _says_how_to_act(before):
        return False
    joint = last + 1 + (following.text == ",")
    if words[joint].low in ("and", "but"):  # "slowly but surely", "gently and with care"
        partner = words[joint + 1]
        return partner.is_verb or _opens_clause(partner) or partner.low in ("then", "soon")
    return True


def _says_how_to_act(before: Sequence[CarefulWord]) -> bool:
    """In an order, a rule or a skill the manner is the point: "you must drive carefully"."""
    if (
        before
        and before[0].is_plain_verb
        and not any(word.is_inflected_verb for word in before[:2])
    ):
        return True
    previous = ""
    for word, following in pairwise(before):
        leads_in = word.text == '"' or (word.low == "to" and previous not in _ASPECT_VERBS)
        if word.low in grammar.MODALS or (leads_in and following.is_plain_verb):
            return True
        if following.low == "at" and word.low in ("bad", "better", "good", "great"):
            return True
        previous = word.low
    return False
