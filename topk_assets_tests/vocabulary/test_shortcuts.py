"""What spares the rules their work must give what the rules would."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from topk_assets.engine.texts import as_texts
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary import careful, rewriter
from topk_assets.vocabulary.careful.rewrite import CarefulRules
from topk_assets.vocabulary.careful.words import Offer, find_unheard, judge
from topk_assets.vocabulary.edits import Change, Outcome
from topk_assets.vocabulary.rules import ANY_TOKEN, Fate
from topk_assets_tests.helpers import STORIES
from topk_assets_tests.strategies import texts
from topk_assets_tests.vocabulary.lexicons import lexicon_of

FORMS = "zork zorkize zorcolor can a an the and big dog ball he she saw was very is one"
LEXICON, SPEC = lexicon_of(FORMS, ["blip"]), VocabularySpec()
WIDER = lexicon_of(
    f"{FORMS} animal bird food fun go went good happy in it little look looked nice of on run ran "
    "sad said small some they thing time to toy tree water were with her his had",
    ["blip"],
)


def wrongly_unheard(tokens):
    unheard = np.array(tokens, object)[find_unheard(as_texts(tokens), LEXICON)]
    judged = (judge(token, LEXICON, SPEC) for token in unheard)
    return [
        each.text
        for each in judged
        if (each.fate, each.change, each.is_landmark)
        != (Fate.HIDE, Change(Outcome.UNK, "hide_word", key=each.text), False)
    ]


def test_no_word_that_the_rules_mention_is_wrongly_unheard_of():
    code = " ".join(path.read_text() for path in Path(careful.__file__).parent.glob("*.py"))
    tokens = [*{*re.findall("[a-z]+", code), "zork", "zorkise", "zorcolour", "blip"}]
    assert find_unheard(as_texts(tokens), LEXICON).sum() > 50
    assert wrongly_unheard(tokens) == []


@given(st.from_regex(r"[a-zA-Z']{1,8}(ise|ising|our|tre|lled|lling|s|ing|n't)?", fullmatch=True))
def test_nor_is_any_other(token):
    assert wrongly_unheard([token]) == []


class WithoutShortcuts(CarefulRules):
    def judge(self, token):
        judged = super().judge(token)
        judged.asks_before = judged.asks_after = ANY_TOKEN
        judged.is_hidden_without = False
        return judged

    def find_unheard(self, tokens):
        return np.zeros(len(tokens), np.bool_)

    def look_closer(self, found, table, limits):
        """Every word with options is asked about, and its frames are matched one by one."""
        if not self._options:
            return found
        ids, notes = found.scan.ids, found.notes.copy()
        words = table.words(ids)[ids]
        for n, (at, row) in enumerate(zip(found.positions, found.rows, strict=True)):
            if words[at].has_substitutes:
                story = {word.low for word in words[slice(*found.scan.bounds[row : row + 2])]}
                offers = (offer_of(option, words, at, story) for option in words[at].options)
                notes[n] = tuple(filter(None, offers))
        return found._replace(notes=notes)


def offer_of(option, words, at, story):
    span = option.span(at)
    if [word.low for word in words[span.start : span.stop]] != [
        *option.modifier, words[at].low, *option.rest
    ]:  # fmt: skip
        return None

    def stands(offset, wanted):
        word = words[(span[-1] if offset > 0 else span[0]) + offset]
        return bool(wanted & {word.low, *word.marks})

    near = [frame for frame in option.frames if all(stands(*each) for each in frame.neighbours)]
    met = [frame for frame in near if not frame.in_story or frame.in_story & story]
    unless = frozenset().union(*(frame.in_story for frame in near if frame.forbids))
    needs = frozenset().union(*(frame.in_story for frame in near if not frame.forbids))
    is_met = bool(met) or all(frame.forbids for frame in option.frames)
    if any(frame.forbids for frame in met) or not (is_met or needs):
        return None
    return Offer(option, bool(option.forms & story), unless, None if is_met else needs)


@pytest.fixture(
    scope="module",
    params=[
        {"max_unk": 2},
        {"max_unk": None},
        {"substitute": "broader", "max_unk": None},
        {"substitute": "broader", "max_unk": 20},
        {"substitute": "broader", "keep": "passages", "max_unk_share": 0.3, "min_words": 10},
        {"substitute": "broader", "keep": "sentences", "max_unk": 1},
    ],
    ids=str,
)
def results(request):
    spec = VocabularySpec(**request.param)
    lexicon = WIDER if spec.substitute else LEXICON
    both = [rewriter.Rewriter(lexicon, spec)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rewriter, "CarefulRules", WithoutShortcuts)
        both.append(rewriter.Rewriter(lexicon, spec))

    def of(batch):
        batches = (each.rewrite(as_texts(batch)) for each in both)
        return [(each.verdicts.tolist(), each.stories.to_pydict()) for each in batches]

    return of


def test_stories_and_their_sentences_are_rewritten_alike(results):
    quick, full = results([*STORIES, *" ".join(STORIES).split(". ")])
    assert quick == full and quick[1]["text"]


@given(batch=st.lists(texts, max_size=4))
def test_any_texts_are_rewritten_alike(results, batch):
    quick, full = results(batch)
    assert quick == full
