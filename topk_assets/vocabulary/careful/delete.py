"""Delete an adjective that only adds detail to a noun, or an adverb on which nothing leans.

A modifier stays if it tells two things apart: "the red car ... the yellow car". One that stands in
a list, such as "big, very shiny and red", goes with its intensifiers and one comma or "and".
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress, pairwise
from operator import attrgetter, not_

from topk_assets.vocabulary.careful import english
from topk_assets.vocabulary.careful.spelling import split_clitic
from topk_assets.vocabulary.careful.words import COLOR_WORDS, CarefulWord, EditedStory
from topk_assets.vocabulary.edits import Change, Outcome
from topk_assets.vocabulary.rules import Fate

_is_adjective, _low = attrgetter("is_adjective"), attrgetter("low")
_is_adverb = attrgetter("is_adverb")
_CONTINUES_LIST = english.INTENSIFIERS | {",", "and"}
_BEFORE_DELETED = _CONTINUES_LIST.union(
    ["that"], english.PLACE_PREPOSITIONS, english.DETERMINERS, english.TAKES_OBJECTS
)
_JOINS_CLAUSES = ("and", "but", "so", "then", "until", "when")
_ASPECT_VERBS = ("began", "continued", "started")
_MANNER = "delete_adverb"
_OPENING = "delete_opening_adverb"
_COMPARES = frozenset({"instead", "not", "one", "ones", "than"})
_ADVERB_REACH = 20
_LONGEST_LIST = 6
_FIXED_FATES = (Fate.HIDE, Fate.REPLACE)


@dataclass(slots=True)
class _Item:
    first: int  # its first intensifier, or the modifier itself
    at: int


def may_follow_deleted_adjective(word: CarefulWord) -> bool:
    return word.is_noun or word.is_adjective or word.low in _CONTINUES_LIST


def may_precede_deleted_adjective(word: CarefulWord) -> bool:
    return word.is_possessive or word.is_adjective or word.low in _BEFORE_DELETED


def delete_adjectives(story: EditedStory, at: int) -> None:
    words = story.words
    before_it, after_it = words[at - 1], words[at + 1]
    if not (may_follow_deleted_adjective(after_it) and may_precede_deleted_adjective(before_it)):
        return
    items = _list_around(story, at, _is_adjective)
    if not items:
        return
    first, noun = items[0].first, items[-1].at + 1
    if not (words[noun].is_noun and _is_noun_phrase(story, first, noun)):
        return
    doomed = [_can_go(story, items, item) for item in items]
    if (
        not any(doomed)
        or not _is_free(story, first, noun - 1)
        or (all(doomed) and _needs_adjective(story, first, noun))
    ):
        return
    before = story.unlimited_before(first)
    if before is None or not english.SINGLES_OUT.isdisjoint(map(_low, before)):
        return
    if words[noun].low.endswith("s") and not english.WARNINGS.isdisjoint(map(_low, before)):
        return
    written = [words[item.at].low for item in items]
    left = frozenset(compress(written, map(not_, doomed)))
    if not left and words[noun] in before:
        return  # "a ball and a red ball"
    if not _adjectives_contrast(story, noun, frozenset(written), left):
        _cut_items(story, items, doomed, "delete_adjective")


def _is_noun_phrase(story: EditedStory, first: int, noun_at: int) -> bool:
    """Anywhere else the adjective may be a predicate, a verb, a noun, or about a whole class."""
    words = story.words
    opener, adjective, noun = words[first - 1], words[noun_at - 1], words[noun_at]
    if adjective.low in english.ALSO_NOUNS and (
        opener.low not in english.ARTICLES or noun.low.endswith("s")
    ):
        return False  # "the giant walks", "in the dark cats see"
    if opener.low == "that":  # "knew that dirty water is bad"
        return words[first - 2].low in english.PREPOSITIONS
    if opener.is_possessive:  # "Mom's busy painting"
        return not noun.low.endswith("ing") or opener.low in english.POSSESSIVES - {"her"}
    if opener.low in english.PLACE_PREPOSITIONS:  # not "afraid of loud dogs"
        return not words[first - 2].can_be_modifier or words[first - 2].low == "full"
    return opener.low in english.DETERMINERS or opener.low in english.TAKES_OBJECTS


def _can_go(story: EditedStory, items: list[_Item], item: _Item) -> bool:
    words = story.words
    word, before, after = words[item.at], words[item.first - 1], words[item.at + 1]
    if item.at in story.spared:
        return False
    if word.kind != "adjective" or (word.low, after.low) in english.FIXED_PHRASES:
        return False
    if word.low in english.COLORS:
        # "A red and white ball" is not a red ball, nor "a dark green hat" a dark one.
        others = [words[other.at] for other in items if other is not item]
        return not any(
            other.kind != "adjective"
            and (other.low in english.COLORS or (other is before and other.low in english.SHADES))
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
        return noun not in english.TIMES_OF_DAY
    if words[noun_at + 1].is_noun and words[noun_at + 1].low in english.NEEDS_ADJECTIVE:
        return True  # "a sunny summer day"
    is_definite = opener.low == "the" or opener.is_possessive
    if noun in english.NEEDS_ADJECTIVE or (noun in english.BODY_PARTS and not is_definite):
        return True
    if opener.low not in english.DETERMINERS or opener.low in english.POSSESSIVES:
        return False
    verb = first - 2
    while words[verb].low in ("also", "always", "just", "really", "still", "now"):
        verb -= 1
    if words[verb].low in ("such", "what", "quite", "like") or words[verb].low.startswith("what'"):
        return True
    is_predicate = words[verb].low in english.LINKING_VERBS or (
        "'" in words[verb].low and words[verb].low != "there's"
    )
    return is_predicate and words[verb - 1].low != "there"


def delete_adverbs(story: EditedStory, at: int) -> None:
    words = story.words
    items = _list_around(story, at, _is_adverb)
    if not items:
        return
    first, last = items[0].first, items[-1].at
    has_comma = words[last + 1].text == ","
    if not _is_free(story, first, last + has_comma) or _adverb_contrasts(story, at):
        return
    doomed = [words[item.at].kind == "adverb" and item.at not in story.spared for item in items]
    if story.opens_sentence(first):
        # "Quickly, the door!"
        is_order = (
            words[first - 1].text in english.QUOTES
            and story.touches_next(first - 1)
            and words[at].low in english.MANNER_ADVERBS
        )
        if all(doomed) and not is_order and _opens_clause(words[last + 1 + has_comma]):
            _cut_tokens(story, first, last + has_comma, _OPENING)
        return

    before = story.unlimited_before(first)
    previous, following = words[first - 1], words[last + 1]
    if before is None or not words[at].text.islower():
        return
    if previous.low == "so" and (words[at].low in english.MANNER_ADVERBS or not has_comma):
        return  # "so loudly that", "so suddenly he fell"
    if previous.low in _JOINS_CLAUSES or previous.text == ",":
        if has_comma and all(doomed) and _opens_clause(words[last + 2]):
            _cut_tokens(story, first, last + 1, _OPENING)
        elif all(doomed) and (following.is_verb or _opens_clause(following)):
            # With anything else after it, the adverb pairs with what came before "and".
            _cut_tokens(story, first, last, _MANNER)
    elif _is_beside_verb(story, before, first, last):
        _cut_items(story, items, doomed, _MANNER)


def delete_degree_adverb(story: EditedStory, at: int) -> None:
    """ "Really" and its like, before the word that they strengthen."""
    previous, following = story.words[at - 1], story.words[at + 1]
    if not (following.is_verb or following.can_be_modifier) or following.is_limiter:
        return
    if story.words[at].low not in english.DEGREE_ADVERBS and following.is_verb:
        return
    if previous.low == "the" or following.low == "much":
        return  # "the very same", "thank you very much"
    if not previous.is_word or previous.low in english.GRADERS or not _is_free(story, at, at):
        return
    if story.unlimited_before(at) is not None:
        _cut_tokens(story, at, at, "delete_degree_adverb")


def _opens_clause(word: CarefulWord) -> bool:
    """A word that can take over the start of a sentence, and its capital."""
    if not word.is_word or word.fate is Fate.REPLACE or word.kind == "adverb":
        return False
    stem = split_clitic(word.low)[0]
    return (
        stem in english.SUBJECTS
        or stem in english.DETERMINERS
        or stem in ("after", "all", "when")
        or word.text[0].isupper()
    )


def _is_beside_verb(
    story: EditedStory, before: Sequence[CarefulWord], first: int, last: int
) -> bool:
    words = story.words
    previous, following = words[first - 1], words[last + 1]
    if not previous.is_word or previous.low in english.GRADERS or previous.low in ("or", "nor"):
        return False
    if previous.low in english.ARTICLES or previous.low == "the":
        return False  # "a brightly colored bird"
    if following.low in ("enough", "ever", "than", "or") or following.text == "-":
        return False
    if following.low == "as" and words[last + 2].low in english.ARTICLES:
        return False  # "softly as a mouse"
    is_manner = words[last].low in english.MANNER_ADVERBS
    opens_phrase = previous.low in english.LINKING_VERBS or previous.low in english.TAKES_OBJECTS
    if is_manner and opens_phrase and following.is_verb and not following.low.endswith("ing"):
        return False  # "was beautifully made", "saw brightly colored birds"
    if following.is_verb and not following.can_be_modifier:
        return previous.low not in english.POSSESSIVES and previous.low not in ("with", "of")
    if previous.low in english.LINKING_VERBS and not previous.low.startswith("look"):
        return following.is_word and words[last].low in english.SENTENCE_ADVERBS
    if any(word.low in english.NEEDS_ADVERB for word in before[-5:]):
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
        if word.low in english.MODALS or (leads_in and following.is_plain_verb):
            return True
        if following.low == "at" and word.low in ("bad", "better", "good", "great"):
            return True
        previous = word.low
    return False


def _adjectives_contrast(
    story: EditedStory, noun_at: int, written: frozenset[str], left: frozenset[str]
) -> bool:
    """Whether the noun could be taken for another, with only `left` of its `written` adjectives."""
    noun = story.words[noun_at]
    if not left:
        for word in story.sentence_after(noun_at):
            if word is noun or word.low in _COMPARES:
                return True
    for rival in _phrases_of(story, noun.low):
        if left <= rival and not (written <= rival or rival <= written):
            return True
    colors = (written - left) & english.COLORS
    if colors and not story.landmark_words().isdisjoint(COLOR_WORDS):
        return True  # "sorted them by color"
    return bool(colors) and any(
        rival & english.COLORS - colors for rival in _phrases_of(story, "one")
    )


def _adverb_contrasts(story: EditedStory, at: int) -> bool:
    opposites = english.OPPOSITE_ADVERBS.get(story.words[at].low)
    if not opposites:
        return False
    nearby = story.words[max(at - _ADVERB_REACH, 0) : at + _ADVERB_REACH]
    return any(word.low in opposites for word in nearby)


def _phrases_of(story: EditedStory, noun: str) -> set[frozenset[str]]:
    """Each list of adjectives that stands before this noun anywhere in the story."""
    words = story.words
    if story.described is None:
        story.described = defaultdict(list)
        for at in story.landmarks:
            if words[at].is_adjective:
                story.described[words[at + 1].low].append(at)
    if noun not in story.phrases:
        story.phrases[noun] = {_list_ending_at(story, at) for at in story.described[noun]}
    return story.phrases[noun]


def _list_ending_at(story: EditedStory, at: int) -> frozenset[str]:
    words, adjectives = story.words, []
    while words[at].is_adjective:
        adjectives.append(words[at].low)
        at -= 2 if words[at - 1].low in (",", "and") else 1
    return frozenset(adjectives)


def _list_around(
    story: EditedStory, at: int, belongs: Callable[[CarefulWord], bool]
) -> list[_Item]:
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
        while words[after].low in english.INTENSIFIERS and after < first + _LONGEST_LIST:
            after += 1
        if not belongs(words[after]):
            return items
        items.append(_Item(first, after))
    return []


def _item(story: EditedStory, at: int) -> _Item:
    words, first = story.words, at
    while at - first < _LONGEST_LIST:
        repeated = words[first - 1].text == "," and first < at  # "very, very big"
        if words[first - 1 - repeated].low not in english.INTENSIFIERS:
            break
        first -= 1 + repeated
    return _Item(first, at)


def _is_free(story: EditedStory, first: int, last: int) -> bool:
    """Whether no other edit touches these tokens, and no deletion touches their neighbours."""
    return not story.settled or (
        story.settled.keys().isdisjoint(range(first, last + 1))
        and not (story.is_deleted(first - 1) or story.is_deleted(last + 1))
    )


def _cut_tokens(story: EditedStory, first: int, last: int, rule: str) -> None:
    """Delete tokens that the table has no edit of its own for."""
    strangers = 0
    if not story.spared.isdisjoint(range(first, last + 1)):
        return
    for word in story.words[first : last + 1]:
        if word.fate in _FIXED_FATES:
            return
        strangers += word.change is not None
    if not story.has_articles and story.words[first - 1].low in english.ARTICLES:
        return
    story.cut(first, last, _deletion(rule, strangers))


def _cut_items(story: EditedStory, items: list[_Item], doomed: list[bool], rule: str) -> None:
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
        _cut_tokens(story, first, last, rule)


@cache
def _deletion(rule: str, words: int) -> Change:
    return Change(Outcome.DELETED, rule, words=words)
