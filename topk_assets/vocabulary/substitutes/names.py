"""Give an unknown name one of the lexicon's, which the story lacks and which takes its pronoun."""

import zlib
from collections.abc import Sequence, Set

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
_GENDERED = _HE | _SHE | _MEN | _WOMEN
# What has a name but is nobody.
_NOT_BEINGS = word_set(
    "beach book city club country dance drink farm festival food forest game garden hill island "
    "kingdom lake land mountain movie ocean park place planet pond restaurant river road school "
    "sea shop show song sport store story street team thing town village word world zoo"
)
_LONGEST_NOUN_PHRASE = 6  # tokens, as in "a big, very old dog"


class Names:
    def __init__(self, tables: Tables, lexicon: Lexicon) -> None:
        self._pronouns = dict(tables.pronouns)
        self._known = frozenset(lexicon.names)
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

    def known_in(self, story: EditedStory, capitalized: Sequence[int]) -> set[str]:
        """Those that are names wherever they stand, even if they only open sentences."""
        keys = {change.key for at in capitalized if (change := story.words[at].as_name)}
        return {key for key in keys if key.lower() in self._mapped}

    def substitute(self, story: EditedStory, capitalized: Sequence[int]) -> None:
        words, by_name = story.words, dict[str, list[int]]()
        for at in capitalized:
            if (change := story.settled.get(at)) and change.outcome is Outcome.NAME:
                by_name.setdefault(split_clitic(words[at].text)[0], []).append(at)
        if not by_name:
            return
        used = story.words_used()
        for name, places in by_name.items():
            if any(at not in story.edits for at in places):
                continue  # its placeholder holds a title too
            offered = self._mapped.get(name.lower()) or self._offered(story, name, places)
            free = (n for n in offered if used.isdisjoint((n.lower(), f"{n.lower()}'s")))
            if new := next(free, None):
                used.add(new.lower())
                for at in places:
                    text = new + split_clitic(words[at].text)[1]
                    story.replace(at, at, Change(Outcome.SUBSTITUTED, RULE, text))

    def _offered(self, story: EditedStory, name: str, places: Sequence[int]) -> list[str]:
        """Each name starts at its own place in the list, so that no one name takes over."""
        if not (self._pronouns and all(_stands_alone(story, at) for at in places)):
            return []
        pronoun = _pronoun_of(story, places, self._pronouns.get(name), self._known)
        names = self._taking.get(pronoun or "", [])
        start = zlib.crc32(name.encode()) % max(len(names), 1)
        return names[start:] + names[:start]


def _stands_alone(story: EditedStory, at: int) -> bool:
    """Not "the Zork", "Mr. Zork" or "Zork Smith"."""
    previous, following = story.words[at - 1], story.words[at + 1]
    is_titled = story.words[at - 1 - (previous.text == ".")].low in grammar.TITLES
    follows_name = previous.text[:1].isupper() and previous.low not in grammar.FUNCTION_WORDS
    has_surname = following.text[:1].isupper() and following.text != "I"
    is_common = previous.low in ("a", "an", "the")
    return not (is_titled or is_common or has_surname or (follows_name and previous.as_name))


def _pronoun_of(
    story: EditedStory, places: Sequence[int], usual: str | None, known: Set[str]
) -> str | None:
    """By the noun that introduces the name, or else by the table and the story, if they agree."""
    introductions = [at for at in places if _is_introduced(story, at)]
    if not introductions:
        return usual
    noun = story.words[introductions[0] - 2].low
    if noun in _NOT_BEINGS:
        return None
    if noun in _MEN or noun in _WOMEN:
        return "he" if noun in _MEN else "she"
    if told := _next_pronoun(story, introductions[0], known):
        return told if usual in (told, None) else None
    return usual or _only_pronoun(story)


def _is_introduced(story: EditedStory, at: int) -> bool:
    """As in "a cat called Zork", but not "his mom called Zork"."""
    noun, verb = story.words[at - 2], story.words[at - 1]
    if verb.low == "called":
        phrase = story.words[max(at - 1 - _LONGEST_NOUN_PHRASE, 0) : at - 2]
        return noun.is_noun and any(word.low in ("a", "an") for word in phrase)
    return verb.low == "named" and noun.is_word and noun.low not in grammar.FUNCTION_WORDS


def _next_pronoun(story: EditedStory, at: int, known: Set[str]) -> str | None:
    """In "a cat named Zork. She", if the story has had nobody else whom it could mean."""
    own = story.words[at].text
    for other, word in enumerate(story.words[: at + REACH]):
        if other > at and (word.low in _HE or word.low in _SHE):
            return "he" if word.low in _HE else "she"
        is_name = other in story.settled or split_clitic(word.text)[0] in known
        if word.low in _GENDERED or (is_name and not word.text.startswith(own)):
            return None
    return None


def _only_pronoun(story: EditedStory) -> str | None:
    """A story that never says "she" cannot contradict a name that takes "he"."""
    used = story.words_used()
    if used.isdisjoint(_SHE):
        return "he"
    return "she" if used.isdisjoint(_HE) else None
