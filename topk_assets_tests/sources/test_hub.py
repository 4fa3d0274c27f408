import multiprocessing
import pickle
import random
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import pytest
from huggingface_hub import constants

from topk_assets.errors import TopkError
from topk_assets.sources import hub_client
from topk_assets_tests.sources.corpora import encode, read_all, snapshot, stories, texts_of

REPO = "ada/stories"
TEXTS = stories(30)
FILES = {"stories.parquet": encode(".parquet", TEXTS)}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)


@pytest.fixture(scope="module")
def long_texts():
    rng = random.Random(0)
    return [rng.randbytes(2000).hex() for _ in range(3000)]


def test_a_file_is_downloaded_once_and_only_when_read(hub):
    card = "---\nlicense: cdla-sharing-1.0\n---\n"
    commit = hub.commit(REPO, {**FILES, "README.md": card, ".gitattributes": ""})
    taken = snapshot(REPO)
    assert (taken.revision, taken.rows, taken.license) == (commit, 30, "cdla-sharing-1.0")
    assert (taken.files, taken.skipped) == (("stories.parquet",), ())
    assert {request.status for request in hub.requests(r"\.parquet")} == {206}

    assert texts_of(taken.range(0, 30)) == TEXTS
    hub.log.clear()
    assert read_all(REPO) == TEXTS
    assert hub.requests("/resolve/") == []


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
def test_a_small_limit_fetches_a_small_part(hub, long_texts, name):
    content = encode(name, long_texts, row_group_size=50, write_statistics=False)
    hub.commit(REPO, {name: content, f"z{name}": b"never opened"})
    limited = snapshot(REPO, 60).range(0, 60)
    assert texts_of(limited) == long_texts[:60]
    assert hub.bytes_served() < len(content) / 2
    assert {request.status for request in hub.requests("/resolve/")} == {206}

    most = snapshot(REPO, 2900)
    assert texts_of(most.range(2890, 2900)) == long_texts[2890:2900]
    assert [request.status for request in hub.requests("GET .*/resolve/")].count(200) == 1
    assert most.range(0, 60).fingerprint == limited.fingerprint


def test_worker_processes_share_one_download(hub):
    hub.commit(REPO, FILES)
    taken = snapshot(REPO)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        halves = list(pool.map(texts_of, [taken.range(0, 15), taken.range(15, 30)]))
    assert halves == [TEXTS[:15], TEXTS[15:]]
    assert [request.status for request in hub.requests("GET .*/resolve/")].count(200) == 1


def test_reads_stay_pinned_when_the_branch_moves(hub):
    first = hub.commit(REPO, FILES)
    pinned = snapshot(REPO).range(0, 30)
    hub.commit(REPO, {"z.parquet": encode(".parquet", ["more"])})
    assert snapshot(REPO).range(0, 30).fingerprint == pinned.fingerprint

    hub.commit(REPO, {"stories.parquet": encode(".parquet", stories(30, "other"))})
    assert snapshot(REPO).range(0, 30).fingerprint != pinned.fingerprint
    assert texts_of(pinned) == read_all(REPO, revision=first) == TEXTS
    assert hub.requests("/main") == []


def test_splits_across_a_paged_listing(hub):
    names = [f"data/{s}-0000{n}-of-00003.jsonl" for s in ("test", "train") for n in range(3)]
    hub.commit(REPO, {name: encode(name, [name]) for name in names}, branch="v2")
    hub.page_size = 2
    taken = snapshot(REPO, revision="v2")
    assert (texts_of(taken.range(0, 9)), taken.skipped) == (names[3:], tuple(names[:3]))
    assert len(hub.requests("/tree/")) == 4


def test_a_private_repo_needs_a_token_that_no_range_holds(hub, monkeypatch):
    hub.commit(REPO, FILES, private=True)
    with pytest.raises(TopkError, match=r"(?s)does not exist, or is private.*HF_TOKEN.*local path"):
        snapshot(REPO)
    monkeypatch.setenv("HF_TOKEN", token := hub.add_token("ada", "read"))
    rows = snapshot(REPO).range(0, 30)
    assert texts_of(rows) == TEXTS
    assert token.encode() not in pickle.dumps(rows)


def test_a_bad_revision(hub):
    hub.commit(REPO, FILES)
    with pytest.raises(TopkError, match="at 'v9': there is no such revision"):
        snapshot(REPO, revision="v9")


def test_offline_mode(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(TopkError, match="Unset HF_HUB_OFFLINE"):
        snapshot(REPO)


@pytest.mark.parametrize("where", [f"{REPO}$", "/tree/", "GET .*/resolve/", "HEAD "])
@pytest.mark.parametrize(
    ("fault", "message"),
    [({"status": 429}, "rate limit"), ({"status": 503}, "503"), ({"drop": True}, "be reached")],
)
def test_passing_faults_are_retried_and_lasting_ones_named(hub, where, fault, message):
    hub.commit(REPO, FILES)
    hub.inject(where, **fault, times=1000)
    with pytest.raises(TopkError, match=message):
        read_all(REPO)
    hub.faults[0].times = 2
    assert read_all(REPO) == TEXTS
    assert hub.faults[0].times == 0


def test_a_silent_hub_times_out(hub, monkeypatch):
    monkeypatch.setattr(hub_client, "TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr(hub_client, "RETRY_WAITS", ())
    hub.commit(REPO, FILES)
    release = threading.Event()
    hub.inject(f"{REPO}$", run=lambda: release.wait(10))
    with pytest.raises(TopkError, match="Timeout"):
        snapshot(REPO)
    release.set()
