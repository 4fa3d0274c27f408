"""Give an unknown word a substitute, if one and the same fits everywhere in the story."""

from collections.abc import Sequence

from topk_assets.vocabulary.careful import grammar
from topk_assets.vocabulary.careful.edited_story import EditedStory
from topk_assets.vocabulary.careful.mending import set_article
from topk_assets.vocabulary.careful.spelling import article_for, match_case
from topk_assets.vocabulary.edits import Change
from topk_assets.vocabulary.substitutes.frames import hold
from topk_assets.vocabulary.substitutes.nouns import noun_tag, opener_of
from topk_assets.vocabulary.substitutes.options import Option
from topk_assets.vocabulary.substitutes.verbs import verb_tag

Chosen = dict[int, tuple[Option, Change]]  # by position

_NEARBY = 5  # tokens on each side in which a word is not repeated: "happy and happy"


def choose_substitutes(draft: EditedStory, unknown: Sequence[int]) -> Chosen:
    words, by_lemma = draft.words, dict[str, list[int]]()
    for at in unknown:
        if at not in draft.settled and (change := words[at].change):
            by_lemma.setdefault(change.key, []).append(at)
    chosen: Chosen = {}
    used = {word.low for word in words[draft.story.first : draft.story.stop]}
    for places in by_lemma.values():
        for candidate in dict.fromkeys([option.candidate for option in words[places[0]].options]):
            if found := _everywhere(draft, places, candidate, used, chosen):
                chosen |= found
                used |= found[places[0]][0].forms
                break
    return chosen


def apply_substitutes(draft: EditedStory, chosen: Chosen) -> None:
    """After the deletions, since an article goes with the word that then follows it."""
    words = draft.words
    for at, (option, change) in chosen.items():
        first = at - bool(option.modifier)
        if option.modifier:
            change = change._replace(text=match_case(words[first].text, change.text))
        draft.replace(first, at, change)
        if option.is_mass and words[opener := opener_of(draft, first)].low in grammar.ARTICLES:
            set_article(draft, opener, "some")
        elif words[first - 1].low in grammar.ARTICLES:
            set_article(draft, first - 1, article_for(change.text))


def _everywhere(
    draft: EditedStory, places: list[int], candidate: str, used: set[str], chosen: Chosen
) -> Chosen | None:
    found: Chosen = {}
    for at in places:
        for option in draft.words[at].options:
            if option.candidate == candidate and (change := _fit(draft, at, option, used, chosen)):
                found[at] = option, change
                break
        else:
            return None
    return found


def _fit(
    draft: EditedStory, at: int, option: Option, used: set[str], chosen: Chosen
) -> Change | None:
    words = draft.words
    if option.frames and not hold(option.frames, words, at, used):
        return None
    if not option.forms.isdisjoint(used) and _would_merge(draft, at, option, chosen):
        return None
    if not draft.has_articles and words[at - 1].low in grammar.ARTICLES:
        return None
    if option.modifier and at - 1 in chosen:
        return None
    if words[at + 1].options and any(o.modifier == words[at].low for o in words[at + 1].options):
        return None  # it is the first half of a noun
    if option.pos == "noun":
        tag = noun_tag(draft, at, option)
    elif option.pos == "verb":
        tag = verb_tag(draft, at, option)
    else:
        tag = min(option.tags) if option.is_trusted or _modifier_fits(draft, at, option) else None
    return option.changes.get(tag) if tag else None


def _would_merge(draft: EditedStory, at: int, option: Option, chosen: Chosen) -> bool:
    """Whether two things would become one: by one noun, or one adjective before the same noun."""
    if option.pos == "noun":
        return True
    words, story, own = draft.words, draft.story, draft.words[at].low

    def is_rival(other: int) -> bool:
        if other in chosen:
            return chosen[other][0].forms == option.forms and words[other].low != own
        return words[other].low in option.forms

    for step in (-1, 1):
        for other in range(at + step, at + step * (_NEARBY + 1), step):
            if "END" in words[other].marks:
                break
            if is_rival(other):
                return True
    noun = words[at + 1]
    if option.pos == "adjective" and (noun.is_noun or noun.low == "one"):
        return any(is_rival(other - 1) for other in draft.places_of(noun) if other > story.first)
    return False


def _modifier_fits(draft: EditedStory, at: int, option: Option) -> bool:
    previous, word, following = draft.words[at - 1 : at + 2]
    if option.is_broader and draft.unlimited_before(at) is None:
        return False
    is_graded = "DEGREE" in previous.marks
    if previous.low in ("more", "most") and option.pos == "adjective":
        return False  # "more big"
    if option.candidate.startswith(("very ", "not ")) and (is_graded or previous.is_adjective):
        return False
    if option.pos != "adjective" or not (word.is_noun or word.is_verb):
        return True
    if "DET" in previous.marks or previous.is_adjective:
        return following.is_noun or following.is_adjective or following.text == ","
    is_listed = previous.low in (",", "and") and "ADJ" in draft.words[at - 2].marks
    return is_graded or is_listed or "BE" in previous.marks
