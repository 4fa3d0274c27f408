import sys
import time

import pytest

from topk_assets import Tokenizer
from topk_assets.tokens.files import TokenizerFiles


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
