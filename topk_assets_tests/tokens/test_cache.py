"""The stories are encoded once, whatever is made from them."""

import shutil

from topk_assets.publish.export import export_folder
from topk_assets.tokens.encode import Encoder
from topk_assets_tests.helpers import build, digests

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
