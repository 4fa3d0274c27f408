"""Targets for the caches. Most are made again when damaged, so they must give the same result."""

import json
import os
from itertools import chain
from pathlib import Path
from random import Random
from unittest import mock

from huggingface_hub import constants

from benchmarks.fuzz.mutations import damage, odd_json
from topk_assets.engine.cache import Claim
from topk_assets.loader import BlockLoader
from topk_assets.sources import hub
from topk_assets.sources import layout as card
from topk_assets.sources.files import Findings
from topk_assets_tests.loader.folders import numbered, rows, write_folder

_COMMIT = "a" * 40
_CONFIGS = card._Configs(default="en", configs={"en": card.Config("en/", {"train": ["en/*"]})})
_LISTING = {"en/": None, "a.txt": [8, "abc"]}
_TREE = {"format_version": 1, "files": {"a.txt": {"size": 8, "blob_id": "abc", "lfs_sha256": "d"}}}


def findings(path: Path, random: Random) -> None:
    file = mock.Mock(version=lambda: "version")
    (first := Findings(path)).of(file, "digest", lambda: [1, "abc"])
    first.save([file])
    path.write_bytes(damage(path.read_bytes(), random))
    assert Findings(path).of(file, "digest", lambda: [1, "abc"]) == [1, "abc"]


def cached_answer(path: Path, random: Random) -> None:
    """A card's configs, a Hub listing, or the tree that `hf download` notes. No request is made."""

    def configs() -> None:
        declared = card.Card(configs=[{"config_name": "en"}], source=str(path))
        with mock.patch.object(card, "_ask_datasets", return_value=_CONFIGS):
            folder, patterns = declared.config(None)
        assert all(isinstance(each, str) for each in chain([folder], *patterns.values()))

    def listing() -> None:
        with (
            mock.patch.object(hub, "_call_online", return_value=_LISTING),
            mock.patch("fsspec.url_to_fs", return_value=(None, "")),
        ):
            tree = hub.HubTree("a/b", _COMMIT, is_pinned=True)
            tree.names("", recursive=False)
            assert not (file := tree.find("a.txt")) or isinstance(file.size, int)

    read = random.choice([configs, listing, listing])
    with mock.patch.multiple(constants, HF_ASSETS_CACHE=str(path), HF_HUB_CACHE=str(path)):
        if read is listing and random.random() < 0.5:
            (trees := path / "datasets--a--b/trees").mkdir(parents=True)
            (trees / f"{_COMMIT}.json").write_text(json.dumps(_TREE))
        read()
        [file] = path.rglob("*.json")
        file.write_bytes(odd_json(json.loads(file.read_bytes()), random))
        read()


def decoded_blocks(path: Path, random: Random) -> None:
    os.environ["TOPK_CACHE"] = str(path)
    folder = write_folder(path.with_name("blocks8"), numbered(8), shards=1)
    expected = rows(BlockLoader(folder, batch_size=2))
    [file] = path.glob("blocks/*.v1")
    file.write_bytes(damage(file.read_bytes(), random))
    assert rows(BlockLoader(folder, batch_size=2)) == expected


def cache_receipt(path: Path, random: Random) -> None:
    """Whatever it says, eviction spares what it did not list."""
    os.environ["TOPK_CACHE_GB"] = "0"
    (path / "blocks").mkdir(parents=True)
    for file in (ours := path / "blocks/a", *(theirs := [path / "blocks/b", path.with_name("a")])):
        file.write_text("ids")
    Claim(path, "old", [ours]).record()
    receipt = path / "receipts/old.json"
    receipt.write_bytes(odd_json(json.loads(receipt.read_bytes()), random))
    Claim(path, "new", []).reserve(1)
    assert all(file.exists() for file in theirs)
