"""The stories are encoded once, whatever is made from them, and shuffled as a list would be."""

import shutil

import numpy as np
import pytest
from numpy.random import default_rng

from topk_assets.languages.sentences import Sentences
from topk_assets.publish.export import export_folder
from topk_assets.tokens import tokenized
from topk_assets.tokens.encode import Encoder
from topk_assets.tokens.tokenized import TokenFile, as_a_list
from topk_assets_tests.helpers import build, digests
from topk_assets_tests.languages.corpus import as_lists, from_lists

MORE = {"blocks": {"seq_len": [128, 32]}, "exports": ["nanogpt"]}


def test_another_length_or_an_export_encodes_nothing(tmp_path, monkeypatch):
    fresh, out = build(tmp_path / "fresh", **MORE), build(tmp_path / "out")
    monkeypatch.setattr(Encoder, "encode", None)
    assert digests(build(out, **MORE)) == digests(fresh)
    export_folder(out, "nanogpt", tmp_path / "export", workers=1)
    assert (tmp_path / "export/train.bin").read_bytes() == (
        out / "exports/nanogpt/train.bin"
    ).read_bytes()


def test_a_damaged_or_missing_cache_changes_nothing(tmp_path):
    fresh, out = build(tmp_path / "fresh", **MORE), build(tmp_path / "out")
    for file in (cache := out / ".topk/cache/token-ids").iterdir():
        if not file.suffix:
            file.write_bytes(file.read_bytes()[::-1])
    assert digests(build(out, **MORE)) == digests(fresh)
    shutil.rmtree(cache.parent)
    export_folder(out, "nanogpt", tmp_path / "export", workers=1)
    assert (tmp_path / "export/val.bin").read_bytes() == (
        out / "exports/nanogpt/val.bin"
    ).read_bytes()
    assert not cache.exists()


def test_the_cache_holds_only_the_current_stories(tmp_path):
    def cached(folder):
        return {file.name for file in folder.glob(".topk/cache/*/*")}

    out = build(build(tmp_path / "out"), vocabulary={"k": 250})
    assert cached(out) == cached(build(tmp_path / "fresh", vocabulary={"k": 250}))


def pack_plainly(sentences, seed, end_id):
    sentences = list(sentences)
    default_rng(seed).shuffle(sentences)
    return [token for tokens in sentences for token in (*tokens, end_id)]


@pytest.mark.parametrize("dtype", [np.dtype(np.uint16), np.dtype(np.uint32)])
@pytest.mark.parametrize("window", [1, 1 << 24])
def test_packing_equals_shuffling_a_list(dtype, window, tmp_path, monkeypatch):
    monkeypatch.setattr(tokenized, "_SMALLEST_WINDOW", window)
    random, end = default_rng(0), np.iinfo(dtype).max
    lengths = [0, 2000, *random.integers(30, size=100)]  # one spans several windows
    lists = [random.integers(end, size=length).tolist() for length in lengths]
    parts = [[], lists[:1], lists[1:40], [], lists[40:]]
    written = [
        TokenFile(tmp_path / str(n), dtype).write(
            [from_lists(part[:5], dtype), from_lists(part[5:], dtype)]
        )
        for n, part in enumerate(parts)
    ]
    assert [as_lists(Sentences(**vars(file.open()))) for file in written] == parts
    for seed in (0, 41):
        stream = as_a_list(
            written, TokenFile(tmp_path / "stream", dtype), seed=seed, end_id=end
        ).open()
        assert stream.ids.tolist() == pack_plainly(lists, seed, end)
        assert (
            np.cumsum(stream.lengths).tolist() == (np.flatnonzero(stream.ids == end) + 1).tolist()
        )


def test_no_sentences_make_an_empty_stream(tmp_path):
    stream = as_a_list([], TokenFile(tmp_path / "stream", np.dtype(np.uint16)), seed=0, end_id=0)
    assert stream.tokens == stream.documents == 0
