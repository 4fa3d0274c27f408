"""The careful rules in the order in which they apply. In doubt, a word becomes a placeholder."""

import re
from collections.abc import Collection, Sequence
from functools import cache

import numpy as np

from topk_assets.engine.patterns import placeholder_pattern
from topk_assets.engine.scan import JOINER, LETTER, SINGLE, SKIP, alphanumerics, classify
from topk_assets.engine.texts import WHITESPACE, Array, Texts, contains_byte
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.careful import choose, english
from topk_assets.vocabulary.careful.delete import (
    delete_adjectives,
    delete_adverbs,
    delete_degree_adverb,
    may_follow_deleted_adjective,
    may_precede_deleted_adjective,
)
from topk_assets.vocabulary.careful.replace import (
    hide_names,
    hide_number,
    hide_titled_names,
    hide_unless_mother,
    mend_article_before_cut,
    mend_article_before_placeholder,
    mend_capital,
    spell_out_ampersand,
)
from topk_assets.vocabulary.careful.words import (
    PLAIN_QUOTES,
    CarefulWord,
    EditedStory,
    find_unheard,
    judge,
)
from topk_assets.vocabulary.check import COMBINING_MARKS, Stray, find_strays
from topk_assets.vocabulary.dictionary import SYMBOLS
from topk_assets.vocabulary.edits import SpanEdit
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rules import Candidates, Rules, Story, WordTable
from topk_assets.vocabulary.substitutes.choose import (
    Names,
    Offered,
    apply_substitutes,
    choose_substitutes,
)
from topk_assets.vocabulary.substitutes.offers import COLUMNS
from topk_assets.vocabulary.substitutes.options import Options
from topk_assets.vocabulary.substitutes.table import Tables, tables_for

_HARMLESS = "".join(sorted({*SYMBOLS, *PLAIN_QUOTES, "&"})) + COMBINING_MARKS
_RESERVED = re.compile(placeholder_pattern(r"\d+") + r"|<\|endoftext\|>")
# "â€" is what is left of a quotation mark that ftfy could not repair.
_SYMBOL = re.compile(rf"[^\w\s{re.escape(_HARMLESS)}]|_|â(?=€)")
_SUSPECT_BYTES = np.array([byte > 127 or bool(_SYMBOL.match(chr(byte))) for byte in range(256)])
_MAY_FOLLOW_DELETED, _MAY_PRECEDE_DELETED, _MAY_CHANGE_ARTICLE = 2, 4, 8  # traits of a token


class CarefulRules(Rules[CarefulWord]):
    contexts = choose.CONTEXTS
    choose_lexicon = staticmethod(choose.choose_lexicon)

    def __init__(
        self, lexicon: Lexicon, spec: VocabularySpec, tables: Tables | None = None
    ) -> None:
        super().__init__(lexicon, spec)
        tables = tables_for(spec) if tables is None else tables
        self._options = Options(tables.entries, self.lexicon) if tables.entries else None
        self.columns = COLUMNS if self._options else {}
        self._names = Names(tables, self.lexicon) or None
        self._in_sentences = spec.keep == "sentences"
        self._has_some = "some" in lexicon.forms
        self._has_articles = lexicon.forms >= english.ARTICLES

    @staticmethod
    @cache
    def character_classes() -> Array:
        return classify(
            SINGLE,
            (LETTER, alphanumerics()),
            (LETTER, COMBINING_MARKS),
            (JOINER, "'`´-"),
            (SKIP, WHITESPACE.replace("\n", "")),
        )

    def find_strays(self, chunk: str) -> list[Stray]:
        return list(find_strays(chunk, self.lexicon))

    def screen(self, texts: Texts) -> dict[int, str]:
        suspects = np.flatnonzero(contains_byte(texts, _SUSPECT_BYTES))
        return {
            row: "reserved_token" if _RESERVED.search(text) else "symbol"
            for row, text in zip(suspects.tolist(), texts.take(suspects).to_pylist(), strict=True)
            if self.stray_symbols(text) or _RESERVED.search(text)
        }

    def stray_symbols(self, text: str) -> str:
        return "".join(sorted(set(_SYMBOL.findall(text)) - set(self.lexicon.symbols)))

    def judge(self, token: str) -> CarefulWord:
        word = judge(token, self.lexicon, self.spec)
        if self._options:
            self._options.describe(word)
        if self._names and self._names.looks_for(word):
            word.is_landmark = True
        if may_follow_deleted_adjective(word):
            word.traits |= _MAY_FOLLOW_DELETED
        if may_precede_deleted_adjective(word):
            word.traits |= _MAY_PRECEDE_DELETED
        if word.change or word.text in english.QUOTES:
            word.traits |= _MAY_CHANGE_ARTICLE
        if word.kind == "adjective":
            word.asks_after, word.asks_before = _MAY_PRECEDE_DELETED, _MAY_FOLLOW_DELETED
        elif word.kind == "article":
            word.asks_before = _MAY_CHANGE_ARTICLE
        return word

    def find_unheard(self, tokens: Texts) -> Array:
        """A table of substitutes may have heard of any word."""
        return super().find_unheard(tokens) if self._options else find_unheard(tokens, self.lexicon)

    def look_closer(
        self, found: Candidates, table: WordTable[CarefulWord], limits: Array
    ) -> Candidates:
        if not self._options:
            return found
        return self._options.offers.add_to(found, table, limits, all_or_none=not self._in_sentences)

    def decide(
        self, scanned: Story[CarefulWord], asked: Sequence[int]
    ) -> Collection[SpanEdit] | None:
        story = EditedStory(scanned, self._has_articles, self._has_some, self._in_sentences)
        words, settled = story.words, story.settled
        capitalized, titles, modifiers = [], [], []
        offers: Offered = {}
        for at, note in zip(asked, scanned.notes, strict=True):
            word = words[at]
            if word.as_name:
                capitalized.append(at)
            if note is not None:
                offers[at] = note
            kind = word.kind
            if not kind:
                continue
            if kind == "adjective" or kind == "adverb":
                modifiers.append(at)
            elif kind == "title":
                titles.append(at)
            elif kind == "number" and at not in settled:
                hide_number(story, at, self.lexicon)
            elif kind == "ampersand":
                spell_out_ampersand(story, at)
        if capitalized or titles:
            known = hide_titled_names(story, titles)
            if self._names:
                known |= self._names.known_in(story, capitalized)
            hide_names(story, capitalized, known)
            if self._names:
                self._names.substitute(story, capitalized)

        substitutes = (
            choose_substitutes(story, offers, capitalized, scanned.spare) if offers else {}
        )
        if substitutes is None:
            return None
        if modifiers:
            _delete_everywhere_or_nowhere(story, modifiers)
        if substitutes:
            apply_substitutes(story, substitutes)

        for after, before in story.cuts.items():
            mend_article_before_cut(story, before, after)
        for at in asked:
            if at not in settled:
                word = words[at]
                if word.kind == "homonym":
                    hide_unless_mother(story, at)
                if word.change and at not in settled:
                    story.replace(at, at, word.change)
                elif word.kind == "article":
                    mend_article_before_placeholder(story, at)
        for after, before in story.cuts.items():
            mend_capital(story, before, after)
        return story.edits.values()


def _delete_everywhere_or_nowhere(story: EditedStory, modifiers: Sequence[int]) -> None:
    """A word that must be hidden in one place is hidden in all, so that a story reads as one."""
    words, settled = story.words, story.settled
    places = [at for at in modifiers if at not in settled and at not in story.spared]
    if (
        len(places) < 2
        or story.in_sentences
        or len({words[at].low for at in places}) == len(places)
    ):
        return _delete(story, places)
    edits_before, settled_before = dict(story.edits), dict(settled)
    while True:
        _delete(story, places)
        left = {words[at].low for at in places if at not in settled}
        if not any(words[at].low in left for at in places if at in settled):
            return None
        story.spared.update(at for at in places if words[at].low in left)
        places = [at for at in places if at not in story.spared]
        story.edits, story.cuts = dict(edits_before), {}
        settled.clear()
        settled.update(settled_before)


def _delete(story: EditedStory, places: Sequence[int]) -> None:
    words, settled, degrees = story.words, story.settled, []
    for at in places:
        if at in settled:
            continue
        if words[at].kind == "adjective":
            delete_adjectives(story, at)
        elif words[at].is_adverb:
            delete_adverbs(story, at)
        else:
            degrees.append(at)
    for at in degrees:  # last, because the modifier beside it may have taken it along
        if at not in settled:
            delete_degree_adverb(story, at)
