"""Modifiers that tell two things apart, and so cannot go: "the red car ... the yellow car"."""

from collections import defaultdict

from topk_assets.vocabulary.careful import modifiers
from topk_assets.vocabulary.careful.edited_story import EditedStory

_COMPARES = frozenset({"instead", "not", "one", "ones", "than"})
_ADVERB_REACH = 20


def adjectives_contrast(
    draft: EditedStory, noun_at: int, written: frozenset[str], left: frozenset[str]
) -> bool:
    """Whether the noun could be taken for another, with only `left` of its `written` adjectives."""
    noun = draft.words[noun_at]
    if not left:
        for word in draft.sentence_after(noun_at):
            if word is noun or word.low in _COMPARES:
                return True
    for rival in _phrases_of(draft, noun.low):
        if left <= rival and not (written <= rival or rival <= written):
            return True
    colors = (written - left) & modifiers.COLORS
    return bool(colors) and any(
        rival & modifiers.COLORS - colors for rival in _phrases_of(draft, "one")
    )


def adverb_contrasts(draft: EditedStory, at: int) -> bool:
    opposites = modifiers.OPPOSITE_ADVERBS.get(draft.words[at].low)
    if not opposites:
        return False
    start, stop = (
        max(at - _ADVERB_REACH, draft.story.first),
        min(at + _ADVERB_REACH, draft.story.stop),
    )
    return any(word.low in opposites for word in draft.words[start:stop])


def _phrases_of(draft: EditedStory, noun: str) -> set[frozenset[str]]:
    """Each list of adjectives that stands before this noun anywhere in the story."""
    words = draft.words
    if draft.described is None:
        draft.described = defaultdict(list)
        for at in draft.story.landmarks:
            draft.described[words[at + 1].low].append(at)
    if noun not in draft.phrases:
        draft.phrases[noun] = {_list_ending_at(draft, at) for at in draft.described[noun]}
    return draft.phrases[noun]


def _list_ending_at(draft: EditedStory, at: int) -> frozenset[str]:
    words, adjectives = draft.words, []
    while words[at].is_adjective:
        adjectives.append(words[at].low)
        at -= 2 if words[at - 1].low in (",", "and") else 1
    return frozenset(adjectives)
