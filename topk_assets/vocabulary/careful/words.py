"""What the careful rules know: of a token alone, and of a story while they edit it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import pyarrow.compute as pc

from topk_assets.engine.texts import Array, Texts, matches
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.careful import english
from topk_assets.vocabulary.careful.spelling import (
    MAY_BE_BRITISH,
    RESPELLED,
    americanize,
    analyze,
    match_case,
    split_clitic,
    with_ize,
)
from topk_assets.vocabulary.check import COMBINING_MARKS, fault_of
from topk_assets.vocabulary.dictionary import known_words, lemmas_of
from topk_assets.vocabulary.edits import PLACEHOLDERS, Change, Outcome, SpanEdit
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rules import Fate, Story, Word

COLOR_WORDS = ("color", "colors", "colour", "colours")
PLAIN_QUOTES = {"`": "'", "´": "'", "«": '"', "»": '"'}
_AND = Change(Outcome.RESPELLED, "spell_out", "and")
_STRAIGHTEN = str.maketrans(PLAIN_QUOTES)


# Which rule is asked about a word; a homonym is British in only one of its senses. These are
# strings because looking up an Enum's member costs 80 ns in Python 3.11, and the rules do it often.
Kind = Literal["adjective", "adverb", "title", "number", "article", "homonym", "ampersand"]


class Frame(NamedTuple):
    """The neighbours beside which a substitute holds, or does not."""

    forbids: bool
    neighbours: tuple[tuple[int, frozenset[str]], ...]  # an offset, and what may stand there
    in_story: frozenset[str]  # if it has any, the story must have one of them


@dataclass(slots=True, frozen=True)
class Option:
    """A substitute that an unknown word may get, if its sentence allows."""

    candidate: str
    pos: str
    is_broader: bool
    is_trusted: bool  # its row has no part of speech, so it holds wherever the word stands
    frames: tuple[Frame, ...]  # those with `in_story` first
    modifier: tuple[str, ...]  # in a phrase, the words before the unknown one
    rest: tuple[str, ...]  # and those after it
    tags: frozenset[str]  # what the unknown form may be
    changes: dict[str, Change]  # for those of the tags whose result is in the lexicon
    forms: frozenset[str]  # of the candidate's head word
    is_mass: bool
    is_phrase: bool

    @property
    def is_set_phrase(self) -> bool:
        return self.pos == "other" and self.is_phrase

    def span(self, at: int) -> range:
        """The positions that it replaces, if the unknown word is at this one."""
        return range(at - len(self.modifier), at + len(self.rest) + 1)


@dataclass(slots=True, frozen=True)
class Offer:
    """An option whose phrase and frames hold at one place, as far as the story's own words tell."""

    option: Option
    is_repeated: bool  # the story has one of its forms
    unless: frozenset[str] | None  # it is off if an earlier substitute has brought one of these
    needs: frozenset[str] | None  # an earlier substitute must have brought one of these


@dataclass(slots=True, eq=False)
class CarefulWord(Word):
    """`change` is what happens if no rule finds something better; None for an allowed word."""

    low: str = ""
    size: int = 0  # in bytes
    kind: Kind | None = None
    as_name: Change | None = None  # if it could be a name
    is_word: bool = False
    is_stop: bool = False  # a mark that may end a sentence
    is_adjective: bool = False  # one that can stand in a list before a noun
    is_adverb: bool = False  # likewise, in a list of adverbs
    is_noun: bool = False
    is_verb: bool = False
    can_be_modifier: bool = False
    is_limiter: bool = False
    is_possessive: bool = False
    is_plain_verb: bool = False  # as in an order, or after "to"
    is_inflected_verb: bool = False
    # These are filled in only if there are substitutes.
    marks: frozenset[str] = frozenset()  # the classes that frames can ask for
    options: tuple[Option, ...] = ()
    has_substitutes: bool = False  # some form of its lemma has options
    is_hidden_without: bool = False  # an <UNK> unless it gets a substitute of its own
    nouns: tuple[str, ...] = ()  # the candidates of its options as a noun
    first_halves: tuple[str, ...] = ()  # words that make one noun with it
    # The same as numbers, for `Offers`.
    code: int = 0
    classes: int = 0
    lemma: int = 0
    first_option: int = 0
    n_options: int = 0
    may_be_name: bool = False


def judge(token: str, lexicon: Lexicon, spec: VocabularySpec) -> CarefulWord:
    word = CarefulWord(token, low=token.lower(), size=len(token.encode()))
    word.is_stop = token in english.SENTENCE_ENDS
    plain = token.translate(_STRAIGHTEN)
    if plain != token:
        word.fate, word.change = Fate.REPLACE, Change(Outcome.MENDED, "straighten_quote", plain)
    if token == "&" and token not in lexicon.symbols:
        word.low, word.kind, word.fate = "and", "ampersand", Fate.ASK
        is_known = "and" in lexicon.forms
        word.change = _AND if is_known else Change(Outcome.UNK, "hide_word", "", "and")
    if not token or not (token[0].isalnum() or token[0] in COMBINING_MARKS):
        return word
    _describe(word)
    if fault := fault_of(plain, lexicon):
        _judge_stranger(word, plain, fault, lexicon, spec)
    elif word.low == "an":
        word.kind = "article"
    if token[0] in "0123456789" or token[-1] in "0123456789":
        word.kind = "number"  # its neighbours may be part of it: 1,000
    if word.kind or word.as_name:
        word.fate = Fate.ASK
    return word


def _describe(word: CarefulWord) -> None:
    low = word.low
    stem, clitic = split_clitic(low)
    parts = lemmas_of(stem)
    is_open_class = low not in english.FUNCTION_WORDS
    word.is_word = True
    word.is_adjective = americanize(low) in english.DESCRIPTIVE or low in english.OTHER_ADJECTIVES
    word.is_landmark = word.is_adjective or low in COLOR_WORDS
    word.is_adverb = low in english.MANNER_ADVERBS or low in english.SENTENCE_ADVERBS
    word.is_noun = "NOUN" in parts and is_open_class and low not in english.MOSTLY_VERBS
    word.is_verb = "VERB" in parts and (is_open_class or low in english.AUXILIARIES)
    word.can_be_modifier = "ADJ" in parts or "ADV" in parts or word.is_adjective or word.is_adverb
    word.is_limiter = low in english.LIMITERS or low.endswith("n't")
    word.is_possessive = low in english.POSSESSIVES or (
        clitic == "'s" and stem not in english.FUNCTION_WORDS and stem != "let"
    )
    word.is_plain_verb = word.is_verb and parts["VERB"][0] == stem
    word.is_inflected_verb = word.is_verb and not word.is_plain_verb


def _judge_stranger(
    word: CarefulWord, plain: str, fault: str, lexicon: Lexicon, spec: VocabularySpec
) -> None:
    stem, clitic = split_clitic(plain)
    form = stem.lower()
    if fault == "number":
        word.fate, word.change = Fate.REPLACE, Change(Outcome.NUM, "hide_number", clitic, stem)
        return
    closed = form in english.NEVER_NAMES or form in english.FUNCTION_WORDS or form.endswith("n't")
    if stem[0].isupper() and not stem.isupper() and not closed:
        word.as_name = Change(Outcome.NAME, "hide_name", clitic, stem)

    american = americanize(form)
    known = next((each for each in (american, with_ize(form)) if each in lexicon.forms), None)
    if known and known != form:
        respelled = match_case(stem, known) + clitic
        word.fate, word.change = Fate.REPLACE, Change(Outcome.RESPELLED, "respell", respelled)
        if form in ("mum", "mummy") and plain == word.text:
            word.kind = "homonym"
        return
    lemma, ending = analyze(american)
    ending = ending if spec.keep_inflection else ""
    word.fate, word.change = Fate.HIDE, Change(Outcome.UNK, "hide_word", ending + clitic, lemma)
    if word.low in english.TITLES:
        word.kind = "title"
    elif spec.delete and (word.is_adverb or word.low in english.DEGREE_ADVERBS):
        word.kind = "adverb"
    elif spec.delete and american in english.DESCRIPTIVE and plain.islower() and not clitic:
        word.kind = "adjective"
    elif spec.delete and word.low in english.INTENSIFIERS:
        word.kind = "adverb"


def find_unheard(tokens: Texts, lexicon: Lexicon) -> Array:
    """Plain words about which no rule has anything to say."""
    is_plain = np.asarray(pc.and_(pc.ascii_is_alpha(tokens), pc.ascii_is_lower(tokens)))
    is_heard = map(_words_heard_of(lexicon.forms, lexicon.names).__contains__, tokens.to_pylist())
    return np.asarray(is_plain & ~matches(tokens, MAY_BE_BRITISH) & ~np.fromiter(is_heard, bool))


@lru_cache(maxsize=8)
def _words_heard_of(*own: frozenset[str]) -> frozenset[str]:
    lists = [words for words in vars(english).values() if isinstance(words, frozenset)]
    return frozenset(known_words()).union(*lists, english.IRREGULAR_LEMMAS, RESPELLED, *own)


# How far a rule looks along a sentence, in tokens. It keeps time linear in a document's length.
REACH = 60
_UNCHANGED = Change(Outcome.MENDED, "")


class EditedStory:
    """The decisions so far, and questions about a word's surroundings."""

    def __init__(
        self, story: Story[CarefulWord], has_articles: bool, has_some: bool, in_sentences: bool
    ) -> None:
        self.words, self.starts, self.landmarks = story.words, story.starts, story.landmarks
        self.has_articles = has_articles  # whether the lexicon allows both "a" and "an"
        self.has_some = has_some
        self.in_sentences = in_sentences  # each is kept alone, so none need agree with another
        self.spared: set[int] = set()  # positions that no rule may delete
        self.brought: set[str] = set()  # the forms of the substitutes so far
        self._landmark_words: set[str] | None = None
        self._places: dict[CarefulWord, list[int]] = {}
        # For contrasts: where an adjective precedes each word, and the lists ending there.
        self.described: dict[str, list[int]] | None = None
        self.phrases: dict[str, set[frozenset[str]]] = {}
        self.edits: dict[int, SpanEdit] = {}  # by first token, so a token is never edited twice
        self.settled: dict[int, Change] = {}  # by position: the change that covers it
        self.cuts: dict[int, int] = {}  # by the position after each deletion, the one before it

    def places_of(self, word: CarefulWord) -> list[int]:
        if word not in self._places:
            places = [self.words.index(word)]
            for _ in range(self.words.count(word) - 1):
                places.append(self.words.index(word, places[-1] + 1))
            self._places[word] = places
        return self._places[word]

    def landmark_words(self) -> set[str]:
        """The story's words, of those that some rule looks for everywhere in it."""
        if self._landmark_words is None:
            self._landmark_words = {self.words[at].low for at in self.landmarks}
        return self._landmark_words

    def end(self, at: int) -> int:
        return self.starts[at] + self.words[at].size

    def touches_next(self, at: int) -> bool:
        return self.end(at) == self.starts[at + 1]

    def replace(self, first: int, last: int, change: Change) -> None:
        starts = self.starts
        self.edits[first] = starts[first], starts[last] + self.words[last].size, change
        self.settled[first] = change
        while first < last:  # seldom, and a `range` would double the cost of the call
            first += 1
            self.settled[first] = change

    def leave(self, first: int, last: int) -> None:
        for at in range(first, last + 1):
            self.settled[at] = _UNCHANGED

    def cut(self, first: int, last: int, change: Change) -> None:
        """Delete these tokens with the space on one side."""
        before, after = first - 1, last + 1
        if self.words[first].is_word and self.words[after].is_word:
            self.edits[first] = self.starts[first], self.starts[after], change
        else:
            self.edits[first] = self.end(before), self.end(last), change
        for at in range(first, after):
            self.settled[at] = change
        self.cuts[after] = before

    def is_deleted(self, at: int) -> bool:
        return at in self.settled and self.settled[at].outcome is Outcome.DELETED

    def change_of(self, at: int) -> Change | None:
        return self.settled.get(at) or self.words[at].change

    def becomes_placeholder(self, at: int) -> bool:
        change = self.change_of(at)
        return change is not None and change.outcome in PLACEHOLDERS

    def ends_sentence(self, at: int) -> bool:
        word = self.words[at]
        return word.is_stop and not (word.text == "." and self.words[at - 1].low in english.TITLES)

    def opens_sentence(self, at: int) -> bool:
        """Whether this is the first word of a sentence or a quotation."""
        before = at - 1
        while self.words[before].text in english.QUOTES:
            if self.touches_next(before) or not self.touches_next(before - 1):
                return True
            before -= 1
        return self.ends_sentence(before)

    def unlimited_before(self, at: int) -> Sequence[CarefulWord] | None:
        """The tokens back to the start of the sentence or a "but".

        None if they hold a limiter such as "not", or are too many to tell.
        """
        words = self.words
        for before in range(at - 1, at - REACH, -1):
            word = words[before]
            if word.is_limiter:
                return None
            if word.low == "but" or (word.is_stop and self.ends_sentence(before)):
                return words[before + 1 : at]
        return None

    def sentence_around(self, at: int) -> list[CarefulWord]:
        """Without the word itself."""
        words = self.words
        for before in range(at - 1, at - REACH - 2, -1):
            if words[before].is_stop and self.ends_sentence(before):
                break
        return [*words[before + 1 : at], *self.sentence_after(at)]

    def sentence_after(self, at: int) -> Sequence[CarefulWord]:
        words = self.words
        for after in range(at + 1, at + REACH):
            if words[after].is_stop:
                break
        return words[at + 1 : after]
