"""Placeholders in the tokenizer of a build under the careful rules."""

import re
from itertools import islice, product

import pytest
from transformers import AutoTokenizer

from topk_assets.tokens.byte_level import END, RESERVED
from topk_assets_tests.helpers import STORIES, build, read_json, write_jsonl

STRANGERS = ["z" + "".join(letters) for letters in islice(product("qxjkv", repeat=3), 70)]
CROWDED = " ".join(
    f"He saw the {word} with {word.title()}o and {10_000 + number} dogs."
    for number, word in enumerate(STRANGERS)
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    work = tmp_path_factory.mktemp("placeholders")
    source = write_jsonl(work / "stories.jsonl", [*STORIES, CROWDED])
    return build(work / "out", source=source, vocabulary={"max_unk": None}) / "tokenizer"


@pytest.fixture(scope="module")
def tokenizer(folder):
    return AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize("kind", RESERVED)
def test_every_placeholder_of_the_data_is_one_token(tokenizer, kind):
    assert RESERVED[kind] < len(STRANGERS)
    for number, space in product(range(1, len(STRANGERS) + 1), ("", " ")):
        assert len(tokenizer.encode(f"{space}<{kind}_{number}>", add_special_tokens=False)) == 1


def test_skipping_special_tokens_removes_only_the_end_token(tokenizer):
    text = '<NAME_1> said, "<UNK_2>!" and saw <NUM_1> <UNK_70>s in <NAME_2>\'s box.'
    assert tokenizer.decode(tokenizer.encode(text + END), skip_special_tokens=True) == text


def test_no_merge_is_spent_on_a_piece_of_a_placeholder(folder):
    merges = ["".join(pair) for pair in read_json(folder / "tokenizer.json")["model"]["merges"]]
    assert len(merges) > 300
    assert [merge for merge in merges if re.search("[<>_]|UN|NK|NA|NU", merge)] == []
