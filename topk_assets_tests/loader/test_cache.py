"""Opening a blocks folder, and its decoded file."""

import os
import pickle
import shutil
from argparse import Namespace
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from topk_assets.assets.run import build_recipe
from topk_assets.engine.errors import TopkError
from topk_assets.loader import BlockLoader
from topk_assets.loader.cache import DecodedBlocks
from topk_assets.tokens.blocks import BlockFolder
from topk_assets_tests.helpers import build, recipe_for, stamps
from topk_assets_tests.loader.folders import numbered, rows, stored, write_folder

SHARD = "train-00001-of-00003.parquet"


def test_a_builds_root_stands_for_its_only_blocks_folder(folder):
    opened = BlockFolder.open(folder.parent)
    assert np.concatenate(list(opened.read("train"))).tolist() == stored(folder, "train")
    shutil.copytree(folder, folder.with_name("blocks8_shuffled"))
    with pytest.raises(TopkError, match=r"(?s)Give one of them.*blocks8_shuffled"):
        BlockFolder.open(folder.parent)


def listing(*files):
    return {"train": {"blocks": 100, "files": list(files)}}


DAMAGE = {
    "does not exist": shutil.rmtree,
    "has no meta.json": lambda path: (path / "meta.json").unlink(),
    "Cannot read .*meta.json": lambda path: (path / "meta.json").write_text("{"),
    f"{SHARD} is missing": lambda path: (path / SHARD).unlink(),
    f"Cannot read .*{SHARD}": lambda path: os.truncate(path / SHARD, 100),
    "was killed": lambda path: (path.parent / ".topk/installing/blocks8").mkdir(parents=True),
    "`format`": {"format": "other"},
    "`eos_token_id`": {"eos_token_id": None},
    "`splits.train.files`": {"splits": listing(f"../blocks8/{SHARD}")},
    "hold 33 blocks, but meta.json says 100": {"splits": listing(SHARD)},
    "says lists of 9 uint16": {"seq_len": 9},
    "holds id 99, but": {"vocab_size": 99},
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_folder_is_refused_even_with_its_blocks_cached(folder, cache, message):
    BlockLoader(folder)
    if callable(damage := DAMAGE[message]):
        damage(folder)
    else:
        write_folder(folder, numbered(100), **damage)
    with pytest.raises(TopkError, match=message):
        BlockLoader(folder)
    assert not list(cache.glob("*.partial"))


def test_a_rebuild_never_reaches_a_running_loader(folder, cache):
    loader = BlockLoader(folder, batch_size=10)
    batches, for_a_worker = iter(loader), pickle.dumps(loader)
    seen = [next(batches)]
    write_folder(folder, numbered(100, first=500))
    assert sorted(rows([*seen, *batches])) == numbered(100).tolist()
    assert sorted(rows(pickle.loads(for_a_worker))) == numbered(100).tolist()
    assert sorted(rows(BlockLoader(folder, batch_size=10))) == numbered(100, first=500).tolist()

    shutil.rmtree(cache)
    assert sorted(rows(loader)) == numbered(100).tolist()
    with pytest.raises(TopkError, match="changed after its folder was opened"):
        pickle.loads(for_a_worker)


def test_a_worker_is_not_sent_the_blocks(tmp_path):
    loader = BlockLoader(write_folder(tmp_path / "long", numbered(100, seq_len=512)))
    assert len(pickle.dumps(loader)) < 5000


def test_ranks_that_start_together_decode_once_and_leave_the_folder_alone(folder, monkeypatch):
    before, calls, decode = stamps(folder.parent), [], DecodedBlocks._decode
    monkeypatch.setattr(DecodedBlocks, "_decode", lambda self: calls.append(decode(self)))
    with ThreadPoolExecutor(4) as ranks:
        shares = ranks.map(lambda rank: rows(BlockLoader(folder, "train", 5, 0, rank, 4)), range(4))
    assert sorted(row for share in shares for row in share) == numbered(100).tolist()
    assert len(calls) == 1 and stamps(folder.parent) == before


@pytest.mark.parametrize("damage", [lambda b: b[:-20], lambda b: b"\1" + b[1:], lambda b: b""])
def test_a_damaged_cache_is_replaced_with_a_warning(folder, cache, caplog, damage):
    BlockLoader(folder)
    [file] = cache.glob("*.v1")
    file.write_bytes(damage(file.read_bytes()))
    assert sorted(rows(BlockLoader(folder, batch_size=10))) == numbered(100).tolist()
    assert "is damaged" in caplog.text


@pytest.mark.parametrize("place", ["out/blocks8", "a-file"])
def test_an_unusable_cache_names_the_variable(folder, tmp_path, monkeypatch, place):
    (tmp_path / "a-file").touch()
    monkeypatch.setenv("TOPK_CACHE", str(tmp_path / place))
    with pytest.raises(TopkError, match="Set TOPK_CACHE"):
        BlockLoader(folder)


def test_a_published_build_loads_by_its_commit(tmp_path, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.add_token("ada"))
    build_recipe(recipe_for(tmp_path / "out"), upload=True)
    repo = hub.repo("ada/tiny-tokenized")
    pinned = f"hf://datasets/{repo.id}@{repo.head}"
    repo.commit({"blocks128/meta.json": "a later commit"})

    local = BlockLoader(tmp_path / "out/blocks128", batch_size=4)
    remote = BlockLoader(f"{pinned}/blocks128", batch_size=4)
    assert rows(remote) == rows(local) and remote.state_dict() == local.state_dict()
    assert (remote.folder.tokenizer_folder / "tokenizer.json").exists()
    asked = len(hub.log)
    assert len(BlockLoader(Path(f"{pinned}/blocks128/"), batch_size=4)) == len(local)
    assert len(hub.log) == asked

    for address, message in {
        f"hf://datasets/{repo.id}/blocks128": "is not pinned",
        f"hf://datasets/{repo.id}@main/blocks128": f"Use hf://datasets/{repo.id}@<commit>/blocks128",
        pinned: "Write it as",
        f"{pinned}/blocks64": "has no blocks64/meta.json",
        f"hf://datasets/{repo.id}@{'0' * 40}/blocks128": "no such revision",
        f"hf://datasets/ada/none@{'0' * 40}/blocks128": "does not exist",
    }.items():
        with pytest.raises(TopkError, match=message):
            BlockLoader(address)


def test_the_scripts_blocks_load_and_take_our_state(script, tmp_path):
    from transformers import PreTrainedTokenizerFast

    out = build(tmp_path / "out", vocabulary={"rules": "original"})
    ours = BlockLoader(out / "blocks128", batch_size=2)
    shutil.rmtree(blocks := out / "blocks128")
    flags = {"seq_len": 128, "num_shards": 2, "shuffle_seed": 0, "max_unk": 8, "k": 300}
    tokenizer = PreTrainedTokenizerFast.from_pretrained(out / "tokenizer")
    local = {"stories": "local", "tokenizer": "local"}
    script.build_blocks(Namespace(out=out, source="", **flags), tokenizer, Counter(), local, local)

    theirs = BlockLoader(blocks, batch_size=2)
    assert "created" in theirs.folder.meta  # which only the script writes
    assert sorted(rows(theirs)) == sorted(stored(blocks, "train"))
    assert rows(BlockLoader(blocks, "validation", 5)) == stored(blocks, "validation")
    next(iter(ours))
    theirs.load_state_dict(ours.state_dict())
    assert rows(theirs) == rows(ours)


@pytest.mark.parametrize("last", [None, [1, 2, 3, 4, 5, 6, 7, None]])
def test_a_null_is_never_taken_for_an_id(tmp_path, last):
    folder = write_folder(tmp_path / "blocks8", numbered(99))
    shard = next(folder.glob("train-*"))
    column = pa.array([*numbered(32).tolist(), last], pa.list_(pa.uint16(), 8))
    pq.write_table(
        pa.table({"input_ids": column}), shard, data_page_version="2.0", compression="zstd"
    )
    with pytest.raises(TopkError, match=shard.name):
        BlockLoader(folder)
