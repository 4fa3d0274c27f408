import textwrap

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from topk_assets.engine.texts import as_texts
from topk_assets.languages.sentences import split_sentences
from topk_assets_tests.helpers import STORIES

# A bar stands where a sentence ends.
CASES = [
    "It rained. |Did it stop? |No! |It went on.",
    "A title\n|the next line\r\n\r\n|and the last",
    'She said, "Come in. |Sit down." |He sat.',
    '"Stop!" she said. |"Why?" Tom asked. |"Run!" Sue and Ben shouted.',
    '"May I?" |Mom said, "Yes."',
    "“Go home.” |He went. |‘Good.’ |(It was late.) |Élodie slept.",
    "Mr. Fox met Dr. J. Owl on St. Anne's day. |So did I. |It was May 1st. |We sang.",
    "It is 3.14 or so, e.g. Pi. |See No. 5 at example.org. |No. |Never.",
    "Well... maybe not... |Then he left… |She stayed… and slept.",
    "The U.S. Navy has 5 lb. of tea.",
    "1. Mix the flour. |2. Bake it.",
    'he ran. |she sat! |mr. lee said "no!" and left.',
    'He said , " It weighs 0 @.@ 7 kg . " |She agreed . |" Fine , " she said .',
    'Please ! "',
    "The Fox and the Owl\n|One day a fox met an owl.",
    "do you want some more of the juice that we bought\n|no i want to go out and play in the sun",
    "<NAME_1> saw a <UNK_1>. |<NAME_2> did not.",
]


def split(*documents):
    return split_sentences(as_texts(documents)).to_pylist()


@pytest.mark.parametrize("case", CASES)
def test_sentences_end_where_a_reader_would_end_them(case):
    assert split(case.replace("|", "")) == [part.strip() for part in case.split("|")]


@pytest.mark.parametrize(("width", "newline"), [(60, "\n"), (72, "\r\n"), (80, "\n")])
def test_wrapped_text_has_the_same_sentences(width, newline):
    paragraphs = [" ".join(story.split()) for story in STORIES[:40] if story[-1] in '.!?"']
    wrapped = [newline.join(textwrap.wrap(p, width, break_on_hyphens=False)) for p in paragraphs]
    assert len(paragraphs) > 30
    assert split((2 * newline).join(wrapped)) == split(*paragraphs)


def test_documents_without_text_give_no_sentence():
    assert split() == split("", None, " \n\u3000") == []


PARTS = [*" \n\r\t.!?\"')…”é🅁,", "Mr", "a", "B", "7", " said ", ". ", "Tom"]


@given(st.lists(st.lists(st.sampled_from(PARTS)).map("".join), max_size=5))
def test_no_text_is_lost_and_no_document_affects_another(documents):
    sentences = split_sentences(as_texts(["Mr. ", *documents])[1:])
    sentences.validate(full=True)
    sentences = sentences.to_pylist()
    assert " ".join(sentences).split() == " ".join(documents).split()
    assert sentences == [sentence for document in documents for sentence in split(document)]


def test_real_text_is_all_there(shared):
    texts = pq.read_table(shared / "data/tinystories-v1/train.parquet")["text"].to_pylist()
    texts.append((shared / "data/wikitext2-raw-valid.txt").read_text("utf-8"))
    sentences = split(*texts)
    assert " ".join(sentences).split() == " ".join(texts).split()
    assert len(sentences) > 15 * len(texts)
