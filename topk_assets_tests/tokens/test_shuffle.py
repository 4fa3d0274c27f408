import numpy as np
import pytest
from numpy.random import default_rng

from benchmarks.perturbations import as_lists, pack_plainly
from topk_assets.languages.sentences import Sentences
from topk_assets.tokens import tokenized as shuffle
from topk_assets.tokens.tokenized import TokenFile, as_a_list
from topk_assets_tests.languages.corpus import from_lists


@pytest.mark.parametrize("dtype", [np.dtype(np.uint16), np.dtype(np.uint32)])
@pytest.mark.parametrize("window", [1, 1 << 24])
def test_packing_equals_shuffling_a_list(dtype, window, tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "_SMALLEST_WINDOW", window)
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
