"""rustbpe's ranks, tiktoken's encodings, and tokenizer.pkl."""

import os
import pickle
import random
import re
import sys
import time
import tracemalloc

import pytest
import rustbpe
import tiktoken
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets import Tokenizer, TopkError
from topk_assets.engine.texts import as_texts
from topk_assets.tokens.byte_level import CUT, END, NANOCHAT, SAME_SPLIT, splitter, unspell
from topk_assets.tokens.files import TokenizerFiles
from topk_assets.tokens.tiktoken import MOST_BYTES, Ranks, _up_to, write_state
from topk_assets.tokens.train import count_chunks, train_rustbpe
from topk_assets_tests.helpers import STORIES
from topk_assets_tests.strategies import texts
from topk_assets_tests.tokens.conftest import FAR, gpt2_encoding
from topk_assets_tests.tokens.test_kinds import awkward

BYTES = {bytes([n]): n for n in range(256)}
STATE = {
    "name": "tiny",
    "pat_str": NANOCHAT,
    "mergeable_ranks": BYTES | {b"ab": 256},
    "special_tokens": {"<|bos|>": 257},
}


def encoding(**changes):
    return tiktoken.Encoding(**STATE | changes)


@settings(max_examples=40)
@given(st.lists(texts | st.text("ab. \n", max_size=40), max_size=8), st.integers(0, 100))
def test_the_ranks_are_those_that_rustbpe_trains(corpus, merges):
    judge = rustbpe.Tokenizer()
    judge.train_from_iterator(iter(corpus), 256 + merges, pattern=NANOCHAT)
    chunks = count_chunks((as_texts([text]) for text in corpus), at_line_breaks=False)
    ours = train_rustbpe(chunks, 256 + merges + 9, {})
    assert ours.mergeable_ranks == {bytes(token): n for token, n in judge.get_mergeable_ranks()}
    assert ours.special_tokens["<|bos|>"] == len(ours.mergeable_ranks)


@pytest.mark.parametrize("pattern", SAME_SPLIT)
def test_known_patterns_split_alike_in_both_libraries_and_across_cuts(pattern):
    split = splitter(SAME_SPLIT[pattern]).pre_tokenize_str
    rng = random.Random(0)
    pieces = [*"  \n\n\t\r./'aAsT1é犬\xa0\x1c\u0301", "ll", "1234"]
    samples = ["".join(rng.choices(pieces, k=12)) for _ in range(300)]
    # Every substring is a token, so that tiktoken's ids show how it splits.
    spans = {t[a:b].encode() for t in samples for b in range(len(t) + 1) for a in range(b)}
    ranks = {token: n for n, token in enumerate(sorted({*BYTES, *spans}))}
    judge = encoding(pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    for text in samples:
        expected = judge.decode_tokens_bytes(judge.encode_ordinary(text))
        assert [unspell(piece) for piece, _ in split(text)] == expected
        assert [unspell(piece) for part in CUT.split(text) for piece, _ in split(part)] == expected


def test_the_pattern_of_a_range_of_numbers():
    for count in (1, 8, 9, 10, 64, 100, 1203):
        assert [n for n in range(1300) if re.fullmatch(_up_to(count), str(n))] == [
            *range(1, count + 1)
        ]


@pytest.mark.parametrize("kind", ["rustbpe", "tiktoken"])
def test_the_script_loads_our_pickle_and_gives_the_same_ids(built, wrapper, kind):
    ours, theirs = (load(built(kind) / "tokenizer") for load in (Tokenizer, wrapper))
    for name in ("model_path", "vocab_size", "bos_id", "eos_id", "unk_id"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert (ours.pad_id == theirs.pad_id) == (kind == "tiktoken")  # the script pads with <|bos|>

    @settings(max_examples=30)
    @given(awkward)
    def compare(text):
        assert (ids := theirs.encode(text)) == ours.encode(text) and theirs.decode(ids) == text

    compare()


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol_is_read_and_written_back_as_the_same_bytes(protocol):
    ranks = Ranks.from_pickle(pickle.dumps(encoding(), protocol), "it")
    assert vars(ranks) == STATE and ranks.to_pickle() == Ranks(**STATE).to_pickle()


def test_a_named_encoding_needs_its_name_only_once(gpt2, tmp_path, monkeypatch):
    small = gpt2_encoding(gpt2, 1000, {END: FAR})
    tiktoken.list_encoding_names()
    monkeypatch.setitem(tiktoken.registry.ENCODINGS, "small", small)
    monkeypatch.setitem(tiktoken.registry.ENCODING_CONSTRUCTORS, "small", None)
    (tmp_path / "tokenizer.pkl").write_bytes(pickle.dumps(small))  # just the name
    loaded = [Tokenizer(name) for name in ("tiktoken:small", tmp_path)]
    monkeypatch.undo()
    for tokenizer in pickle.loads(pickle.dumps(loaded)):
        assert tokenizer.encode(STORIES[0]) == [FAR, *small.encode(STORIES[0])]
        assert tokenizer.decode([FAR, FAR - 1], skip_special_tokens=False) == END
    with pytest.raises(TopkError, match=r"no encoding 'small'.\nIt has gpt2"):
        Tokenizer("tiktoken:small")


def test_an_encoding_that_cannot_be_fetched_is_explained(monkeypatch):
    def unreachable():
        raise ConnectionError

    tiktoken.list_encoding_names()
    monkeypatch.setitem(tiktoken.registry.ENCODING_CONSTRUCTORS, "far", unreachable)
    with pytest.raises(TopkError, match="TIKTOKEN_CACHE_DIR"):
        Tokenizer("tiktoken:far")


def test_an_unknown_pattern_is_neither_cut_nor_converted(tmp_path):
    pattern = r"(?s).{1,5}"
    odd = encoding(pat_str=pattern)
    (tmp_path / "odd.pkl").write_bytes(pickle.dumps(odd))
    text = "ab cab ab abab " * 5
    assert Tokenizer(tmp_path / "odd.pkl").encode_large_text(text, False, False, 3) == odd.encode(
        text
    )
    assert Ranks(**STATE | {"pat_str": pattern}).to_json(()) is None


def test_a_pickle_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        (tmp_path / "tokenizer.pkl").write_bytes(pickle.dumps(Trap(), protocol))
        with pytest.raises(TopkError, match=r"tokenizer.pkl is not .*mkdir', which was not run"):
            Tokenizer(tmp_path)
    assert not (tmp_path / "ran").exists()


HOSTILE = {
    "empty": b"",
    "a list": pickle.dumps([1]),
    "a terabyte of bytes": b"\x80\x04\x8e" + (1 << 40).to_bytes(8, "little"),
    "a far memo": b"\x80\x02Nr\xff\xff\xff\x7f.",
    "a deep key": b"\x80\x02})" + b"\x85" * 100_000 + b"Ns.",
    "many dicts": b"}" * 100_000,
    "many marks": b"(" * 100_000,
    "a string copied again and again": b"\x80\x02c_codecs\nencode\nq\x00X\x00\x00\x01\x00"
    + b"a" * 65536
    + b"Vlatin1\n\x86q\x01"
    + b"h\x00h\x01R" * 5000,
    **{
        str(change)[:40]: write_state(STATE | change)
        for change in [
            {"mergeable_ranks": {b"a": 0}},
            {"mergeable_ranks": BYTES | {b"ab": 0}},
            {"special_tokens": {"<|bos|>": 2_000_000_000}},
            {"special_tokens": {"<|bos|>": 3}},
            {"special_tokens": {"\ud800": 300}},
            {"pat_str": "("},
            {"pat_str": None},
        ]
    },
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_pickle_is_refused_in_little_memory(name, tmp_path):
    (file := tmp_path / "bad.pkl").write_bytes(HOSTILE[name])
    tracemalloc.start()
    with pytest.raises(TopkError, match=r"bad\.pkl"):
        Tokenizer(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < MOST_BYTES + 5_000_000


def test_a_huge_file_is_not_read_whole(tmp_path):
    with (tmp_path / "tokenizer.pkl").open("wb") as file:
        file.truncate(1 << 36)
    with pytest.raises(TopkError, match="larger than 32 MB"):
        Tokenizer(tmp_path)


@pytest.mark.parametrize("kind", ["rustbpe", "tiktoken"])
def test_torch_loads_each_tokens_length(built, kind, tmp_path):
    torch = pytest.importorskip("torch", reason="torch, the file's real reader, is not installed")
    TokenizerFiles.read(built(kind) / "tokenizer").with_added(["🅁"]).write(tmp_path)
    for folder in built(kind) / "tokenizer", built(kind) / "blocks128/tokenizer", tmp_path:
        encoding = Tokenizer(folder).enc
        expected = [0] * encoding.n_vocab
        for token in encoding.token_byte_values():
            expected[encoding.encode_single_token(token)] = len(token)
        with (folder / "token_bytes.pt").open("rb") as file:
            lengths = torch.load(file, map_location="cpu", weights_only=True)
        assert lengths.dtype == torch.int32 and lengths.tolist() == expected


def test_the_bytes_depend_on_neither_torch_nor_the_time(built, tmp_path, monkeypatch):
    folder = built("rustbpe") / "tokenizer"
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr(time, "time", lambda: 1e9)
    TokenizerFiles.read(folder).write(tmp_path)
    assert (tmp_path / "token_bytes.pt").read_bytes() == (folder / "token_bytes.pt").read_bytes()
