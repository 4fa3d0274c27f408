"""Give an unknown name one of the lexicon's, which the story lacks and which takes its pronoun."""

import zlib
from collections.abc import Sequence

from topk_assets.vocabulary.careful import grammar
from topk_assets.vocabulary.careful.edited_story import REACH, EditedStory
from topk_assets.vocabulary.careful.spelling import split_clitic
from topk_assets.vocabulary.edits import Change, Outcome
from topk_assets.vocabulary.english import word_set
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.substitutes.table import Tables

RULE = "substitute_name"

_HE = word_set("he him his himself he's he'd he'll")
_SHE = word_set("she her hers herself she's she'd she'll")
_MEN = word_set("boy brother dad father king man prince son uncle")
_WOMEN = word_set("aunt daughter girl lady mom mother princess queen sister woman")


class Names:
    def __init__(self, tables: Tables, lexicon: Lexicon) -> None:
        self._pronouns = dict(tables.pronouns)
        self._taking = {
            pronoun: sorted(name for name in lexicon.names if self._pronouns.get(name) == pronoun)
            for pronoun in ("he", "she")
        }
        self._mapped = {
            entry.word.lower(): names
            for entry in reversed(tables.entries)
            if (names := [n for n in map(str.capitalize, entry.synonyms) if n in lexicon.names])
            and not entry.pos
        }

    def __bool__(self) -> bool:
        return bool(self._pronouns or self._mapped)

    def known_in(self, draft: EditedStory, capitalized: Sequence[int]) -> set[str]:
        """Those that are names wherever they stand, even if they only open sentences."""
        keys = {change.key for at in capitalized if (change := draft.words[at].as_name)}
        return {key for key in keys if key.lower() in self._mapped}

    def substitute(self, draft: EditedStory, capitalized: Sequence[int]) -> None:
        words, by_name = draft.words, dict[str, list[int]]()
        for at in capitalized:
            if (change := draft.settled.get(at)) and change.outcome is Outcome.NAME:
                by_name.setdefault(split_clitic(words[at].text)[0], []).append(at)
        if not by_name:
            return
        used = {word.low for word in words[draft.story.first : draft.story.stop]}
        for name, places in by_name.items():
            if any(at not in draft.edits for at in places):
                continue  # its placeholder holds a title too
            offered = self._mapped.get(name.lower()) or self._offered(draft, name, places)
            free = (n for n in offered if used.isdisjoint((n.lower(), f"{n.lower()}'s")))
            if new := next(free, None):
                used.add(new.lower())
                for at in places:
                    text = new + split_clitic(words[at].text)[1]
                    draft.replace(at, at, Change(Outcome.SUBSTITUTED, RULE, text))

    def _offered(self, draft: EditedStory, name: str, places: Sequence[int]) -> list[str]:
        """Each name starts at its own place in the list, so that no one name takes over."""
        if not (self._pronouns and all(_stands_alone(draft, at) for at in places)):
            return []
        told = {_introduced_as(draft, at) for at in places} - {None}
        pronoun = told.pop() if len(told) == 1 else None if told else self._pronouns.get(name)
        names = self._taking.get(pronoun or "", [])
        start = zlib.crc32(name.encode()) % max(len(names), 1)
        return names[start:] + names[:start]


def _stands_alone(draft: EditedStory, at: int) -> bool:
    """Not "the Zork", "Mr. Zork" or "Zork Smith"."""
    previous, following = draft.words[at - 1], draft.words[at + 1]
    is_titled = draft.words[at - 1 - (previous.text == ".")].low in grammar.TITLES
    follows_name = previous.text[:1].isupper() and previous.low not in grammar.FUNCTION_WORDS
    has_surname = following.text[:1].isupper() and following.text != "I"
    is_common = previous.low in ("a", "an", "the")
    return not (is_titled or is_common or has_surname or (follows_name and previous.as_name))


def _introduced_as(draft: EditedStory, at: int) -> str | None:
    """By "a girl named Zork", or "a cat named Zork. She", if no other name comes between."""
    words = draft.words
    if words[at - 1].low not in ("named", "called"):
        return None
    if (noun := words[at - 2].low) in _MEN or noun in _WOMEN:
        return "he" if noun in _MEN else "she"
    own = words[at].text
    for word in words[at + 1 : min(at + REACH, draft.story.stop)]:
        if word.low in _HE or word.low in _SHE:
            return "he" if word.low in _HE else "she"
        is_name = word.text[:1].isupper() and word.low not in grammar.FUNCTION_WORDS
        if word.low in _MEN or word.low in _WOMEN or (is_name and not word.text.startswith(own)):
            return None
    return None
