"""What holds for any text."""

from functools import cache
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets import check, rewrite
from topk_assets.engine.texts import as_texts, repair, strip
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.rewriter import VERDICTS, Rewriter
from topk_assets_tests import strategies
from topk_assets_tests.vocabulary.lexicons import lexicon_of

FORMS = "a an the dog dogs apple ball box was is i it he she saw ran and big color mom mommy can do"
LEXICON = lexicon_of(FORMS, names=["Tom"])
RULE_SETS = ["careful", "original"]

# Phrases that bring deletions, names and mending next to one another.
_PHRASES = (
    "Suddenly,|Slowly|he|he ran|saw|a|an|An|the|very|really|shiny|shiny,|ugly|big|and|quickly|"
    'apple|dog|owl|colour|mummy|Zork|Mr.|R2.5|1,000|"|.|,'
)
prose = st.lists(st.sampled_from(_PHRASES.split("|")), max_size=16).map(" ".join)
texts = strategies.texts | prose


@pytest.mark.parametrize("rules", RULE_SETS)
@settings(max_examples=200)
@given(texts)
def test_the_edits_give_the_text_and_a_kept_story_passes_the_check(rules, text):
    result = rewrite(text, LEXICON, rules=rules, max_unk=None)
    assert all(first.end <= second.start for first, second in pairwise(result.edits))
    edited = result.original
    for edit in reversed(result.edits):
        assert result.original[edit.start : edit.end] == edit.old
        edited = edited[: edit.start] + edit.new + edited[edit.end :]
    assert edited == result.text
    assert result.dropped or check(result.text, LEXICON, rules=rules) == []


@cache
def rewriter_for(**options):
    return Rewriter(LEXICON, VocabularySpec(**options))


def repaired(batch):
    return strip(repair(as_texts(batch)))


@pytest.mark.parametrize("options", [{}, {"delete": False}, {"keep_inflection": True}])
@given(st.lists(texts, min_size=1, max_size=12))
def test_careful_edits_never_overlap_and_never_leave_the_vocabulary(options, batch):
    rewriter = rewriter_for(max_unk=None, **options)
    result = rewriter.rewrite(repaired(batch))
    edits = result.edits
    assert ((edits.starts[1:] >= edits.ends[:-1]) | (edits.rows[1:] > edits.rows[:-1])).all()
    assert VERDICTS.index("invalid") not in result.verdicts


_INSIDE = [*FORMS.split(), "Tom", "Tom's", "He", "DOG", "can't", "don't", "3", "2nd", "big-dog"]
_GAPS = [" ", "  ", ", ", ". ", " , ", "\n", "!\n\n", ' "', '" ', " - ", " ("]


@given(st.lists(st.tuples(st.sampled_from(_GAPS), st.sampled_from(_INSIDE)), max_size=20))
def test_a_story_inside_the_vocabulary_is_unchanged(pieces):
    text = "An" + "".join(gap + word for gap, word in pieces)
    result = rewrite(text, LEXICON, max_unk=0)
    assert (result.text, result.edits, result.dropped) == (text, (), None)


@pytest.mark.parametrize("rules", RULE_SETS)
@pytest.mark.parametrize("cap", [{"max_unk": 0}, {"max_unk": 2}, {"max_unk_share": 0.25}])
@settings(max_examples=50)
@given(st.lists(texts, min_size=1, max_size=12))
def test_the_early_exit_drops_only_what_the_full_rewrite_would(rules, cap, batch):
    rewriter, originals = rewriter_for(rules=rules, **cap), repaired(batch)
    uncapped = rewriter.rewrite(originals, keep_dropped=True)  # also teaches the table each word
    early = rewriter.rewrite(originals)
    assert early.verdicts.tolist() == uncapped.verdicts.tolist()
    assert early.stories.equals(uncapped.stories.filter(uncapped.verdicts == 0))
    n_unk, n_words = (uncapped.stories[name].to_numpy() for name in ("n_unk", "n_words"))
    within = n_unk <= cap.get("max_unk", n_words * 0.25)
    if rules == "careful":
        assert not (within & (early.verdicts == VERDICTS.index("too_many_unk"))).any()
