"""The careful rules: their options, their reasons for a drop, and sentences with their results."""

import json
import re
from itertools import count
from pathlib import Path

import pytest

from topk_assets import Edit, Stray, TopkError, check, rewrite
from topk_assets_tests.vocabulary.lexicons import lexicon_of

LEXICON = lexicon_of("a an he saw the dog and ran", names=["Tom"])


def test_each_edit_has_its_place_and_rule():
    assert rewrite("Émile’s dog saw a tiny dog. Slowly, he ran.", LEXICON, max_unk=1).edits == (
        Edit(0, 7, "Émile's", "<UNK_1>'s", "hide_word"),
        Edit(18, 22, "tiny", "<UNK_2>", "hide_word"),
        Edit(28, 36, "Slowly, ", "", "delete_opening_adverb"),
        Edit(36, 38, "he", "He", "mend_capital"),
    )


def test_without_deletion_every_word_leaves_a_placeholder():
    text = "Suddenly, he saw an enormous dog."
    assert rewrite(text, LEXICON).text == "He saw a dog."
    assert rewrite(text, LEXICON, delete=False).text == "<UNK_1>, he saw a <UNK_2> dog."


def test_placeholders_can_keep_their_inflection():
    text = "The cats swam and the cat's swimming."
    assert rewrite(text, LEXICON).text == "The <UNK_1> <UNK_2> and the <UNK_1>'s <UNK_2>."
    inflected = rewrite(text, LEXICON, keep_inflection=True).text
    assert inflected == "The <UNK_1>s <UNK_2>ed and the <UNK_1>'s <UNK_2>ing."
    assert check(inflected, LEXICON) == []


@pytest.mark.parametrize(
    ("sentences", "cap", "dropped"),
    [
        (8, {}, None),
        (9, {}, "too_many_unk"),
        (500, {"max_unk": None}, None),
        (500, {"max_unk_share": 0.25}, None),
        (1, {"max_unk_share": 0.24}, "too_many_unk"),
    ],
)
def test_caps(sentences, cap, dropped):
    result = rewrite("He saw a yak. " * sentences, LEXICON, **cap)
    assert (result.n_unk, result.dropped) == (sentences, dropped)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_unk": 3, "max_unk_share": 0.5}, "only one"),
        ({"rules": "original", "delete": False}, "rules: careful"),
        ({"rules": "gentle"}, "careful"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(TopkError, match=message):
        rewrite("He ran.", LEXICON, **options)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" \n", "empty"),
        ("1 2 3!", "no_words"),
        ("He saw <UNK_1>.", "reserved_token"),
        ("He ran.<|endoftext|>He ran.", "reserved_token"),
        ("He saw 2 + 2.", "symbol"),
        ("Tom + the dog ran.", "symbol"),
        ("He ran 😀", "symbol"),
        ("the_dog ran", "symbol"),
    ],
)
def test_drop_reasons(text, reason):
    assert rewrite(text, LEXICON).dropped == reason


def test_check_names_the_kind_of_each_stray():
    assert check("Tom saw <NAME_1>'s yak, Zork & 12345 dOg.<|endoftext|>", LEXICON) == [
        Stray("word", "yak"),
        Stray("name", "Zork"),
        Stray("symbol", "&"),
        Stray("number", "12345"),
        Stray("case", "dOg"),
    ]


LINES = Path(__file__).with_name("sentences.txt").read_text("utf-8").splitlines()
OUTSIDE = re.compile(r"\[.*?\]")


@pytest.mark.parametrize("line", [line for line in LINES if line and not line.startswith("#")])
def test_own_sentences(line):
    marked, _, expected = line.partition(" => ")
    numbers = count(1)
    expected = expected or OUTSIDE.sub(lambda _: f"<UNK_{next(numbers)}>", marked)
    inside = re.findall("[a-z]+", f"a an {OUTSIDE.sub(' ', marked)} {expected}".lower())
    result = rewrite(re.sub(r"[\[\]]", "", marked), lexicon_of(inside))
    assert (result.text, result.dropped) == (expected, None)


@pytest.mark.parametrize("rules", ["careful", "original"])
def test_the_shared_cases(shared, rules):
    lines = (shared / "cases" / "rewrite.jsonl").read_text("utf-8").splitlines()
    assert lines
    for case in map(json.loads, lines):
        right = case["careful"] if rules == "careful" else [case["original"]]
        assert rewrite(case["text"], lexicon_of(case["forms"]), rules=rules).text in right


@pytest.mark.parametrize(
    ("forms", "text", "expected"),
    [
        ("a we fed owl", "We fed a tiny owl.", "We fed a <UNK_1> owl."),
        ("an we fed", "We fed an owl.", "We fed an <UNK_1>."),
    ],
)
def test_mending_never_writes_an_article_that_the_lexicon_lacks(forms, text, expected):
    assert rewrite(text, lexicon_of(forms)).text == expected
