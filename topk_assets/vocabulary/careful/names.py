"""A capitalized word is a name only if the story shows it capitalized for no other reason."""

from collections.abc import Sequence

from topk_assets.vocabulary.careful import grammar
from topk_assets.vocabulary.careful.edited_story import EditedStory
from topk_assets.vocabulary.careful.spelling import split_clitic
from topk_assets.vocabulary.edits import Change, Outcome
from topk_assets.vocabulary.table import Fate


def hide_titled_names(story: EditedStory, titles: Sequence[int]) -> set[str]:
    """A title outside the lexicon goes into its name's placeholder. Returns the names."""
    first_title: dict[str, str] = {}
    for at in titles:
        name_at = at + 1 + (story.words[at + 1].text == ".")
        title, name = story.words[at], story.words[name_at]
        is_name = name.as_name or (
            name.fate is Fate.KEEP and name.low not in grammar.FUNCTION_WORDS
        )
        if is_name and name.text[:1].isupper() and name_at not in story.settled:
            stem, clitic = split_clitic(name.text)
            same = first_title.setdefault(stem, title.low) == title.low  # Mr. and Mrs. Zork differ
            key = stem if same else f"{title.text} {stem}"
            strangers = 1 + (name.change is not None)
            story.replace(at, name_at, Change(Outcome.NAME, "hide_name", clitic, key, strangers))
    return set(first_title)


def hide_names(story: EditedStory, capitalized: Sequence[int], known: set[str]) -> None:
    changes = [(at, change) for at in capitalized if (change := story.words[at].as_name)]
    for at, change in changes:
        if change.key not in known and _shows_a_name(story, at):
            known.add(change.key)
    for at, change in changes:
        if change.key in known and at not in story.settled:
            story.replace(at, at, change)


def _shows_a_name(story: EditedStory, at: int) -> bool:
    words = story.words
    previous = words[at - 1]
    if story.opens_sentence(at):
        return previous.text in grammar.QUOTES and words[at - 2].low in ("named", "name")
    if previous.text == ",":  # speech without quotation marks
        return words[at - 2].low not in grammar.SPEECH_VERBS
    if previous.low in ("said", "says"):  # after a speaker, speech follows; after speech, a speaker
        return not words[at - 2].is_word
    if previous.text == '"':  # the mark may be an opening one with its space on the wrong side
        return words[at + 1].is_inflected_verb
    return previous.is_word or previous.text in ("'", ".")
