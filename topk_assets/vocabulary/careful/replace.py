"""Hide names and numbers. Mend articles, capitals and spaces beside an edit, and nowhere else."""

import re
from collections.abc import Sequence

from topk_assets.vocabulary.careful import english
from topk_assets.vocabulary.careful.spelling import (
    article_for,
    candidates_of,
    match_case,
    regular_stems,
    split_clitic,
)
from topk_assets.vocabulary.careful.words import EditedStory
from topk_assets.vocabulary.check import NUMBER_JOINT, fault_of
from topk_assets.vocabulary.dictionary import word_set
from topk_assets.vocabulary.edits import Change, Outcome
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rules import Fate
from topk_assets.vocabulary.substitutes.table import first_names

_JOINT = re.compile(NUMBER_JOINT)
_AFTER_ORDERS = word_set(
    "a an down each her him his it me my off our that the their them these this up us your"
)


def hide_titled_names(story: EditedStory, titles: Sequence[int]) -> set[str]:
    """A title outside the lexicon goes into its name's placeholder. Returns the names."""
    first_title: dict[str, str] = {}
    for at in titles:
        name_at = at + 1 + (story.words[at + 1].text == ".")
        title, name = story.words[at], story.words[name_at]
        is_name = name.as_name or (
            name.fate is Fate.KEEP and name.low not in english.FUNCTION_WORDS
        )
        if is_name and name.text[:1].isupper() and name_at not in story.settled:
            stem, clitic = split_clitic(name.text)
            same = first_title.setdefault(stem, title.low) == title.low  # Mr. and Mrs. Zork differ
            key = stem if same else f"{title.text} {stem}"
            strangers = 1 + (name.change is not None)
            story.replace(at, name_at, Change(Outcome.NAME, "hide_name", clitic, key, strangers))
    return set(first_title)


def hide_names(story: EditedStory, capitalized: Sequence[int], known: set[str]) -> None:
    """A word is a name if the story shows it capitalized for no other reason, or acting as one."""
    changes = [(at, change) for at in capitalized if (change := story.words[at].as_name)]
    for at, change in changes:
        if change.key not in known and (_shows_a_name(story, at) or _acts(story, at, change.key)):
            known.add(change.key)
    for at, change in changes:
        if change.key in known and at not in story.settled:
            story.replace(at, at, change)


def _shows_a_name(story: EditedStory, at: int) -> bool:
    words = story.words
    previous = words[at - 1]
    if story.opens_sentence(at):
        return previous.text in english.QUOTES and words[at - 2].low in ("named", "name")
    if previous.text == ",":  # speech without quotation marks
        return words[at - 2].low not in english.SPEECH_VERBS
    if previous.low in ("said", "says"):  # after a speaker, speech follows; after speech, a speaker
        return not words[at - 2].is_word
    if previous.text == '"':  # the mark may be an opening one with its space on the wrong side
        return words[at + 1].is_inflected_verb
    return previous.is_word or previous.text in ("'", ".")


def _acts(story: EditedStory, at: int, stem: str) -> bool:
    """At the start of a sentence: "Tom and I" or "Zork sat", but not "Mark the page"."""
    word, following = story.words[at : at + 2]
    if stem in first_names():
        is_order = word.is_plain_verb and word.text == stem and following.low in _AFTER_ORDERS
        return not is_order
    is_unheard = stem.isalpha() and not (candidates_of(stem.lower()) or regular_stems(stem))
    may_be_noun = following.low.endswith("ing") or (following.is_noun and following.low[-1] == "s")
    return is_unheard and word.text == stem and following.is_inflected_verb and not may_be_noun


def hide_number(story: EditedStory, at: int, lexicon: Lexicon) -> None:
    """A number is judged whole, with its thousands commas and decimal point."""
    last = at
    while _continues(story, last):
        last += 2
    if last == at:
        return  # a token alone has its change from the table
    whole = "".join(word.text for word in story.words[at : last + 1])
    if fault := fault_of(whole, lexicon):
        stem, clitic = split_clitic(whole)
        outcome, rule = (
            (Outcome.NUM, "hide_number") if fault == "number" else (Outcome.UNK, "hide_word")
        )
        story.replace(at, last, Change(outcome, rule, clitic, stem))
    else:
        story.leave(at, last)


def _continues(story: EditedStory, at: int) -> bool:
    words = story.words
    if words[at + 1].text not in (".", ",") or not story.touches_next(at):
        return False
    around = words[at].text[-1] + words[at + 1].text + words[at + 2].text[:4]
    return story.touches_next(at + 1) and _JOINT.match(around, 1) is not None


def hide_unless_mother(story: EditedStory, at: int) -> None:
    """These are respelled in one sense only: "keep mum" is no mom, and "a mummy" no mommy."""
    word, previous = story.words[at], story.words[at - 1]
    stem, clitic = split_clitic(word.low)
    if stem == "mum":
        is_mother = previous.low not in ("keep", "keeping", "keeps", "kept", "stay", "stayed")
    elif word.text[0].isupper():
        is_mother = previous.low not in ("a", "the")
    else:
        is_mother = (
            previous.is_possessive or not previous.is_word or previous.low in english.SPEECH_VERBS
        )
    if not is_mother:
        story.replace(at, at, Change(Outcome.UNK, "hide_word", clitic, stem))


def mend_article_before_cut(story: EditedStory, before: int, after: int) -> None:
    words = story.words
    if words[before].low in english.ARTICLES and words[after].is_word and before not in story.edits:
        is_hidden, change = story.becomes_placeholder(after), story.settled.get(after)
        following = (change and change.text) or words[after].text
        set_article(story, before, "a" if is_hidden else article_for(following))


def mend_article_before_placeholder(story: EditedStory, at: int) -> None:
    """ "An" would give away how the hidden word starts."""
    following = at + 1 + (story.words[at + 1].text in english.QUOTES)
    if story.has_articles and story.becomes_placeholder(following):
        set_article(story, at, "a")


def mend_capital(story: EditedStory, before: int, after: int) -> None:
    """Runs last, because the word that takes the capital may have been mended or respelled."""
    had_capital = story.words[before + 1].text[0].isupper() and story.opens_sentence(before + 1)
    if not had_capital or story.becomes_placeholder(after):
        return
    change = story.change_of(after) or Change(Outcome.MENDED, "mend_capital")
    text = change.text or story.words[after].text
    if text[:1].islower():
        story.replace(after, after, change._replace(text=text[0].upper() + text[1:]))


def spell_out_ampersand(story: EditedStory, at: int) -> None:
    """ "Tom&Sue" needs two spaces as well."""
    change, words = story.words[at].change, story.words
    assert change
    if words[at - 1].text and story.touches_next(at - 1) and not change.key:
        change = change._replace(text=f" {change.text}")
    if words[at + 1].text and story.touches_next(at):
        change = change._replace(text=f"{change.text} ")
    story.replace(at, at, change)


def set_article(story: EditedStory, at: int, article: str) -> None:
    word = story.words[at]
    is_letter = word.text == "A" and not story.opens_sentence(at)
    if word.low != article and not is_letter:
        story.replace(
            at, at, Change(Outcome.MENDED, "mend_article", match_case(word.text, article))
        )
