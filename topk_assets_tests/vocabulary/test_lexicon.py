"""Lexicons that are chosen from a corpus by the careful rules."""

import pytest

from topk_assets import TopkError, check
from topk_assets_tests.vocabulary.lexicons import chosen_from


def test_each_form_counts_toward_its_lemma():
    lexicon = chosen_from("thought thought thinks things things fell fell me my dog", k=4)
    assert lexicon.lemmas == ("think", "fall", "i", "thing")


def test_only_forms_that_someone_wrote_are_allowed():
    assert chosen_from("cats walked", k=2).forms == {"cat", "cats", "walk", "walked"}


@pytest.mark.parametrize(
    ("text", "lemma"),
    [
        ("we saw it. we saw him. they see. he sees", "see"),
        ("the saw. a saw. his saw. they see", "saw"),
        ("we left. he left. she leaves. they leave", "leave"),
        ("we found it. he found it. they find", "find"),
        ("the building. a building. two buildings. they build", "building"),
        ("the living room. the living room. they live", "live"),
    ],
)
def test_the_corpus_settles_an_ambiguous_form(text, lemma):
    form = text.split()[1].rstrip(".")
    lexicon = chosen_from(text, k=1, include=(lemma,))
    assert lexicon.lemmas == (lemma,) and form in lexicon.forms
    if lemma != form:
        assert form not in chosen_from(text, k=50).lemmas


def test_ties_are_alphabetical_whatever_the_order_of_the_text():
    for text in ("pig hen cow", "cow pig hen"):
        assert chosen_from(text, k=2).lemmas == ("cow", "hen")


def test_contractions_count_toward_whole_words():
    lexicon = chosen_from("can't won't o'clock didn 't dog's", k=50)
    assert set(lexicon.lemmas) == {"can", "will", "o'clock", "dog"}
    assert check("Can't won't o'clock", lexicon) == []


def test_names_need_a_capital_inside_a_sentence_and_take_no_slot():
    lexicon = chosen_from(*["Wow, we met Zork. Look at Zork on Monday."] * 3, k=50)
    assert lexicon.names == {"Zork"} and "zork" not in lexicon.forms


def test_include_and_exclude_keep_k():
    text = "dog dog dog dogs cat cat hen"
    assert chosen_from(text, k=2, include=("Zebra",)).lemmas == ("dog", "zebra")
    assert chosen_from(text, k=2, exclude=("dog",)).forms == {"cat", "hen"}
    assert chosen_from(text, k=2, exclude=("dogs",)).forms == {"dog", "cat"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"k": 1, "include": ("cat", "hen")}, "Raise k"),
        ({"include": ("cats",), "exclude": ("cat",)}, "its lemma 'cat'"),
    ],
)
def test_an_include_that_cannot_be_met_is_refused(settings, message):
    with pytest.raises(TopkError, match=message):
        chosen_from("dog cat", **settings)
