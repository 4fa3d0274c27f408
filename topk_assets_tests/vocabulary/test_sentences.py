"""Single sentences with their right results."""

import json
import re
from itertools import count
from pathlib import Path

import pytest

from topk_assets import rewrite
from topk_assets_tests.vocabulary.lexicons import lexicon_of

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
