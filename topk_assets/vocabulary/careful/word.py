"""What the careful rules know about a token before they see it in a sentence."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import numpy as np
import pyarrow.compute as pc

from topk_assets.recipe import VocabularySpec
from topk_assets.text.columns import Array, Texts, matches
from topk_assets.vocabulary.careful import grammar, modifiers
from topk_assets.vocabulary.careful.check import COMBINING_MARKS, fault_of
from topk_assets.vocabulary.careful.lemmas import analyze
from topk_assets.vocabulary.careful.spelling import (
    MAY_BE_BRITISH,
    RESPELLED,
    americanize,
    match_case,
    split_clitic,
    with_ize,
)
from topk_assets.vocabulary.dictionary import known_words, lemmas_of
from topk_assets.vocabulary.edits import Change, Outcome
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.table import Fate, Word

if TYPE_CHECKING:
    from topk_assets.vocabulary.substitutes.options import Option

PLAIN_QUOTES = {"`": "'", "´": "'", "«": '"', "»": '"'}
_AND = Change(Outcome.RESPELLED, "spell_out", "and")
_STRAIGHTEN = str.maketrans(PLAIN_QUOTES)


# Which rule is asked about a word; a homonym is British in only one of its senses. These are
# strings because looking up an Enum's member costs 80 ns in Python 3.11, and the rules do it often.
Kind = Literal["adjective", "adverb", "title", "number", "article", "homonym", "ampersand"]


@dataclass(slots=True, eq=False)
class CarefulWord(Word):
    """`change` is what happens if no rule finds something better; None for an allowed word."""

    low: str = ""
    size: int = 0  # in bytes
    kind: Kind | None = None
    as_name: Change | None = None  # if it could be a name
    is_word: bool = False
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
    marks: frozenset[str] = frozenset()  # what frames can ask for
    options: tuple["Option", ...] = ()
    has_substitutes: bool = False  # some form of its lemma has options


def find_unheard(tokens: Texts, lexicon: Lexicon) -> Array:
    """Plain words about which no rule has anything to say."""
    is_plain = np.asarray(pc.and_(pc.ascii_is_alpha(tokens), pc.ascii_is_lower(tokens)))
    is_heard = map(_words_heard_of(lexicon.forms, lexicon.names).__contains__, tokens.to_pylist())
    return np.asarray(is_plain & ~matches(tokens, MAY_BE_BRITISH) & ~np.fromiter(is_heard, bool))


@lru_cache(maxsize=8)
def _words_heard_of(*own: frozenset[str]) -> frozenset[str]:
    tables = (*vars(grammar).values(), *vars(modifiers).values())
    return frozenset(known_words()).union(
        *(t for t in tables if isinstance(t, frozenset)), grammar.IRREGULAR_LEMMAS, RESPELLED, *own
    )


def judge(token: str, lexicon: Lexicon, spec: VocabularySpec) -> CarefulWord:
    word = CarefulWord(token, low=token.lower(), size=len(token.encode()))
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
    is_open_class = low not in grammar.FUNCTION_WORDS
    word.is_word = True
    word.is_adjective = (
        americanize(low) in modifiers.DESCRIPTIVE or low in modifiers.OTHER_ADJECTIVES
    )
    word.is_landmark = word.is_adjective
    word.is_adverb = low in modifiers.MANNER_ADVERBS or low in modifiers.SENTENCE_ADVERBS
    word.is_noun = "NOUN" in parts and is_open_class and low not in modifiers.MOSTLY_VERBS
    word.is_verb = "VERB" in parts and (is_open_class or low in grammar.AUXILIARIES)
    word.can_be_modifier = "ADJ" in parts or "ADV" in parts or word.is_adjective or word.is_adverb
    word.is_limiter = low in grammar.LIMITERS or low.endswith("n't")
    word.is_possessive = low in grammar.POSSESSIVES or (
        clitic == "'s" and stem not in grammar.FUNCTION_WORDS and stem != "let"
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
    closed = form in grammar.NEVER_NAMES or form in grammar.FUNCTION_WORDS or form.endswith("n't")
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
    if word.low in grammar.TITLES:
        word.kind = "title"
    elif spec.delete and (word.is_adverb or word.low in modifiers.DEGREE_ADVERBS):
        word.kind = "adverb"
    elif spec.delete and american in modifiers.DESCRIPTIVE and plain.islower() and not clitic:
        word.kind = "adjective"
    elif spec.delete and word.low in modifiers.INTENSIFIERS:
        word.kind = "adverb"
