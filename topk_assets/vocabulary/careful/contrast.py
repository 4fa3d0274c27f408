"""Modifiers that tell two things apart, and so cannot go: "the red car ... the yellow car"."""

from collections import defaultdict

from topk_assets.vocabulary.careful import modifiers
from topk_assets.vocabulary.careful.draft import Draft

_COMPARES = frozenset({"instead", "not", "one", "ones", "than"})
_ADVERB_REACH = 20


def adjectives_contrast(
    draft: Draft, noun_at: int, written: frozenset[str], left: frozenset[str]
) -> bool:
    """Whether the noun could be taken for another, with only `left` of its `written` adjectives."""
    noun = draft.words[noun_at]
    if not left and any(
        word is noun or word.low in _COMPARES for word in draft.sentence_after(noun_at)
    ):
        return True
    if draft.phrases is None:
        draft.phrases = _adjectives_by_noun(draft)
    rivals = draft.phrases.get(noun.low, ())
    if any(left <= rival and not (written <= rival or rival <= written) for rival in rivals):
        return True
    colors = (written - left) & modifiers.COLORS
    return bool(colors) and any(
        rival & modifiers.COLORS - colors for rival in draft.phrases.get("one", ())
    )


def adverb_contrasts(draft: Draft, at: int) -> bool:
    opposites = modifiers.OPPOSITE_ADVERBS.get(draft.words[at].low)
    if not opposites:
        return False
    start, stop = (
        max(at - _ADVERB_REACH, draft.span.start),
        min(at + _ADVERB_REACH, draft.span.stop),
    )
    return any(word.low in opposites for word in draft.words[start:stop])


def _adjectives_by_noun(draft: Draft) -> dict[str, set[frozenset[str]]]:
    words, span = draft.words, draft.span
    phrases = defaultdict(set)
    run: list[str] = []
    for at in [at for at in span if words[at].is_adjective]:
        run.append(words[at].low)
        following = words[at + 1]
        if not (
            following.is_adjective or (following.low in (",", "and") and words[at + 2].is_adjective)
        ):
            phrases[following.low].add(frozenset(run))
            run = []
    return phrases
