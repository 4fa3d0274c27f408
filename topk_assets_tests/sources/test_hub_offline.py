"""A source that is pinned to a commit, read from the cache."""

import shlex
import time

import huggingface_hub as hf
import pytest
from huggingface_hub import constants

from topk_assets.engine.errors import TopkError
from topk_assets_tests.helpers import SAMPLE, build, digests, run
from topk_assets_tests.sources.corpora import encode
from topk_assets_tests.sources.listed import listing, names, read

REPO = "ada/stories"
PATHS = ["de/train.jsonl", "en/more/train.parquet", "en/train-0.parquet", "en/train-1.parquet"]


@pytest.fixture
def commit(hub, monkeypatch, tmp_path):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    card = {"README.md": "---\nlicense: mit\n---\n"}
    return hub.commit(REPO, card | {path: encode(path, [path]) for path in PATHS})


@pytest.fixture(params=["offline mode", "unreachable"])
def disconnect(request, hub, monkeypatch):
    def disconnect():
        hub.log.clear()
        hub.inject("", drop=True, times=10_000)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", request.param == "offline mode")

    return disconnect


def test_a_build_is_the_same_and_sends_no_request(hub, disconnect, tmp_path):
    commit = hub.commit(REPO, {f"data/train{SAMPLE.suffix}": SAMPLE.read_bytes()})
    source = {"path": REPO, "revision": commit}
    online = digests(build(tmp_path / "online", source=source))
    disconnect()
    assert digests(build(tmp_path / "offline", source=source)) == online
    assert any("manifests" in name for name in online)
    assert hub.log == []


@pytest.mark.parametrize("inner", ["", "/en", "/en/*.parquet", "/de/train.jsonl"])
@pytest.mark.parametrize("filled_by", ["a build from main", "hf download"])
def test_every_address_lists_the_same(hub, commit, disconnect, tmp_path, inner, filled_by):
    online = listing(f"hf://datasets/{REPO}{inner}")
    texts = read(f"hf://datasets/{REPO}{inner}")
    if filled_by == "hf download":
        (tmp_path / "assets").rename(tmp_path / "gone")
        hf.snapshot_download(REPO, repo_type="dataset", revision=commit)
    disconnect()
    assert listing(f"hf://datasets/{REPO}@{commit.upper()}{inner}") == online
    assert read(f"hf://datasets/{REPO}@{commit}{inner}") == texts
    assert hub.log == []


@pytest.mark.slow
def test_a_cached_part_is_not_taken_for_the_whole(commit, disconnect):
    read(REPO, revision=commit, prefix="de")
    disconnect()
    assert read(REPO, revision=commit, prefix="de") == PATHS[:1]
    with pytest.raises(TopkError, match="This listing is not cached"):
        listing(REPO, revision=commit)
    with pytest.raises(TopkError, match="set `revision` to a 40-digit commit"):
        listing(REPO, prefix="de")


@pytest.mark.slow
def test_an_uncached_file_is_named_with_a_command_that_fetches_it(hub, commit, disconnect, project):
    hf.snapshot_download(REPO, repo_type="dataset", revision=commit, ignore_patterns=PATHS[-1])
    disconnect()
    assert names(REPO, revision=commit) == PATHS[1:]
    with pytest.raises(TopkError, match=f"(?s){PATHS[-1]}.*This file is not cached") as error:
        read(REPO, revision=commit)
    hub.faults.clear()
    assert run(*shlex.split(str(error.value).partition("first run: ")[2])).returncode == 0
    disconnect()
    assert read(REPO, revision=commit) == PATHS[1:]


def test_a_listing_that_broke_off_is_not_kept(hub, commit):
    hub.page_size = 2
    hub.inject("/tree/")
    hub.inject("/tree/", status=403)
    with pytest.raises(TopkError, match="403"):
        listing(REPO, revision=commit)
    assert names(REPO, revision=commit) == PATHS[1:]


def test_a_commit_that_does_not_exist(commit):
    with pytest.raises(TopkError, match="no such revision"):
        listing(REPO, revision="a" * 40)


def test_a_damaged_listing_is_named(commit, tmp_path):
    listing(REPO, revision=commit)
    for path in tmp_path.rglob("*.json"):
        path.write_text("{")
    with pytest.raises(TopkError, match=f"(?s)damaged.*Delete {tmp_path}"):
        listing(REPO, revision=commit)


def test_an_unwritable_cache_is_only_a_warning(commit, tmp_path, caplog):
    (tmp_path / "assets").touch()
    assert names(REPO, revision=commit) == PATHS[1:]
    assert "not kept for offline builds" in caplog.text
