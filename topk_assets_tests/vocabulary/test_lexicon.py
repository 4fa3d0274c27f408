"""Lexicons: read from a word list, or chosen from a corpus by the careful rules."""

import pytest

from topk_assets import TopkError, check
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.careful.choose import choose_lexicon
from topk_assets.vocabulary.lexicon import read_word_list
from topk_assets_tests.vocabulary.lexicons import census_of, chosen_from


@pytest.mark.parametrize(
    "content",
    [
        b"go\ncan't\nCat\ncat\n",
        b'\xef\xbb\xbf# Basic words\r\n"go", can\'t;\tcat # a pet\r\n\r\n',
        "go\rcan’t\rcat".encode("utf-16"),
    ],
)
def test_lists_are_read_as_people_save_them(tmp_path, content):
    (tmp_path / "words.txt").write_bytes(content)
    assert read_word_list(str(tmp_path / "words.txt")) == ("can't", "cat", "go")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"go\ncat 120\n", "line 2: '120' is not a word"),
        (b"# nothing\n", "is empty"),
        (b"caf\xe9", "not UTF-8 at byte 3"),
        (None, "Cannot read"),
    ],
)
def test_a_bad_list_is_refused_with_its_place(tmp_path, content, message):
    if content is not None:
        (tmp_path / "words.txt").write_bytes(content)
    with pytest.raises(TopkError, match=message) as error:
        read_word_list(str(tmp_path / "words.txt"))
    assert "words.txt" in str(error.value)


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


def test_a_word_list_gains_the_forms_of_the_corpus_in_either_spelling():
    census = census_of(["he went, going with colors and dogs"])
    lexicon = choose_lexicon(census, VocabularySpec(k=1), "basic", ["go", "colour", "yak"])
    assert lexicon.lemmas == ("go", "color", "yak")
    assert lexicon.forms == {"go", "went", "going", "color", "colour", "colors", "yak"}
