"""Whatever is wrong with a saved state or a `meta.json`, it is read or refused clearly."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets.engine.errors import TopkError
from topk_assets.loader import BlockLoader, StreamLoader
from topk_assets.tokens.blocks import BlockFolder
from topk_assets_tests.helpers import SAMPLE
from topk_assets_tests.loader.folders import numbered, write_folder
from topk_assets_tests.mutations import distorted, read_or_refused


@pytest.fixture(scope="module", params=["blocks", "stream"])
def new_loader(request, tmp_path_factory):
    if request.param == "stream":
        return lambda: StreamLoader(SAMPLE, tokenizer="bytes", seq_len=8, batch_size=2)
    folder = write_folder(tmp_path_factory.mktemp("blocks8"), numbered(8))
    return lambda: BlockLoader(folder, batch_size=2)


@settings(max_examples=40)
@given(data=st.data())
def test_a_damaged_state(new_loader, data):
    first, second = new_loader(), new_loader()
    next(iter(first))
    state = data.draw(distorted(json.loads(json.dumps(first.state_dict()))))
    with read_or_refused("state"):
        second.load_state_dict(state)
        assert next(iter(second))["input_ids"].shape == (2, 8)


@pytest.mark.parametrize("vocab_size", ["true", "9" * 400, "[" * 5000], ids=len)
def test_odd_numbers_in_meta_json(tmp_path, vocab_size):
    meta = write_folder(tmp_path, numbered(8)) / "meta.json"
    meta.write_text(meta.read_text().replace("60000", vocab_size))
    with pytest.raises(TopkError, match=r"meta\.json"):
        BlockFolder.open(tmp_path)


@pytest.mark.parametrize("name", ["a\0b", "\ud800", 1], ids=ascii)
def test_odd_file_names_in_meta_json(tmp_path, name):
    write_folder(tmp_path, numbered(8), splits={"train": {"blocks": 8, "files": [name]}})
    with pytest.raises(TopkError, match=r"splits\.train\.files"):
        BlockFolder.open(tmp_path)
