"""The cache stays under its limit, and spares what was just used and what is not ours."""

import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import pytest
import xxhash

from topk_assets.assets.recipe_inputs import made_from
from topk_assets.engine.errors import TopkError
from topk_assets.loader import BlockLoader
from topk_assets.loader.cache import DecodedBlocks
from topk_assets.publish.mirror import copy
from topk_assets.publish.remote import Remote
from topk_assets.tokens.blocks import BlockFolder
from topk_assets_tests.helpers import recipe_for
from topk_assets_tests.loader.folders import numbered, rows, write_folder

SIZE = 100 * 8 * 2 + 16  # of each cached file
STORED = Path(__file__).parents[1] / "format1/stored"


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """Four, with room for two."""
    monkeypatch.setenv("TOPK_CACHE_GB", str(2.5 * SIZE / 1e9))
    return [write_folder(tmp_path / f"blocks{n}", numbered(100, first=100 * n)) for n in range(4)]


def file_of(folder, cache):
    return cache / f"{BlockFolder.open(folder).digest('train')}-60000-0.v1"


def cached(folders, cache):
    return [number for number, each in enumerate(folders) if file_of(each, cache).exists()]


def open_and_age(folder, cache, **options):
    """As if a day passed after opening it."""
    loader = BlockLoader(folder, **options)
    for receipt in cache.parent.glob("receipts/*"):
        os.utime(receipt, (0, receipt.stat().st_mtime - 86_400))
    return loader


def test_what_was_used_longest_ago_goes_first(folders, cache):
    for number in (0, 1, 0, 2):
        open_and_age(folders[number], cache)
    assert cached(folders, cache) == [0, 2]
    gone = file_of(folders[1], cache).stem
    assert not [*cache.parent.rglob(f"{gone}*")]
    assert sorted(rows(BlockLoader(folders[1], batch_size=10))) == numbered(100, first=100).tolist()
    assert cached(folders, cache) == [1, 2]


def test_what_was_just_used_stays_with_a_warning(folders, cache, caplog):
    BlockLoader(folders[0])
    BlockLoader(folders[1])
    assert "TOPK_CACHE_GB" not in caplog.text
    open_and_age(folders[2], cache)
    assert cached(folders, cache) == [0, 1, 2] and "above TOPK_CACHE_GB" in caplog.text
    BlockLoader(folders[3])
    assert len(cached(folders, cache)) == 2


def test_a_loader_and_its_later_workers_outlive_their_file(folders, cache, monkeypatch):
    monkeypatch.setenv("TOPK_CACHE_GB", "0")
    loader = open_and_age(folders[0], cache, batch_size=10)
    BlockLoader(folders[1])
    assert cached(folders, cache) == [1]
    assert sorted(rows(loader)) == numbered(100).tolist()
    assert sorted(rows(pickle.loads(pickle.dumps(loader)))) == numbered(100).tolist()


def test_only_what_we_wrote_is_deleted(folders, cache, tmp_path, monkeypatch):
    BlockLoader(folders[0])
    theirs = [file_of(folders[0], cache), cache / f"{'0' * 32}-1-0.v1", tmp_path / "outside"]
    theirs += [cache / "named", cache.parent / "receipts/notes.json"]
    for path in theirs:
        path.write_text("theirs")
    for name, (format, file) in {
        "leading out": ("cache-receipt-v1", "../outside"),
        "absolute": ("cache-receipt-v1", str(tmp_path / "outside")),
        "newer": ("cache-receipt-v2", "blocks/named"),
    }.items():
        content = json.dumps({"format": format, "files": {file: None}})
        (cache.parent / f"receipts/{name}.json").write_text(content)
    open_and_age(folders[1], cache)
    monkeypatch.setenv("TOPK_CACHE_GB", "0")
    BlockLoader(folders[2])
    assert [path.read_text() for path in theirs] == ["theirs"] * 5
    assert not file_of(folders[1], cache).exists()


def test_what_a_killed_loader_left_is_evicted(folders, cache, monkeypatch):
    left = file_of(folders[0], cache).with_suffix(".partial")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(DecodedBlocks, "_decode", lambda _: sys.exit(left.write_bytes(bytes(9000))))
        BlockLoader(folders[0])
    open_and_age(folders[2], cache)
    assert left.exists()
    BlockLoader(folders[1])
    assert not left.exists()


def test_a_file_with_no_receipt_opens_and_is_evicted_only_after_that(folders, cache, monkeypatch):
    """As release 1 left it: the ids, then their hash."""
    ids, old = numbered(100).astype("<u2").tobytes(), file_of(folders[0], cache)
    cache.mkdir(parents=True)
    old.write_bytes(ids + xxhash.xxh3_128(b"8 0" + ids).digest())
    inode = old.stat().st_ino
    monkeypatch.setenv("TOPK_CACHE_GB", "0")
    BlockLoader(folders[1])
    assert sorted(rows(open_and_age(folders[0], cache, batch_size=10))) == numbered(100).tolist()
    assert old.stat().st_ino == inode and cached(folders, cache) == [0, 1]
    BlockLoader(folders[2])
    assert cached(folders, cache) == [2]


def test_a_read_only_cache_is_read_and_left_alone(folders, cache, monkeypatch):
    BlockLoader(folders[0])
    [receipt] = cache.parent.glob("receipts/*")
    receipt.unlink()
    monkeypatch.setattr(os, "access", lambda *_: False)  # since root can write anywhere
    assert len(rows(BlockLoader(folders[0], batch_size=10))) == 100 and not receipt.exists()


def test_a_mirrors_shards_are_evicted_and_its_tokenizer_stays(
    folders, cache, tmp_path, monkeypatch
):
    monkeypatch.setenv("TOPK_CACHE_GB", "0")
    url = f"memory://{tmp_path.name}"
    origin = made_from(recipe_for(tmp_path))
    copy(shutil.copytree(STORED, tmp_path / "stored"), Remote.at(url), "stored", origin)
    loader = open_and_age(f"{url}/blocks32", cache, batch_size=2)
    assert list(cache.parent.rglob("*.parquet"))
    BlockLoader(folders[0])
    assert not list(cache.parent.rglob("*.parquet")) and len(list(cache.glob("*.v1"))) == 1
    assert (loader.folder.tokenizer_folder / "tokenizer.json").exists()
    assert rows(BlockLoader(f"{url}/blocks32", batch_size=2)) == rows(loader)


@pytest.mark.parametrize("limit", ["50GB", "-1", "nan"])
def test_a_wrong_limit_is_named(folder, monkeypatch, limit):
    monkeypatch.setenv("TOPK_CACHE_GB", limit)
    with pytest.raises(TopkError, match=f"TOPK_CACHE_GB is '{limit}'"):
        BlockLoader(folder)
