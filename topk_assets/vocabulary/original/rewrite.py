"""The original rewrite: names and other words become placeholders; modifiers are cut."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from topk_assets.recipe import VocabularySpec
from topk_assets.text.columns import Array, Texts, change_where, matches
from topk_assets.text.scan import JOINER, LETTER, SINGLE, SKIP, classify
from topk_assets.vocabulary.dictionary import lemmas_of
from topk_assets.vocabulary.edits import Change, Outcome, SpanEdit
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.original import check, choose, passes, words
from topk_assets.vocabulary.rules import Rules, Story, Stray
from topk_assets.vocabulary.table import Fate, Word

_CUT_ADVERB = Change(Outcome.DELETED, "delete_adverb")
_CUT_ADJECTIVE = Change(Outcome.DELETED, "delete_adjective")
_CAPITALIZED = re.compile(r"[A-Z][a-z]+")


@dataclass(slots=True, eq=False)
class OriginalWord(Word):
    is_word: bool = False
    is_adverb: bool = False
    is_adjective: bool = False
    as_name: Change | None = None


class OriginalRules(Rules[OriginalWord]):
    contexts = choose.CONTEXTS
    choose_lexicon = staticmethod(choose.choose_lexicon)

    def __init__(self, lexicon: Lexicon, spec: VocabularySpec) -> None:
        super().__init__(lexicon, spec)
        self._unknown_names_in = lru_cache(100_000)(self._find_unknown_names)

    @staticmethod
    def character_classes() -> Array:
        return classify(SINGLE, (LETTER, string.ascii_letters), (JOINER, "'"), (SKIP, " \t"))

    def find_strays(self, chunk: str) -> list[Stray]:
        return list(check.find_strays(chunk, self.lexicon))

    def prepare(self, texts: Texts) -> Texts:
        return change_where(texts, matches(texts, passes.MAY_NEED_CLEANING), passes.clean)

    def judge(self, token: str) -> OriginalWord:
        if not (token.isascii() and token[:1].isalpha()):
            return OriginalWord(token)
        if not check.fault_of(token, self.lexicon):
            return OriginalWord(token, is_word=True)

        stem = check.stem_of(token)
        form, clitic = stem.lower(), token[len(stem) :]
        word = OriginalWord(token, Fate.REPLACE, is_word=True)
        if american := self._respell(form):
            cased = american[0].upper() + american[1:] if stem[0].isupper() else american
            word.change = Change(Outcome.RESPELLED, "respell", cased + clitic)
        else:
            lemma, parts = _look_up(form)
            word.change = Change(Outcome.UNK, "hide_word", clitic, lemma)
            word.is_adverb = (
                parts <= {"ADV"} and form.endswith("ly") and form not in words.NEEDED_ADVERBS
            )
            word.is_adjective = (
                "ADJ" in parts and "VERB" not in parts
                if parts
                else form.endswith(words.ADJECTIVE_ENDINGS)
            )
            word.fate = Fate.ASK if word.is_adverb or word.is_adjective else Fate.HIDE
        if token[0].isupper():
            word.fate, word.as_name = Fate.ASK, Change(Outcome.NAME, "hide_name", clitic, stem)
        return word

    def decide(self, story: Story[OriginalWord], asked: Sequence[int]) -> list[SpanEdit]:
        capitalized = {name.key for at in asked if (name := story.words[at].as_name)}
        names = (
            self._find_names(str(story.raw, "utf-8"), capitalized) if capitalized else capitalized
        )
        edits = []
        for at in asked:
            word, start = story.words[at], story.starts[at]
            assert word.change is not None
            if word.as_name and word.as_name.key in names:
                edits.append((start, start + len(word.text), word.as_name))
            elif word.is_adverb or (word.is_adjective and _modifies_noun(story, at)):
                edits.append(_cut(story, at))
            else:
                edits.append((start, start + len(word.text), word.change))
        return edits

    def polish(self, stories: pa.RecordBatch) -> pa.RecordBatch:
        texts = stories["text"]
        texts = change_where(texts, matches(texts, passes.MAY_NEED_MENDING), passes.mend)
        # A lexicon that allows "unk" lets the source's own placeholders through, and they count.
        distinct = np.array(stories["n_unk_distinct"])
        for row in np.flatnonzero(matches(stories["original"], "<")):
            distinct[row] = len(set(re.findall(r"<UNK_\d+>", texts[row].as_py())))
        columns = dict(zip(stories.column_names, stories.columns, strict=True))
        return pa.record_batch(columns | {"text": texts, "n_unk_distinct": distinct})

    def _respell(self, form: str) -> str | None:
        swapped = (
            form.replace(*pair) for pair in words.AMERICAN_LETTERS.items() if pair[0] in form
        )
        tries = (words.AMERICAN_WORDS.get(form), *swapped)
        return next((spelling for spelling in tries if spelling in self.lexicon.forms), None)

    def _find_names(self, text: str, candidates: set[str]) -> set[str]:
        """The candidates that stand capitalized inside a sentence at least once."""
        inside = {
            found[0]
            for found in _CAPITALIZED.finditer(text)
            if found[0] in candidates and _is_inside_sentence(text, found.start())
        }
        return inside and inside & set().union(*map(self._unknown_names_in, text.split()))

    def _find_unknown_names(self, chunk: str) -> frozenset[str]:
        strays = self.find_strays(chunk)
        return frozenset(check.stem_of(text).rstrip("'") for kind, text in strays if kind == "name")


@lru_cache(100_000)
def _look_up(form: str) -> tuple[str, frozenset[str]]:
    """A form's lemma and its possible parts of speech."""
    entry = lemmas_of(form)
    parts = [part for part in ("NOUN", "VERB", "ADJ", "ADV") if part in entry]
    return entry[parts[0]][0] if parts else form, frozenset(parts)


def _is_inside_sentence(text: str, at: int) -> bool:
    while at and text[at - 1] in choose.BEFORE_SENTENCE:
        at -= 1
    return at > 0 and text[at - 1] not in choose.SENTENCE_ENDS


def _one_space_after(story: Story[OriginalWord], at: int) -> bool:
    end = story.starts[at] + len(story.words[at].text)
    return story.starts[at + 1] == end + 1 and story.raw[end] == ord(" ")


def _modifies_noun(story: Story[OriginalWord], at: int) -> bool:
    following = story.words[at + 1]
    if not (following.is_word and _one_space_after(story, at)):
        return False
    noun = following.text.lower()
    if noun in ("one", "ones") or "NOUN" not in _look_up(check.stem_of(noun))[1]:
        return False
    before = at - 1
    while before > 0 and not story.words[before].is_word:
        before -= 1
    return story.words[before].text.lower() not in words.LINKING_VERBS


def _cut(story: Story[OriginalWord], at: int) -> SpanEdit:
    """Cut a word with one space beside it, and an adjective with its intensifier."""
    word, start = story.words[at], story.starts[at]
    end = start + len(word.text)
    if bytes(story.raw[end : end + 1]) == b" ":
        end += 1
    elif bytes(story.raw[start - 1 : start]) == b" ":
        start -= 1
    intensified = story.words[at - 1].text.lower() in words.INTENSIFIERS
    if word.is_adjective and intensified and _one_space_after(story, at - 1):
        start = story.starts[at - 1]
    return start, end, _CUT_ADVERB if word.is_adverb else _CUT_ADJECTIVE
