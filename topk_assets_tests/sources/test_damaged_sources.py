"""Whatever is wrong with a data file or a card, it is read or refused by name."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from topk_assets.engine.errors import TopkError
from topk_assets.recipe import SourceSpec
from topk_assets.sources.formats import csv, decoding
from topk_assets.sources.listing import list_files
from topk_assets_tests.mutations import damaged, distorted, read_or_refused
from topk_assets_tests.sources.files import STORIES, TEXT_NAMES, batches, compress, encode

CARD = {
    "license": ["mit"],
    "configs": [
        {"config_name": "en", "default": True, "data_dir": "en", "data_files": "*.txt"},
        {"config_name": "all", "data_files": [{"split": "train", "path": ["en/*", "**/a.txt"]}]},
    ],
}


@pytest.mark.parametrize("name", TEXT_NAMES)
@settings(max_examples=50)
@given(data=st.data(), skipping=st.booleans(), block=st.sampled_from([1 << 20, 7]))
def test_a_data_file(name, data, skipping, block):
    clean = encode(name, STORIES * 2)
    forms = [clean, clean, compress("gz", clean), compress("zst", clean)]
    content = data.draw(st.sampled_from([*forms, clean.decode().encode("utf-16")]).flatmap(damaged))
    extra = [] if name == "a.txt" else data.draw(st.sampled_from([[], ["id"]]))
    with pytest.MonkeyPatch.context() as patch, read_or_refused(name):
        for module in (csv, decoding):
            patch.setattr(module, "BLOCK_BYTES", block)
        for rows in batches(name, content, extra=extra, skip_bad_rows=skipping):
            rows.texts.validate(full=True)
            assert {len(values) for values in [rows.bad, *rows.extra.values()]} == {len(rows.texts)}
            assert list(rows.extra) == extra
            assert skipping or not rows.bad.any()


@settings(max_examples=50)
@given(header=distorted(CARD), config=st.sampled_from([None, "all"]))
def test_a_card(tmp_path, header, config):
    (tmp_path / "en").mkdir(exist_ok=True)
    (tmp_path / "en/a.txt").write_text("A story.")
    (tmp_path / "README.md").write_text(f"---\n{yaml.safe_dump(header)}---\nProse.")
    with read_or_refused(str(tmp_path)):
        listing = list_files(SourceSpec(path=str(tmp_path), config=config))
        assert [file.name for file in listing.files] == ["en/a.txt"]


@pytest.mark.parametrize("key", ["data_dir", "data_files"])
def test_a_nul_in_a_path_of_a_card(tmp_path, key):
    (tmp_path / "README.md").write_text(f'---\nconfigs: [{{config_name: a, {key}: "a\\0"}}]\n---\n')
    with pytest.raises(TopkError, match=r"README\.md.*NUL"):
        list_files(SourceSpec(path=str(tmp_path)))
