"""Whatever is wrong with a lexicon, a word list or a table, it is read or refused by name."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets import Lexicon, check, rewrite
from topk_assets.vocabulary.word_list import read_word_list
from topk_assets_tests.mutations import damaged, distorted, read_or_refused

LEXICON = {
    "name": "a",
    "lemmas": ["he", "see", "a", "bird", "bright"],
    "forms": ["he", "saw", "see", "sees", "a", "an", "bird", "bright"],
    "names": ["Tom"],
    "top_oov": ["owl"],
    "stats": {"k": 5},
}
WORDS = "# Words\nowl, tree; don’t\nwell-known\n" * 3
TABLE = """word,pos,synonyms,broader,frames
owl,noun,,bird / animal,
shiny,adjective,bright,,DET _ NOUN | ! _ COMMA
spot,verb,see,,SUBJ _ NP/NAME
look at,verb,see,,
Zed,,Tom,,
"""
STORY = "Zed spotted a shiny owl. He looked at an owl."


def damaged_text(text):
    return st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]).map(text.encode).flatmap(damaged)


@settings(max_examples=50)
@given(content=distorted(LEXICON))
def test_a_lexicon(tmp_path, content):
    path = tmp_path / "lexicon.json"
    path.write_text(json.dumps(content))
    with read_or_refused(path.name):
        assert rewrite(STORY, Lexicon.read(path)).text


@settings(max_examples=50)
@given(content=damaged_text(WORDS))
def test_a_word_list(tmp_path_factory, content):
    path = tmp_path_factory.mktemp("list") / "words.txt"
    path.write_bytes(content)
    with read_or_refused(path.name):
        assert all(read_word_list(str(path)).words)


@settings(max_examples=50)
@given(content=damaged_text(TABLE))
def test_a_table_of_substitutes(tmp_path_factory, content):
    path, lexicon = tmp_path_factory.mktemp("table") / "mine.csv", Lexicon(**LEXICON)
    path.write_bytes(content)
    with read_or_refused(path.name):
        assert not check(rewrite(STORY, lexicon, substitute=path).text, lexicon)
