import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets import rewrite
from topk_assets.engine.texts import as_texts
from topk_assets.recipe import VocabularySpec
from topk_assets.vocabulary.rewriter import Rewriter
from topk_assets_tests.vocabulary.lexicons import lexicon_of

WORDS = lexicon_of("a an and asked dog go he hen hi mr no ran said sat the we why", ["Tom"])


def passages(text, keep="passages", **options):
    story = rewrite(text, WORDS, keep=keep, **{"min_words": 1, "max_unk": 0} | options)
    assert (story.dropped == "no_passage") == (not story.passages)
    return [each.text for each in story.passages]


@pytest.mark.parametrize(
    "sentences",
    [
        ["The hen sat.", "Mr. Tom ran!", "Why?"],
        ['"Hi. Go!" said Tom.', 'Tom said, "No. No."', "The hen sat."],
        ['"Why?" the hen asked.', '"Go."', 'Tom said, "No."'],
        ["'Hi. Go,' said Tom.", "The hen's dog sat... and ran.", "(Tom ran.)", "We ran 1.5."],
    ],
)
def test_a_sentence_holds_its_quotations_whole(sentences):
    assert passages(" ".join(sentences), "sentences") == sentences
    assert passages("\n".join(sentences), "sentences") == sentences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Tom sat. The yak ran. We ran. We sat.", ["Tom sat.", "We ran. We sat."]),
        ('Tom sat. "Hi. Go, yak. Go." We ran.', ["Tom sat.", "We ran."]),
        ('Tom sat. We said, "Go. Go. We ran.', ["Tom sat."]),
        ("Tom sat. We ran and", ["Tom sat."]),
        ("The yak sat.", []),
        ("The yak sat. He ran. The hen sat and sat.", ["He ran.", "The hen sat and sat."]),
    ],
)
def test_the_longest_runs_are_kept(text, expected):
    assert passages(text) == expected


def test_placeholders_count_from_one_and_short_runs_go():
    text = "The yak sat. Elk, elk, elk. The gnu ran and ran. Elk, elk. We sat."
    assert passages(text, max_unk=1, min_words=3) == [
        "The <UNK_1> sat.",
        "The <UNK_1> ran and ran.",
    ]


def test_a_passage_says_whether_it_starts_and_ends_its_story():
    texts = ["Tom sat. We ran.", "Tom sat. Yak. We ran. Yak. We sat.", "Yak. We ran. We sat and"]
    rewriter = Rewriter(WORDS, VocabularySpec(keep="passages", min_words=1, max_unk=0))
    rows = rewriter.keep(as_texts(texts)).stories
    assert rows["starts_story"].to_pylist() == [True, True, False, False, False]
    assert rows["ends_story"].to_pylist() == [True, False, False, True, False]


PIECES = [
    "Tom sat.",
    "The yak ran.",
    '"Go. Go!"',
    "said Tom.",
    '"',
    "He ran and",
    "\n\n",
    "An elk?",
]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12), st.sampled_from([0.1, 0.3]))
def test_passages_are_pieces_of_the_story_in_order_and_within_the_cap(pieces, share):
    story = rewrite(" ".join(pieces), WORDS, keep="passages", min_words=3, max_unk_share=share)
    in_order = ".*".join(re.escape(each.original) for each in story.passages)
    assert re.search(in_order, story.original, re.DOTALL)
    for each in story.passages:
        words = len(each.original.split())
        assert words >= 3 and each.text.count("<UNK") == each.n_unk <= share * words + 1e-9
        assert each.text == rewrite(each.original, WORDS).text


@pytest.mark.parametrize("keep", ["passages", "sentences"])
@pytest.mark.parametrize("spoiled", ["The hen_dog sat.", "We ran +...", "Hi 😀!"])
def test_a_symbol_costs_only_its_sentence(keep, spoiled):
    assert passages(f"“Hi.” Tom sat. {spoiled} We ran.", keep)[-1] == "We ran."
    assert passages(f"Tom sat. {spoiled} We ran.", keep) == ["Tom sat.", "We ran."]
    assert rewrite(spoiled, WORDS, keep=keep).dropped == "symbol"
    assert rewrite(f"Tom sat. {spoiled}", WORDS).dropped == "symbol"


@pytest.mark.parametrize("between", [" ", "\n"])
@pytest.mark.parametrize("stop", [".", " .", " ?"])
def test_a_transcript_has_sentences_without_capitals(between, stop):
    lines = [line + stop for line in ("the hen sat", "go dog+dog", "we ran")]
    assert passages(between.join(lines), "sentences") == lines[::2]
