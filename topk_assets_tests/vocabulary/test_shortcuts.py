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
from topk_assets.vocabulary.careful.words import find_unheard, judge
from topk_assets.vocabulary.edits import Change, Outcome
from topk_assets.vocabulary.rules import ANY_TOKEN, Fate
from topk_assets_tests.helpers import STORIES
from topk_assets_tests.strategies import texts
from topk_assets_tests.vocabulary.lexicons import lexicon_of

FORMS = "zork zorkize zorcolor can a an the and big dog ball he she saw was very is one"
LEXICON, SPEC = lexicon_of(FORMS, ["blip"]), VocabularySpec()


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
        judged.asks_before = ANY_TOKEN
        return judged

    def find_unheard(self, tokens):
        return np.zeros(len(tokens), np.bool_)


@pytest.fixture(
    scope="module",
    params=[{"max_unk": 2}, {"max_unk": None}, {"substitute": "broader", "max_unk": None}],
    ids=str,
)
def results(request):
    spec = VocabularySpec(**request.param)
    both = [rewriter.Rewriter(LEXICON, spec)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rewriter, "CarefulRules", WithoutShortcuts)
        both.append(rewriter.Rewriter(LEXICON, spec))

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
