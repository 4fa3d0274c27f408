"""What each unknown form could become in one lexicon, worked out once, without its sentence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from topk_assets.vocabulary.careful import english
from topk_assets.vocabulary.careful.spelling import (
    americanize,
    analyze,
    candidates_of,
    forms_of,
    match_case,
    regular_stems,
    split_clitic,
)
from topk_assets.vocabulary.careful.words import CarefulWord, Frame, Option
from topk_assets.vocabulary.check import fault_of
from topk_assets.vocabulary.dictionary import inflections_of, word_set
from topk_assets.vocabulary.edits import Change, Outcome
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rules import NO_TOKEN, Fate
from topk_assets.vocabulary.substitutes.offers import Offers
from topk_assets.vocabulary.substitutes.table import Entry, marks_of, parse_frames, shared

# These take no "a" and no plural.
MASS_NOUNS = word_set(
    "candy dirt food fruit fun help ice love magic meat money music rain sand stuff trash "
    "trouble water weather wood work"
)
_TAGS = {
    "noun": ("NN", "NNS"),
    "verb": ("VB", "VBZ", "VBG", "VBD", "VBN"),
    "adjective": ("JJ", "JJR", "JJS"),
    "adverb": ("RB",),
    "other": ("RB",),
}
_PLAIN = ("NN", "VB", "JJ", "RB")
# These name no one thing, so a story may have them twice.
_REUSABLE = word_set("day fun idea noise place time water way")
_MENDED_BESIDE_EDITS = english.ARTICLES | {"and"}
_ANIMALS_WITHOUT_A_ROW = word_set("bird bug bunny cat dog fish insect kitten kitty puppy")


class Options:
    def __init__(self, entries: Sequence[Entry], lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._entries: dict[str, list[tuple[Entry, int]]] = defaultdict(list)
        self._in_phrases: set[str] = set()
        for entry in entries:
            words = entry.word.lower().split()
            for key in _keys(len(words), entry.pos):
                self._entries[words[key]].append((entry, key))
            if len(words) > 1:
                self._in_phrases.update(words)
        self._has_options: dict[str, bool] = {}
        animals = _ANIMALS_WITHOUT_A_ROW.union(e.word for e in entries if "animal" in e.broader)
        self._animals = frozenset(
            form for each in animals for form in (each, *_inflect(each, "NNS"))
        )
        self.offers = Offers(self._mentioned(entries))

    def _mentioned(self, entries: Sequence[Entry]) -> Iterator[str]:
        yield from self._in_phrases | self._animals
        for frames in {entry.frames for entry in entries}:
            for frame in parse_frames(frames):
                yield from frame.in_story.union(*(wanted for _, wanted in frame.neighbours))
        candidates = {each for entry in entries for each in (*entry.synonyms, *entry.broader)}
        for word in {word for each in candidates for word in each.lower().split()}:
            yield from _forms(word)

    def describe(self, word: CarefulWord) -> None:
        """Every form of a lemma that has options is asked about, so that all are treated alike."""
        word.marks = marks_of(word)
        change = word.change
        if change and change.outcome is Outcome.UNK and word.kind in (None, "adjective", "adverb"):
            word.options = tuple(self._options(word.text))
            if word.options or self._any_form_has_options(change.key):
                word.has_substitutes = True
            nouns = [option for option in word.options if option.pos == "noun"]
            word.nouns = tuple(dict.fromkeys(option.candidate for option in nouns))
            word.first_halves = tuple(o.modifier[0] for o in nouns if len(o.modifier) == 1)
        if word.has_substitutes or (change and word.low in self._in_phrases):
            may_be_mended = word.low in _MENDED_BESIDE_EDITS
            if word.fate is Fate.HIDE and not may_be_mended:
                word.asks_before = NO_TOKEN  # only an offer gets it asked about
            word.is_hidden_without = not (
                word.kind or may_be_mended or word.low in self._in_phrases
            )
            word.fate = Fate.ASK
        self.offers.number(word)

    def _any_form_has_options(self, lemma: str) -> bool:
        if lemma not in self._has_options:
            self._has_options[lemma] = any(
                any(self._options(form)) and analyze(form)[0] == lemma for form in forms_of(lemma)
            )
        return self._has_options[lemma]

    def _options(self, text: str) -> Iterator[Option]:
        stem, clitic = split_clitic(text)
        form = americanize(stem.lower())
        for lemma in dict.fromkeys([form, *sorted(candidates_of(form) or regular_stems(form))]):
            for entry, key in self._entries.get(lemma, ()):
                for candidate in (*entry.synonyms, *entry.broader):
                    if entry.pos:
                        yield from self._option(entry, key, entry.pos, candidate, stem, clitic)
                    else:
                        yield from self._trusted(entry, candidate, stem, clitic)

    def _trusted(self, entry: Entry, candidate: str, stem: str, clitic: str) -> Iterator[Option]:
        """As each part of speech that both words can be, or else as the one form that is given."""
        known = inflections_of(entry.word.lower()).keys()
        in_common = [
            pos
            for pos in ("noun", "verb", "adjective")
            if _TAGS[pos][0] in known & inflections_of(_head(candidate.lower(), pos)).keys()
        ]
        for pos in in_common or ["other" if known or candidates_of(entry.word.lower()) else "noun"]:
            yield from self._option(entry, 0, pos, candidate, stem, clitic)

    def _option(
        self, entry: Entry, key: int, pos: str, candidate: str, stem: str, clitic: str
    ) -> Iterator[Option]:
        source = tuple(entry.word.lower().split())
        lemma = source[key]
        form, head = americanize(stem.lower()), _head(candidate.lower(), pos)
        tags = [tag for tag in _TAGS[pos] if form in _inflect(lemma, tag)]
        if pos == "noun" and len(tags) > 1 and not form.endswith("s"):
            tags = ["NN"]  # the dictionary gives most nouns a plural that is their singular
        is_mass, is_broader = pos == "noun" and head in MASS_NOUNS, candidate in entry.broader
        rule, changes = "substitute_broader" if is_broader else "substitute_synonym", {}
        for tag in tags:
            inflected = head if is_mass else _inflect(head, tag)[0]
            words = [inflected if each == head else each for each in candidate.lower().split()]
            if inflected and not any(fault_of(each, self._lexicon) for each in words):
                text = match_case(stem, " ".join(words)) + clitic
                changes[tag] = Change(Outcome.SUBSTITUTED, rule, text, words=len(source))
        frames = parse_frames(entry.frames)
        if is_broader and head == "animal":  # not "the animal and the bird": a bird is one too
            frames += (Frame(True, (), self._animals - {lemma, *_inflect(lemma, "NNS")}),)
        if pos == "noun" and candidate.lower() not in _REUSABLE:  # two things would become one
            frames += (Frame(True, (), _forms(head)),)
        takes_clitic = pos in ("noun", "other") and key == len(source) - 1
        if changes and (takes_clitic or not clitic):
            yield Option(
                candidate.lower(),
                pos,
                is_broader,
                not entry.pos,
                tuple(sorted(frames, key=lambda frame: not frame.in_story)),  # for their bits
                source[:key],
                source[key + 1 :],
                shared(frozenset(tags)),
                changes,
                _forms(head),
                is_mass,
                len(source) > 1,
            )


@lru_cache(maxsize=10_000)
def _forms(lemma: str) -> frozenset[str]:
    return frozenset(form + end for form in forms_of(lemma) for end in ("", "'s"))


def _keys(length: int, pos: str) -> Sequence[int]:
    """The words by which a phrase is found: the one that inflects, or any if none does."""
    if pos in ("adverb", "other"):
        return range(length)
    return (0 if pos == "verb" else length - 1,)


def _head(phrase: str, pos: str) -> str:
    """The word that is inflected: "go back", but "little dog"."""
    return phrase.split()[0 if pos == "verb" else -1]


def _inflect(lemma: str, tag: str) -> tuple[str, ...]:
    """The usual form first, which is empty if the dictionary has none."""
    if tag in _PLAIN:
        return (lemma,)
    known = inflections_of(lemma)
    if tag == "NNS":
        return ("people",) if lemma == "person" else known.get(tag, (f"{lemma}s",))
    return known.get(tag) or (tag == "VBN" and known.get("VBD")) or ("",)
