"""What holds for every kind, on the tokenizer of a real build."""

import json
import pickle
import re
from itertools import product

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from topk_assets import Lexicon, Tokenizer, TopkError
from topk_assets.engine.texts import as_texts
from topk_assets.tokens import encode
from topk_assets.tokens.byte_level import PAD, RESERVED, placeholder_tokens
from topk_assets.tokens.encode import Encoder
from topk_assets.tokens.files import TokenizerFiles
from topk_assets_tests.helpers import STORIES, build, digests, failure, read_json
from topk_assets_tests.strategies import texts
from topk_assets_tests.tokens.conftest import AWKWARD, KINDS, TRAINED, train_pieces

CONTROLS = ["<|endoftext|>", "<|bos|>", "<|user_start|>", "</s>", "<s>", PAD]
_PIECES = [
    *CONTROLS,
    *" \n\t\r.'/",
    "   ",
    " \n ",
    "<UNK_1>",
    " <UNK_64>",
    "<UNK_65>",
    "犬猫",
    "12345",
]
awkward = st.lists(st.sampled_from([*_PIECES, "the", "dog", "s"]) | texts, max_size=12).map("".join)
LOSSLESS = (*TRAINED, "bytes", "tiktoken")


@pytest.mark.parametrize("kind", KINDS)
def test_blocks_hold_the_ids_of_the_public_tokenizer(built, kind):
    out = built(kind)
    tokenizer = Tokenizer(out / "blocks128/tokenizer")
    stories = pq.read_table(sorted(out.glob("data/validation-*")))["text"].to_pylist()
    stream = [n for ids in tokenizer.encode_batch(stories, False, True) for n in ids]
    blocks = pq.read_table(out / "blocks128/validation-00000-of-00001.parquet")["input_ids"]
    ids = blocks.combine_chunks().flatten().to_pylist()
    assert ids == stream[: len(ids)] and tokenizer.eos_id in ids
    meta = read_json(out / "blocks128/meta.json")
    assert meta["dtype"] == ("uint32" if kind == "tiktoken" else "uint16")
    assert (meta["vocab_size"], meta["eos_token_id"]) == (tokenizer.vocab_size, tokenizer.eos_id)


@pytest.mark.parametrize("kind", KINDS)
def test_every_way_to_encode_agrees_and_control_tokens_stay_text(built, kind, monkeypatch):
    monkeypatch.setattr(encode, "CROWDED", 50)
    folder = built(kind) / "tokenizer"
    tokenizer, encoder = Tokenizer(folder), Encoder(TokenizerFiles.read(folder))
    assert (encoder.why_slow is None) == (kind in LOSSLESS)
    others = [] if kind == "sentencepiece" else [Tokenizer(folder / "tokenizer.json")]

    @settings(max_examples=25)
    @given(st.lists(awkward, min_size=1, max_size=3), st.integers(1, 20), st.integers(1, 3))
    def compare(batch, chunk_chars, batch_size):
        rows = [tokenizer.encode(text, add_bos=False) for text in batch]
        ids, lengths = encoder.encode(as_texts(batch))
        assert [row.tolist() for row in np.split(ids, np.cumsum(lengths)[:-1])] == rows
        assert all(other.encode_batch(batch, add_bos=False) == rows for other in others)
        for text, row in zip(batch, rows, strict=True):
            chunks = list(tokenizer.iter_encode_chunks(text, True, True, chunk_chars, batch_size))
            assert np.concatenate(chunks).tolist() == [tokenizer.bos_id, *row, tokenizer.eos_id]
            assert all(chunk.dtype == np.int32 and len(chunk) <= chunk_chars for chunk in chunks)
            assert not {tokenizer.bos_id, tokenizer.eos_id, tokenizer.pad_id} & set(row)
            assert kind not in LOSSLESS or tokenizer.decode(row) == text

    compare()
    text = " ".join(CONTROLS)
    assert tokenizer.decode(tokenizer.encode(text, add_eos=True)) == text


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "sentencepiece"])
def test_auto_tokenizer_gives_the_same_ids(built, kind):
    ours, theirs = (
        load(built(kind) / "tokenizer") for load in (Tokenizer, AutoTokenizer.from_pretrained)
    )
    stories = [*STORIES[:20], AWKWARD, '"<NAME_1>" saw  <UNK_2>s.']
    assert theirs(stories)["input_ids"] == ours.encode_batch(stories, add_bos=False)
    assert (theirs.bos_token_id, theirs.eos_token_id) == (ours.bos_id, ours.eos_id)


@pytest.mark.parametrize("kind", TRAINED)
def test_placeholders_are_one_token_and_are_not_skipped(built, kind):
    tokenizer = Tokenizer(built(kind) / "tokenizer")
    for token in placeholder_tokens(RESERVED):
        [only] = tokenizer.encode(token, add_bos=False)
        assert tokenizer.decode([only]) == token and only in tokenizer.encode(f'"{token}s.')
    facts = read_json(built(kind) / ".topk/manifests/tokenizer.json")["facts"]
    assert facts["placeholders"] == RESERVED


@pytest.mark.parametrize("kind", KINDS)
def test_markers_get_the_next_ids(built, kind, tmp_path):
    files = TokenizerFiles.read(built(kind) / "tokenizer")
    before = Encoder(files)
    files.with_added(["🅁", " 🅂", "🅂"]).write(tmp_path)
    larger = TokenizerFiles.read(tmp_path)
    assert pickle.loads(pickle.dumps(larger)) in {files.with_added(["🅁", " 🅂", "🅂", "🅁"])}
    assert larger.fingerprint != files.fingerprint
    after, first = Encoder(larger), before.vocab_size
    assert (after.token_id("🅁"), after.token_id("🅂"), after.vocab_size) == (
        first,
        first + 2,
        first + 3,
    )
    ids, _ = after.encode_with_ends(as_texts(["He🅁 ran 🅂"]))
    assert ids[ids >= first].tolist() == [first, first + 1] and ids[-1] == before.end_id
    assert "🅁" in Tokenizer(tmp_path).decode(ids)
    assert np.array_equal(*(each.encode(as_texts(STORIES[:5]))[0] for each in (before, after)))
    with pytest.raises(TopkError, match="control token"):
        files.with_added([files.end_token])


@pytest.mark.parametrize("kind", ["word", "rustbpe"])
def test_training_is_the_same_however_the_stories_are_divided(built, kind, tmp_path):
    source = str(built(kind).parent / "stories.jsonl")
    out = build(tmp_path, source=source, tokenizer=kind, shard_size=1000, batch_size=7)
    assert digests(out / "tokenizer") == digests(built(kind) / "tokenizer")


def test_each_allowed_word_is_one_token(built):
    tokenizer, lexicon = (
        Tokenizer(built("word") / "tokenizer"),
        Lexicon.read(built("word") / "lexicon.json"),
    )
    words = {*lexicon.forms, *map(str.capitalize, lexicon.forms), *lexicon.names, "SEE", "RAN"}
    assert len(words) > 900 and len(tokenizer.encode(" can't", add_bos=False)) == 1
    for word, (before, after) in product(
        words, [("", ""), ("a ", "."), ('\n"', ","), ("\n'", "'s")]
    ):
        pieces = tokenizer.decode_batch([n] for n in tokenizer.encode(before + word + after))
        assert (f" {word}" if before == "a " else word) in pieces


def test_words_with_hyphens_and_apostrophes_are_one_token(tmp_path):
    (words := tmp_path / "words.txt").write_text("the\no'clock\nice-cream\nnice\ncream\n")
    vocabulary = {"lexicon": str(words), "max_unk": None}
    tokenizer = Tokenizer(
        build(tmp_path / "out", vocabulary=vocabulary, tokenizer="word") / "tokenizer"
    )
    ids = tokenizer.encode("O'clock ice-cream nice-cream", add_bos=False)
    assert tokenizer.decode_batch([n] for n in ids) == [
        "O'clock",
        " ice-cream",
        " nice",
        "-",
        "cream",
    ]
    assert Encoder(TokenizerFiles.read(tmp_path / "out/tokenizer")).why_slow is None
    small = {"kind": "word", "vocab_size": 440}
    message = failure(tmp_path / "out", vocabulary=vocabulary, tokenizer=small)
    assert re.search(r"spellings of allowed words.\nSet tokenizer.vocab_size .* or more", message)


def test_without_a_vocabulary_the_most_frequent_words_are_tokens(tmp_path):
    out = build(tmp_path, vocabulary=None, tokenizer={"path": "word", "vocab_size": 300})
    tokenizer = Tokenizer(out / "tokenizer")
    assert (tokenizer.pad_id, tokenizer.vocab_size) == (300, 301)
    assert list(map(len, tokenizer.encode_batch([" the", " zebra"], add_bos=False))) == [1, 6]


def test_a_user_defined_end_symbol_stays_text(tmp_path):
    (tmp_path / "tokenizer.model").write_bytes(train_pieces(user_defined_symbols=["<end>"]))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<end>"}))
    tokenizer = Tokenizer(tmp_path)
    ids = tokenizer.encode("a <end> b", add_eos=True)
    assert ids.count(tokenizer.eos_id) == 1 and tokenizer.decode(ids) == "a <end> b"
    assert tokenizer.decode(ids, skip_special_tokens=False) == "<s>a <end> b<end>"
