"""The careful rules in the order in which they apply. In doubt, a word becomes a placeholder."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from topk_assets.recipe import VocabularySpec
from topk_assets.text.columns import Array, Texts, contains_byte
from topk_assets.text.repair import WHITESPACE
from topk_assets.text.scan import JOINER, LETTER, SINGLE, SKIP, alphanumerics, classify
from topk_assets.vocabulary.careful import check, choose, grammar
from topk_assets.vocabulary.careful.adjectives import delete_adjectives
from topk_assets.vocabulary.careful.adverbs import delete_adverbs, delete_degree_adverb
from topk_assets.vocabulary.careful.edited_story import EditedStory
from topk_assets.vocabulary.careful.homonyms import hide_unless_mother
from topk_assets.vocabulary.careful.mending import (
    mend_article_before_cut,
    mend_article_before_placeholder,
    mend_capital,
    spell_out_ampersand,
)
from topk_assets.vocabulary.careful.names import hide_names, hide_titled_names
from topk_assets.vocabulary.careful.numbers import hide_number
from topk_assets.vocabulary.careful.word import PLAIN_QUOTES, CarefulWord, judge
from topk_assets.vocabulary.edits import SpanEdit
from topk_assets.vocabulary.english import SYMBOLS
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.rules import Rules, Story, Stray

_HARMLESS = "".join(sorted({*SYMBOLS, *PLAIN_QUOTES, "&"})) + check.COMBINING_MARKS
_RESERVED = re.compile(r"<(UNK|NAME|NUM)_\d+>|<\|endoftext\|>")
# "â€" is what is left of a quotation mark that ftfy could not repair.
_SYMBOL = re.compile(rf"[^\w\s{re.escape(_HARMLESS)}]|_|â(?=€)")
_SUSPECT_BYTES = np.array([byte > 127 or bool(_SYMBOL.match(chr(byte))) for byte in range(256)])


class CarefulRules(Rules[CarefulWord]):
    contexts = choose.CONTEXTS
    choose_lexicon = staticmethod(choose.choose_lexicon)

    def __init__(self, lexicon: Lexicon, spec: VocabularySpec) -> None:
        super().__init__(lexicon, spec)
        self._has_articles = lexicon.forms >= grammar.ARTICLES

    @staticmethod
    @cache
    def character_classes() -> Array:
        return classify(
            SINGLE,
            (LETTER, alphanumerics()),
            (LETTER, check.COMBINING_MARKS),
            (JOINER, "'`´-"),
            (SKIP, WHITESPACE.replace("\n", "")),
        )

    def find_strays(self, chunk: str) -> list[Stray]:
        return list(check.find_strays(chunk, self.lexicon))

    def screen(self, texts: Texts) -> dict[int, str]:
        suspects = np.flatnonzero(contains_byte(texts, _SUSPECT_BYTES))
        return {
            row: "reserved_token" if _RESERVED.search(text) else "symbol"
            for row, text in zip(suspects.tolist(), texts.take(suspects).to_pylist(), strict=True)
            if self.stray_symbols(text) or _RESERVED.search(text)
        }

    def stray_symbols(self, text: str) -> str:
        return "".join(sorted({*_SYMBOL.findall(text)} - {*self.lexicon.symbols}))

    def judge(self, token: str) -> CarefulWord:
        return judge(token, self.lexicon, self.spec)

    def decide(self, story: Story[CarefulWord], asked: Sequence[int]) -> list[SpanEdit]:
        draft, words = EditedStory(story, self._has_articles), story.words
        settled = draft.settled
        capitalized, titles, degrees = [], [], []
        for at in asked:
            word = words[at]
            if word.as_name:
                capitalized.append(at)
            if word.kind == "title":
                titles.append(at)
            elif word.kind == "number" and at not in settled:
                hide_number(draft, at, self.lexicon)
        if capitalized or titles:
            hide_names(draft, capitalized, hide_titled_names(draft, titles))

        for at in asked:
            if at not in settled:
                match words[at].kind:
                    case "adjective":
                        delete_adjectives(draft, at)
                    case "adverb" if words[at].is_adverb:
                        delete_adverbs(draft, at)
                    case "adverb":
                        degrees.append(at)
                    case "ampersand":
                        spell_out_ampersand(draft, at)
                    case "homonym":
                        hide_unless_mother(draft, at)
        for at in degrees:  # last, because the modifier beside it may have taken it along
            if at not in settled:
                delete_degree_adverb(draft, at)

        for before, after in draft.cuts:
            mend_article_before_cut(draft, before, after)
        for at in asked:
            if at not in settled:
                if change := words[at].change:
                    draft.replace(at, at, change)
                elif words[at].kind == "article":
                    mend_article_before_placeholder(draft, at)
        for before, after in draft.cuts:
            mend_capital(draft, before, after)
        return list(draft.edits.values())
