"""Modifiers that tell two things apart, and so cannot go: "the red car ... the yellow car"."""

from collections import defaultdict

from topk_assets.vocabulary.careful import modifiers
from topk_assets.vocabulary.careful.edited_story import EditedStory

_COMPARES = frozenset({"instead", "not", "one", "ones", "than"})
_ADVERB_REACH = 20


def adjectives_contrast(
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
    colors = (written - left) & modifiers.COLORS
    return bool(colors) and any(
        rival & modifiers.COLORS - colors for rival in _phrases_of(story, "one")
    )


def adverb_contrasts(story: EditedStory, at: int) -> bool:
    opposites = modifiers.OPPOSITE_ADVERBS.get(story.words[at].low)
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
