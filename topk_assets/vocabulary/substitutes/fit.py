"""The form that a substitute for a noun or a verb takes in its sentence, if it fits there."""

from itertools import pairwise

from topk_assets.vocabulary.careful import english
from topk_assets.vocabulary.careful.words import CarefulWord, EditedStory, Option
from topk_assets.vocabulary.dictionary import word_set

_COUNTERS = word_set(
    "another both each every few many one two three four five six seven eight nine ten several "
    "these those"
)
_OPENERS = _COUNTERS | word_set("all any more much no")
_DEFINITE = english.POSSESSIVES | word_set("the this that these those")
_PLURAL_AGREEMENT = word_set("are aren't have one ones them they they're were weren't")
_SIZES = word_set(
    "baby big enormous giant huge large little long round short small tall tiny whole"
)
_TURNS = word_set("change changed changes transform transformed turn turned turning turns")
_BEFORE_KIND = word_set("became become not wasn't")
_PLAIN_MODIFIERS = word_set("baby favorite friend little mama mommy other own pet same")
# A noun with no determiner after one of these is about the whole class.
_ATTITUDES = english.WARNINGS | word_set(
    "about allergic enjoy enjoyed enjoys favorite like liked likes love loved loves prefer"
)
_PARTICULAR = english.TAKES_OBJECTS | word_set("of with were some")
_GENERAL_VERBS = word_set("can can't cannot does doesn't has is must needs never should would")
_COMMON_VERBS = word_set("buy catch drink find have help like love pick play see sell share watch")
# "Watched the bee fly away" has no "bee fly".
_BEFORE_DOER = word_set("heard help helped let made make saw see watch watched watching")
_DONE = word_set("come dance fall feel find fly get go jump look move run sing swim")
_SELDOM_NOUNS = word_set("close cut fit free helps high hit leave let put rise stay wake")
_GREETINGS = word_set("bye goodbye hello hey hi please sorry thanks worry you")
_NO_ADDRESS = word_set("animal creature man person thing woman")
_VERBS_IN_S = (
    english.MOSTLY_VERBS
    | english.SPEECH_VERBS
    | word_set("eats falls flies jumps likes lives looks loves runs seems sits smiles stops tries")
)


def noun_tag(story: EditedStory, at: int, option: Option) -> str | None:
    words, first = story.words, at - len(option.modifier)
    word, tag = words[at], "NN" if "NN" in option.tags else "NNS"
    opener_at = opener_of(story, first)
    opener = words[opener_at]
    if tag == "NNS" and word.is_verb and opener.low in ("that", "this"):
        return None  # "that sounds fun"
    if tag not in option.changes or _breaks_possessive(
        word, words[at + 1], option.changes[tag].text
    ):
        return None
    if option.is_trusted:
        return None if word.is_verb and _is_before_verb(opener) and opener_at == at - 1 else tag
    does_it = words[opener_at - 1].low in _BEFORE_DOER and words[at + 1].low in _DONE
    if (_modifies(word, words[at + 1], tag) and not does_it) or _is_modifier(opener):
        return None  # "carrot cake", "a toy owl"
    predicate = story.sentence_after(at)[1:3] if "BE" in words[at + 1].marks else ()
    adjectives = [*words[opener_at + 1 : first], *predicate]
    if adjectives and _clashes(adjectives, option.candidate.split()):
        return None
    if option.is_broader and _is_about_kinds(story, at):
        return None
    if _is_addressed(story, opener_at, at) and tag == "NN" and not option.is_mass:
        return None if option.candidate in _NO_ADDRESS else tag
    has_determiner = "DET" in opener.marks or opener.low in _OPENERS
    could_be_other = (word.is_verb or word.can_be_modifier) and not option.modifier
    follows_preposition = "PREP" in opener.marks and opener.low != "to"
    if could_be_other and not (has_determiner or follows_preposition or opener.low in _PARTICULAR):
        return None
    if option.is_mass and not _can_be_mass(story, opener_at, at, tag):
        return None
    if option.is_broader and not _is_particular(story, opener_at, tag == "NN", option):
        return None
    if option.is_broader and _stands_for_its_kind(story, opener_at, at, tag):
        return None
    return tag


def _is_addressed(story: EditedStory, opener_at: int, at: int) -> bool:
    """ "Thank you, little bee!" """
    words = story.words
    greeting = words[opener_at - (words[opener_at].text == ",")]
    is_greeted = greeting.low in _GREETINGS and (
        greeting.low != "you" or words[opener_at].text == ","
    )
    return is_greeted and words[at + 1].text in (",", ".", "!", "?")


def opener_of(story: EditedStory, at: int) -> int:
    """The token before the noun's adjectives, which is its determiner if it has one."""
    words = story.words
    at -= 1
    while _describes(words[at]):
        at -= 1
        if words[at].low in (",", "and") and words[at - 1].is_adjective:
            at -= 1
    return at


def _describes(word: CarefulWord) -> bool:
    is_only_adjective = "ADJ" in word.marks and not (word.is_noun or word.is_verb)
    low = word.low
    return (
        word.is_adjective
        or is_only_adjective
        or low in _PLAIN_MODIFIERS
        or low in english.INTENSIFIERS
    )


def _breaks_possessive(word: CarefulWord, following: CarefulWord, new: str) -> bool:
    """Only a plural in s takes a bare apostrophe: not "kids's", nor "people'"."""
    is_bare = following.text == "'" and word.low.endswith("s")
    return new.endswith("s's") or (is_bare and not new.endswith("s"))


def _clashes(adjectives: list[CarefulWord], candidate: list[str]) -> bool:
    """ "A big little dog", "the shiny rock was shiny"."""
    has_two_sizes = any(map(_is_size, adjectives)) and not _SIZES.isdisjoint(candidate)
    return has_two_sizes or any(word.low in candidate for word in adjectives)


def _is_size(word: CarefulWord) -> bool:
    """As it is written, or once it has its substitute."""
    return word.low in _SIZES or any(not _SIZES.isdisjoint(each.forms) for each in word.options)


def _is_about_kinds(story: EditedStory, at: int) -> bool:
    """ "The rose turned into a tulip", "it was not a stick, but a snake"."""
    sentence = [word.low for word in story.sentence_around(at)]
    if "into" in sentence and not _TURNS.isdisjoint(sentence):
        return True
    return not _BEFORE_KIND.isdisjoint(sentence) and any(
        word in _BEFORE_KIND and following in english.ARTICLES
        for word, following in pairwise(sentence)
    )


def _is_before_verb(word: CarefulWord) -> bool:
    return "SUBJ" in word.marks or word.low in english.MODALS or word.low in ("to", "will")


def _modifies(word: CarefulWord, following: CarefulWord, tag: str) -> bool:
    if not following.is_noun or word.is_possessive or tag == "NNS":
        return False
    if following.low in _SELDOM_NOUNS:
        return False
    if following.low.endswith("s"):
        return following.low not in _VERBS_IN_S
    return not following.is_inflected_verb


def _is_modifier(word: CarefulWord) -> bool:
    is_noun = word.is_noun and not word.is_possessive and not word.is_inflected_verb
    return is_noun and word.low not in _COMMON_VERBS


def _can_be_mass(story: EditedStory, opener_at: int, at: int, tag: str) -> bool:
    """ "A carrot" can be "some food", but "two carrots" and "a big carrot" cannot."""
    words = story.words
    opener = words[opener_at]
    if opener.low in _COUNTERS or opener.low[:1].isdigit():
        return False
    if words[opener_at - 1].low == "of" and words[opener_at - 2].low in _COUNTERS:
        return False  # "two of his carrots"
    if _is_listed(story, opener_at, at):
        return False  # "apples and food" says that apples are none
    if any(map(_is_size, words[opener_at + 1 : at])):
        return False
    if opener.low in english.ARTICLES:
        return story.has_some and words[opener_at - 1].low not in ("like", "such", "what", "of")
    if tag == "NNS":
        nearby = words[max(opener_at - 3, 0) : at + 14]
        is_subject = words[at + 1].is_plain_verb
        return not (is_subject or any(word.low in _PLURAL_AGREEMENT for word in nearby))
    return True


def _is_listed(story: EditedStory, opener_at: int, at: int) -> bool:
    words = story.words
    before = opener_at - ("DET" in words[opener_at].marks)
    if words[before].low in (",", "and", "or") and "SUBJ" not in words[at + 1].marks:
        return not words[at + 1].is_inflected_verb
    if words[at + 1].low not in (",", "and", "or"):
        return False
    after = words[at + 2]
    return "DET" in after.marks or (after.is_noun and not after.low.endswith("ed"))


def _stands_for_its_kind(story: EditedStory, opener_at: int, at: int, tag: str) -> bool:
    """ "An owl can fly", or in a list of kinds: "a bear and an animal"."""
    is_indefinite = story.words[opener_at].low in english.ARTICLES
    if is_indefinite and story.words[at + 1].low in _GENERAL_VERBS:
        return True
    return (is_indefinite or tag == "NNS") and _is_listed(story, opener_at, at)


def _is_particular(story: EditedStory, opener_at: int, is_singular: bool, option: Option) -> bool:
    """What is true of an owl is true of a bird, but not what is true of no owl, or of all owls."""
    words = story.words
    opener, earlier = words[opener_at], words[opener_at - 1]
    if opener.low in _DEFINITE or opener.is_possessive:
        return earlier.low != "all"
    before = story.unlimited_before(opener_at + 1)
    if before is None or earlier.low in ("called", "named"):
        return False
    if opener.low in english.ARTICLES or opener.low in _COUNTERS:
        return True
    if is_singular and not option.is_mass:
        return False  # "some grass" is not "some plant"
    return opener.low in _PARTICULAR and not any(word.low in _ATTITUDES for word in before)


_PASSED_OVER = word_set(
    "all already also always both even ever just never not often only really sometimes soon still "
    "then"
)
_HAVE = word_set("had has have having hadn't hasn't haven't i've we've you've they've")
_PASSIVE = english.LINKING_VERBS | word_set("get gets getting got isn't wasn't aren't weren't")
_BEFORE_PLAIN = english.MODALS | word_set(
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
        is_noun = previous.is_adjective or "DET" in previous.marks or previous.low == "very"
        is_noun = is_noun or words[at + 1].text == ":"  # a heading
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
