import numpy as np
import pytest
from numpy.random import default_rng

from benchmarks.perturbations import as_lists, pack_plainly
from topk_assets.perturbation import pieces
from topk_assets.perturbation.pieces import pack, write_piece
from topk_assets_tests.perturbation.corpus import from_lists


@pytest.mark.parametrize("dtype", [np.dtype(np.uint16), np.dtype(np.uint32)])
@pytest.mark.parametrize("window", [1, 1 << 24])
def test_packing_equals_shuffling_a_list(dtype, window, tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "_SMALLEST_WINDOW", window)
    random, end = default_rng(0), np.iinfo(dtype).max
    lengths = [0, 2000, *random.integers(30, size=100)]  # one spans several windows
    lists = [random.integers(end, size=length).tolist() for length in lengths]
    parts = [[], lists[:1], lists[1:40], [], lists[40:]]
    written = [
        write_piece(
            tmp_path / str(n), [from_lists(part[:5], dtype), from_lists(part[5:], dtype)], dtype
        )
        for n, part in enumerate(parts)
    ]
    assert [as_lists(piece.open()) for piece in written] == parts
    for seed in (0, 41):
        length = pack(written, tmp_path / "stream", seed=seed, end_id=end)
        stream = np.fromfile(tmp_path / "stream", dtype).tolist()
        assert (stream, length) == (pack_plainly(lists, seed, end), len(stream))


def test_no_sentences_make_an_empty_stream(tmp_path):
    assert pack([], tmp_path / "stream", seed=0, end_id=0) == 0
    assert (tmp_path / "stream").read_bytes() == b""
