"""Choose a story's substitutes.

An unknown word gets one if each of its places in the story can have one. An unknown name gets one
of the lexicon's names, which the story lacks and which takes its pronoun.
"""

import zlib
from collections.abc import Iterable, Sequence, Set

from topk_assets.vocabulary.careful import english
from topk_assets.vocabulary.careful.replace import mend_capital, set_article
from topk_assets.vocabulary.careful.spelling import article_for, match_case, split_clitic
from topk_assets.vocabulary.careful.words import REACH, CarefulWord, EditedStory, Offer, Option
from topk_assets.vocabulary.dictionary import word_set
from topk_assets.vocabulary.edits import Change, Outcome
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.substitutes.fit import noun_tag, opener_of, verb_tag
from topk_assets.vocabulary.substitutes.table import Tables

# Both by position.
Offered = dict[int, tuple[Offer, ...]]
Chosen = dict[int, tuple[Option, Change]]

_NEARBY = 5  # tokens on each side in which a word is not repeated: "happy and happy"
_COMPARED = frozenset({"JJR", "JJS"})
_AFTER_LINKS = word_set("all also always never not now still")  # "was still upset"
_GET = word_set("get gets getting got")


def choose_substitutes(
    story: EditedStory, offers: Offered, capitalized: Sequence[int], spare: int
) -> Chosen | None:
    """None as soon as more than `spare` words are sure to stay <UNK>s."""
    words, settled = story.words, story.settled
    by_lemma: dict[int, list[int]] = {}
    for at in offers:
        if at not in settled:
            by_lemma.setdefault(words[at].lemma, []).append(at)
    # In a story with a Mr. Fox, "the animal" would seem to be somebody else.
    names = {
        split_clitic(words[at].low)[0]
        for at in capitalized
        if at in settled and words[at].has_substitutes
    }
    chosen: Chosen = {}
    for places in by_lemma.values():
        if names and (change := words[places[0]].change) and change.key in names:
            continue
        if not story.spared.isdisjoint(places):  # a phrase took some
            places = [at for at in places if at not in story.spared]
        found = _for_lemma(story, places, offers, chosen)
        if not found:
            spare -= sum([words[at].is_hidden_without for at in places])
            if spare < 0:
                return None
        chosen |= found
        story.spared.update(found)
        for at, (option, _) in found.items():
            story.brought |= option.forms
            if option.is_phrase:
                story.spared.update(option.span(at))
    return chosen


def apply_substitutes(story: EditedStory, chosen: Chosen) -> None:
    """After the deletions, since an article goes with the word that then follows it."""
    words = story.words
    for at, (option, change) in chosen.items():
        first, last = at - len(option.modifier), at + len(option.rest)
        if option.modifier:
            change = change._replace(text=match_case(words[first].text, change.text.lower()))
        if first in story.cuts:  # now, since a capital that is mended later ends at the first word
            story.replace(first, first, change)
            mend_capital(story, story.cuts[first], first)
            change = story.settled[first]
        story.replace(first, last, change)
        if option.is_mass and words[opener_of(story, first)].low in english.ARTICLES:
            set_article(story, opener_of(story, first), "some")
        elif words[first - 1].low in english.ARTICLES:
            set_article(story, first - 1, article_for(change.text))


def _for_lemma(story: EditedStory, places: list[int], offers: Offered, chosen: Chosen) -> Chosen:
    """For all places or none, unless each sentence will stand alone."""
    words = story.words
    best: Chosen = {}
    nouns: tuple[str, ...] = ()
    for at in places:
        if words[at].nouns != nouns:
            nouns = tuple(dict.fromkeys(nouns + words[at].nouns)) if nouns else words[at].nouns
    for noun in nouns or ("",):
        found = _where_possible(story, places, noun, offers, chosen)
        if len(found) == len(places):
            return found
        if story.in_sentences and len(found) > len(best):
            best = found
    return best


def _where_possible(
    story: EditedStory, places: list[int], noun: str, offers: Offered, chosen: Chosen
) -> Chosen:
    """A thing keeps one name, `noun`. Any other word takes what fits each of its places."""
    found: Chosen = {}
    free = 0  # the first position after the last substitute
    for at in places:
        for offer in offers[at]:
            option = offer.option
            if (option.pos == "noun" and option.candidate != noun) or at - len(
                option.modifier
            ) < free:
                continue
            if change := _fit(story, at, offer, chosen):
                found[at], free = (option, change), at + len(option.rest) + 1
                break
        else:
            if not story.in_sentences:
                break
    return found


def _fit(story: EditedStory, at: int, offer: Offer, chosen: Chosen) -> Change | None:
    option, words, brought = offer.option, story.words, story.brought
    if offer.unless and not brought.isdisjoint(offer.unless):
        return None
    if offer.needs and brought.isdisjoint(offer.needs):
        return None
    if option.is_phrase:
        span = option.span(at)
        if not (story.spared.isdisjoint(span) and story.settled.keys().isdisjoint(span)):
            return None
    is_repeated = offer.is_repeated or not brought.isdisjoint(option.forms)
    if is_repeated and _would_merge(story, at, option, chosen):
        return None
    if not story.has_articles and words[option.span(at)[0] - 1].low in english.ARTICLES:
        return None
    if words[at].low in words[at + 1].first_halves:
        return None  # it is the first half of a noun
    if option.pos == "noun":
        tag = noun_tag(story, at, option)
    elif option.pos == "verb":
        tag = verb_tag(story, at, option)
    else:
        fits = option.is_trusted or _modifier_fits(story, at, option, is_repeated)
        tag = min(option.tags) if fits else None
    return option.changes.get(tag) if tag else None


def _would_merge(story: EditedStory, at: int, option: Option, chosen: Chosen) -> bool:
    """Whether two things would become one: by one noun, or one adjective before the same noun."""
    if option.pos == "noun" and any(other.forms == option.forms for other, _ in chosen.values()):
        return True
    if option.is_set_phrase:
        return False  # a paraphrase, whose last word is no head
    words, own = story.words, story.words[at].low

    def is_rival(other: int) -> bool:
        if other in chosen:
            return chosen[other][0].forms == option.forms and words[other].low != own
        return words[other].low in option.forms and other not in option.span(at)

    for step in (-1, 1):
        for other in range(at + step, at + step * (_NEARBY + 1), step):
            word = words[other]
            if "END" in word.marks:
                break
            if (word.low in option.forms or other in chosen) and is_rival(other):
                return True
    noun = words[at + 1]
    if option.pos == "adjective" and (noun.is_noun or noun.low == "one"):
        return any(is_rival(other - 1) for other in story.places_of(noun) if other > 1)
    return False


def _modifier_fits(story: EditedStory, at: int, option: Option, is_repeated: bool) -> bool:
    previous, word = story.words[at - 1], story.words[at]
    if option.is_broader and not _may_say_less(story, at, option, is_repeated):
        return False
    if previous.low in ("more", "most", "less") and option.pos == "adjective":
        return False  # "more big"
    if option.candidate.startswith("i ") and word.text.islower():
        return False  # it would lose its capital
    if option.candidate.startswith(("very ", "not ")) and not _takes_degree(story, at, option):
        return False
    return option.pos != "adjective" or _is_adjective(story, at, option)


def _may_say_less(story: EditedStory, at: int, option: Option, is_repeated: bool) -> bool:
    """Not under negation, in a comparison, or where it says nothing: "sad because he was sad"."""
    before = story.unlimited_before(at - len(option.modifier))
    following = story.words[at + len(option.rest) + 1]
    if before is None or option.tags & _COMPARED or following.low in ("enough", "as"):
        return False
    if option.is_set_phrase or not is_repeated:
        return True
    return all(word.low not in option.forms for word in (*before, *story.sentence_after(at)))


def _takes_degree(story: EditedStory, at: int, option: Option) -> bool:
    """Not "so very big", "very bigger", "a big, very old tree" or "not very big" for "not huge"."""
    words, span = story.words, option.span(at)
    previous, following = words[span.start - 1], words[span.stop]
    is_listed = previous.is_adjective or (
        previous.text == "," and words[span.start - 2].is_adjective
    )
    is_graded = "DEGREE" in previous.marks or previous.low in ("how", "as", "bit", "such", "what")
    return not (is_listed or is_graded or option.tags & _COMPARED or following.low == "enough")


def _is_adjective(story: EditedStory, at: int, option: Option) -> bool:
    """Rather than the noun or verb that is spelled the same."""
    words = story.words
    previous, word, following = words[at - 1 : at + 2]
    if not (word.is_noun or word.is_verb):
        return True
    if word.is_noun and option.tags & _COMPARED:
        return following.low == "than"  # "a stranger", "the cooler"
    if "DET" in previous.marks or previous.is_adjective:
        if word.low in english.ALSO_NOUNS and following.is_inflected_verb:
            return False  # "the giant saw"
        is_list = following.text == "," and "ADJ" in words[at + 2].marks
        return following.is_noun or following.is_adjective or is_list
    if previous.low in (",", "and"):
        return "ADJ" in words[at - 2].marks
    link = words[at - 2] if previous.low in _AFTER_LINKS else previous
    return "DEGREE" in previous.marks or "BE" in link.marks or link.low in _GET


NAME_RULE = "substitute_name"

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
        self._beginnings = {name[:3] for name in lexicon.names}
        self._lowered = {name.lower() for name in lexicon.names}
        self._taking = {
            pronoun: sorted(name for name in lexicon.names if self._pronouns.get(name) == pronoun)
            for pronoun in ("he", "she")
        }
        self._mapped: dict[str, list[str]] = {}
        for entry in tables.entries:
            names = [name for name in map(str.capitalize, entry.synonyms) if name in lexicon.names]
            if names and not entry.pos:
                self._mapped.setdefault(entry.word.lower(), names)

    def __bool__(self) -> bool:
        return bool(self._pronouns or self._mapped)

    def looks_for(self, word: CarefulWord) -> bool:
        """Whether it could be taken for one of the lexicon's names."""
        return word.text[:3] in self._beginnings or word.low.removesuffix("'s") in self._lowered

    def known_in(self, story: EditedStory, capitalized: Sequence[int]) -> set[str]:
        """Those that are names wherever they stand, even if they only open sentences."""
        keys = {change.key for at in capitalized if (change := story.words[at].as_name)}
        return {key for key in keys if key.lower() in self._mapped}

    def substitute(self, story: EditedStory, capitalized: Sequence[int]) -> None:
        words = story.words
        by_name: dict[str, list[int]] = {}
        for at in capitalized:
            if (change := story.settled.get(at)) and change.outcome is Outcome.NAME:
                by_name.setdefault(split_clitic(words[at].text)[0], []).append(at)
        if not by_name:
            return
        used = set(story.landmark_words())
        for name, places in by_name.items():
            if any(at not in story.edits for at in places):
                continue  # its placeholder holds a title too
            offered = self._mapped.get(name.lower()) or self._offered(story, name, places)
            free = (n for n in offered if used.isdisjoint((n.lower(), f"{n.lower()}'s")))
            if new := next(free, None):
                used.add(new.lower())
                for at in places:
                    text = new + split_clitic(words[at].text)[1]
                    story.replace(at, at, Change(Outcome.SUBSTITUTED, NAME_RULE, text))

    def _offered(self, story: EditedStory, name: str, places: Sequence[int]) -> Iterable[str]:
        """Each name starts at its own place in the list, so that no one name takes over."""
        if not (self._pronouns and all(_stands_alone(story, at) for at in places)):
            return []
        pronoun = _pronoun_of(story, places, self._pronouns.get(name), self._known)
        names = self._taking.get(pronoun or "", [])
        start = zlib.crc32(name.encode()) % max(len(names), 1)
        # Ben beside Benny would read as one person.
        taken = {story.words[at].text[:3] for at in story.landmarks if at not in story.settled}
        taken.update(change.text[:3] for change in story.settled.values())
        return (each for each in names[start:] + names[:start] if each[:3] not in taken)


def _stands_alone(story: EditedStory, at: int) -> bool:
    """Not "the Zork", "Mr. Zork" or "Zork Smith"."""
    previous, following = story.words[at - 1], story.words[at + 1]
    is_titled = story.words[at - 1 - (previous.text == ".")].low in english.TITLES
    follows_name = previous.text[:1].isupper() and previous.low not in english.FUNCTION_WORDS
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
    return verb.low == "named" and noun.is_word and noun.low not in english.FUNCTION_WORDS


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
    used = {word.low for word in story.words}
    if used.isdisjoint(_SHE):
        return "he"
    return "she" if used.isdisjoint(_HE) else None
