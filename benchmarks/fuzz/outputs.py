"""Targets for what the package writes and reads back: manifests, meta.json and loader states."""

import json
import os
from itertools import islice
from pathlib import Path
from random import Random

from benchmarks.fuzz.mutations import distort, odd_json
from topk_assets.engine.errors import TopkError
from topk_assets.engine.manifest import fingerprint, seal
from topk_assets.engine.store import Store, verify
from topk_assets.loader import BlockLoader, StreamLoader
from topk_assets_tests.loader.folders import numbered, write_folder
from topk_assets_tests.sources.files import STORIES, encode


def manifest(path: Path, random: Random) -> None:
    """Half get a right checksum, or nothing behind that check would be tried."""
    with (store := Store(path)).locked():
        ((draft := store.scratch()) / "file").write_text("content")
        store.commit("a", "f", {}, seal(draft, {"kept": 1}))
        store.mark_finished()
    file = path / ".topk/manifests/a.json"
    content = json.loads(file.read_text())
    if random.random() < 0.5:
        file.write_bytes(odd_json(content, random))
    else:
        del content["checksum"]
        if isinstance(content := json.loads(json.dumps(distort(content, random))), dict):
            content["checksum"] = fingerprint(content)
        file.write_text(json.dumps(content))
    problems = verify(path)[1]
    with (store := Store(path)).locked():
        store.current("a", "f")
        store.retire(store.installed())
    if problems:
        raise TopkError(f"{path}: {problems}")  # as `topk verify` does


def blocks_meta(path: Path, random: Random) -> None:
    meta = _write_blocks(path) / "meta.json"
    meta.write_bytes(odd_json(json.loads(meta.read_text()), random))
    loader = BlockLoader(path, random.choice(["train", "validation"]), 2, document_ids=True)
    assert next(iter(loader))["input_ids"].shape == (2, 8)


def loader_state(path: Path, random: Random) -> None:
    loader = BlockLoader(_write_blocks(path), batch_size=2)
    try:
        loader.load_state_dict(distort(loader.state_dict(), random))
    except TopkError as error:
        raise TopkError(f"{path}: {error}") from None  # a state has no file to name
    assert next(iter(loader))["input_ids"].shape == (2, 8)


def stream_state(path: Path, random: Random, **options: object) -> None:
    """It is refused, or the stream goes on."""
    path.write_bytes(encode(path.name, STORIES * 2))
    loader = StreamLoader(path, "bytes", batch_size=2, seq_len=8, shuffle_buffer=4, **options)
    list(islice(loader, 3))
    try:
        loader.load_state_dict(distort(loader.state_dict(), random))
        assert all(batch["input_ids"].shape == (2, 8) for batch in islice(loader, 2))
    except TopkError as error:
        raise TopkError(f"{path}: {error}") from None


def shared_stream_state(path: Path, random: Random) -> None:
    stream_state(path, random, share_work=True, total_tokens=200)


def _write_blocks(path: Path) -> Path:
    os.environ["TOPK_CACHE"] = str(path.with_name("cache"))
    return write_folder(path, numbered(8), numbered(2), shards=2)
