"""gigatoken's Unicode tables are not those of `tokenizers` or tiktoken, but the ids must be."""

import sys
import unicodedata

import numpy as np
import pytest
from tokenizers import AddedToken, normalizers

from topk_assets.engine.texts import as_texts
from topk_assets.tokens import byte_level
from topk_assets.tokens.byte_level import ALPHABET, END, GPT2, unspell
from topk_assets.tokens.encode import Encoder, has_recent
from topk_assets.tokens.files import PICKLE_FILE, TokenizerFiles
from topk_assets.tokens.tiktoken import Ranks

# A letter, a digit or a symbol merges with whatever follows it, so the ids show each split.
MERGES = [(first, second) for first in "a1!" for second in ALPHABET]
VOCAB = {token: n for n, token in enumerate([*ALPHABET, *map("".join, MERGES)])}


def tokenizer_of(library, pattern):
    if library == "tiktoken":
        ranks = {unspell(token): n for token, n in VOCAB.items()}
        model = Ranks("small", pattern, ranks, {END: len(ranks)}).to_pickle()
        return TokenizerFiles(model, END, PICKLE_FILE)
    model = byte_level.assemble(VOCAB, MERGES, pattern, [AddedToken(END, special=True)])
    if library == "normalized":
        model.normalizer = normalizers.NFC()
    return TokenizerFiles(model.to_str(), END)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "pattern", "sample"),
    [
        ("tokenizers", GPT2, "a{0}1{0}!{0}"),
        ("tiktoken", byte_level._O200K, "a{0}1{0}!{0}"),
        ("normalized", byte_level._LLAMA3, "a{1}\u0345{0}\u0334"),
    ],
    ids=["tokenizers", "tiktoken", "normalized"],
)
def test_every_code_point_gets_the_ids_of_the_library(library, pattern, sample):
    pytest.importorskip("gigatoken")
    files = tokenizer_of(library, pattern)
    encoder, judge = Encoder(files), files.load()
    every = as_texts([chr(n) for n in range(sys.maxunicode + 1) if not 0xD800 <= n < 0xE000])
    # The library itself encodes the others, most of which are unassigned. One stands for them.
    quick = every.filter(~has_recent(every, is_normalized=library == "normalized")).to_pylist()
    samples = [sample.format(each, unicodedata.normalize("NFD", each)) for each in quick]
    texts = ["".join(samples[at : at + 500]) for at in range(0, len(samples), 500)]
    texts += [sample.format(each, each) for each in "\u088f\u07fd"]
    batch, expected = as_texts(texts), judge.encode(texts)
    ids, lengths = encoder.encode(batch)
    rows = np.split(ids, np.cumsum(lengths)[:-1])
    assert not [at for at, row in enumerate(rows) if row.tolist() != expected[at]]


@pytest.mark.parametrize("is_normalized", [False, True])
def test_ordinary_text_stays_with_the_quick_encoder(is_normalized):
    ordinary = ["A dog.\n", "", "“Cafe\u0301” — ß", "犬が走った。", "कुत्ता", "🐕❤\ufe0f"]
    texts = as_texts(["\u088f", *ordinary, "a\u088f", "a\u07fd"])[1:]
    found = has_recent(texts, is_normalized=is_normalized)
    assert found.tolist() == [*[False] * len(ordinary), True, is_normalized]
