"""Which form of a verb stands here, if it is surely a verb."""

from topk_assets.vocabulary.careful import grammar
from topk_assets.vocabulary.careful.edited_story import EditedStory
from topk_assets.vocabulary.careful.word import CarefulWord
from topk_assets.vocabulary.english import word_set
from topk_assets.vocabulary.substitutes.options import Option

_PASSED_OVER = word_set(
    "all already also always both even ever just never not often only really sometimes soon still "
    "then"
)
_HAVE = word_set("had has have having hadn't hasn't haven't i've we've you've they've")
_PASSIVE = grammar.LINKING_VERBS | word_set("get gets getting got isn't wasn't aren't weren't")
_BEFORE_PLAIN = grammar.MODALS | word_set(
    "can't cannot couldn't did didn't do does doesn't don't i'll let's please shall shouldn't to "
    "we'll will won't would wouldn't you'll"
)
_BEFORE_FINITE = word_set('and but or who that , "')
_BEFORE_ING = word_set("began keep keeps kept start started starts stop stopped stops")
_LET = word_set("help helped helps let lets")
_FEELINGS = word_set(
    "angry brave curious excited friends frightened glad grateful happy kind proud sad scared "
    "sorry surprised thankful tired"
)
_OBJECT_OPENERS = word_set("a an her him his its me my our some the their them us your")


def verb_tag(story: EditedStory, at: int, option: Option) -> str | None:
    words, tags, before = story.words, option.tags, at - 1
    while words[before].low in _PASSED_OVER or words[before].is_adverb:
        before -= 1
    word, previous = words[at], words[before]
    if not option.is_trusted:
        if "DET" in previous.marks and previous.low not in ("her", "that", "this"):
            return None
        if option.is_broader and story.unlimited_before(at) is None:
            return None  # he who did not whisper may have said it
    has_object = words[at + 1].low in _OBJECT_OPENERS and "DET" not in previous.marks
    if "VBG" in tags:
        if has_object or previous.low in _BEFORE_ING:
            return "VBG"
        is_attribute = words[at + 1].is_noun and not (previous.is_verb or "BE" in previous.marks)
        is_noun = previous.is_adjective or "DET" in previous.marks
        return None if (is_attribute or is_noun) and not option.is_trusted else "VBG"
    if "VB" in tags and previous.low in _BEFORE_PLAIN:
        return "VB"
    if tags == {"VB"} and _is_one_subject(story, before):
        return None  # "Sue pet the dog" is in the past
    if tags.isdisjoint(("VBD", "VBN")):
        is_verb = not (word.is_noun or word.can_be_modifier) or _is_subject(previous, tags)
        is_verb = is_verb or _is_second_verb(story, before, tags)
        return min(tags) if is_verb or has_object or option.is_trusted else None
    return None if "VB" in tags else _past_tag(story, at, before, option)


def _is_subject(word: CarefulWord, tags: frozenset[str]) -> bool:
    if "VB" in tags:
        return word.low in ("i", "you", "we", "they")
    return "SUBJ" in word.marks or word.low == "who"


def _is_one_subject(story: EditedStory, at: int) -> bool:
    earlier, word = story.words[at - 1], story.words[at]
    is_singular = word.low in ("he", "she") or "NAME" in word.marks
    return is_singular and ("END" in earlier.marks or earlier.text in (",", '"'))


def _is_second_verb(story: EditedStory, before: int, tags: frozenset[str]) -> bool:
    """ "Loved to run and hop", "let them press it"."""
    words = story.words
    if "VB" not in tags:
        return False
    if words[before].low == "and":
        return words[before - 1].is_plain_verb and words[before - 2].low in _BEFORE_PLAIN
    is_doer = words[before].low in ("him", "me", "them", "us") or "NAME" in words[before].marks
    return is_doer and words[before - 1].low in _LET


def _past_tag(story: EditedStory, at: int, before: int, option: Option) -> str | None:
    """Most verbs have one form for "took" and "taken"."""
    words, previous = story.words, story.words[before]
    if previous.low in _HAVE or ("SUBJ" in previous.marks and words[before - 1].low in _HAVE):
        return "VBN"
    if previous.low in _PASSIVE or "BE" in previous.marks or "DEGREE" in previous.marks:
        return "VBN" if option.is_trusted else None  # it may be an adjective
    if "VBD" not in option.tags:
        return "VBN" if option.is_trusted else None
    if "SUBJ" in previous.marks or previous.is_noun or option.is_trusted:
        return "VBD"
    if previous.low in _BEFORE_FINITE:
        earlier = words[max(before - 4, 0) : before]
        if previous.low == "and" and words[before - 1].low in _FEELINGS:
            return "VBD"  # "was excited and hopped" is no passive
        return None if any(w.low in _HAVE or w.low in _PASSIVE for w in earlier) else "VBD"
    return "VBD" if not previous.is_verb and "PREP" not in previous.marks else None
