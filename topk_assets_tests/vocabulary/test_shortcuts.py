"""The shortcut for words that no table names must agree with the rules."""

import re
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.careful import word
from topk_assets_tests.vocabulary.lexicons import lexicon_of

LEXICON, SPEC = lexicon_of("zork zorkize zorcolor can", ["blip"]), VocabularySpec()


def agrees(token):
    quick, full = (judge(token, LEXICON, SPEC) for judge in (word.judge, word.judge_in_full))
    return repr(quick) == repr(full)


def test_every_word_that_the_rules_mention():
    code = " ".join(path.read_text() for path in Path(word.__file__).parent.glob("*.py"))
    tokens = {*re.findall("[a-z]+", code), "zork", "zorkise", "zorcolour", "blip"}
    assert sum(map(word._is_unheard_of, tokens)) > 50
    assert [token for token in tokens if not agrees(token)] == []


@given(st.from_regex(r"[a-zA-Z']{1,8}(ise|our|tre|lled|s|ing|n't)?", fullmatch=True))
def test_any_word(token):
    assert agrees(token)
