import hashlib
import multiprocessing
import pickle
import random
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import datasets
import pytest
from huggingface_hub import constants

from topk_assets.engine import hub_client
from topk_assets.engine.errors import TopkError
from topk_assets_tests.sources.corpora import encode, stories
from topk_assets_tests.sources.listed import folders_listed, listing, names, read, sift, source

REPO = "ada/stories"
TEXTS = stories(30)
FILES = {"stories.parquet": encode(".parquet", TEXTS)}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)


def commit_named(hub, paths, configs=None, **options):
    """Files whose one row is their own name."""
    files = {path: encode(path, [path]) for path in paths.split()}
    card = {"README.md": f"---\nconfigs: {configs}\n---\n"} if configs else {}
    return hub.commit(REPO, files | card, **options)


def downloads(hub):
    return [request.status for request in hub.requests(r"GET .*/resolve/.*\.parquet")].count(200)


def test_a_file_is_downloaded_once_and_only_when_read(hub):
    card = "---\nlicense: cdla-sharing-1.0\n---\n"
    commit = hub.commit(REPO, {**FILES, "README.md": card, ".gitattributes": ""})
    found = listing(REPO)
    assert (found.commit, found.license, found.skipped) == (commit, "cdla-sharing-1.0", [])
    digest = hashlib.sha256(FILES["stories.parquet"]).hexdigest()
    assert [file.identity() for file in found.files] == [digest]
    assert hub.requests(r"\.parquet") == []

    assert read(REPO) == read(REPO) == TEXTS
    assert downloads(hub) == 1


def test_a_small_share_fetches_a_small_part(hub):
    content = random.Random(0).randbytes(4 << 20)
    hub.commit(REPO, {"a.parquet": content})
    (file,) = listing(REPO).files
    with file.open(share=0.01) as stream:
        assert stream.read(10) == content[:10]
        stream.seek(-50_000, 2)
        assert stream.read() == content[-50_000:]
    assert hub.bytes_served() < len(content) / 2
    assert [request.status for request in hub.requests("/resolve/")] == [206, 206]


@pytest.mark.slow
def test_worker_processes_share_one_download(hub):
    hub.commit(REPO, FILES)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        results = list(pool.map(sift, [source(REPO)] * 2, [listing(REPO).files] * 2))
    assert [texts for texts, _ in results] == [TEXTS, TEXTS]
    assert downloads(hub) == 1


def test_reads_stay_pinned_when_the_branch_moves(hub):
    first = hub.commit(REPO, FILES)
    (pinned,) = listing(REPO).files
    hub.commit(REPO, {"z.parquet": encode(".parquet", ["more"])})
    assert listing(REPO).files[0].identity() == pinned.identity()

    hub.commit(REPO, {"stories.parquet": encode(".parquet", stories(30, "other"))})
    assert listing(REPO).files[0].identity() != pinned.identity()
    assert sift(source(REPO), [pinned])[0] == read(REPO, revision=first) == TEXTS
    assert hub.requests("/main") == []


def test_splits_across_a_paged_listing(hub):
    paths = [f"data/{s}-0000{n}-of-00003.jsonl" for s in ("test", "train") for n in range(3)]
    commit_named(hub, " ".join(paths), branch="v2")
    hub.page_size = 2
    assert listing(REPO, revision="v2").skipped == paths[:3]
    assert len(hub.requests("/tree/")) == 4
    assert read(REPO, revision="v2") == paths[3:]


@pytest.mark.parametrize("paths", ["train.parquet train.jsonl", "a.parquet b.jsonl c.jsonl"])
def test_a_repo_is_read_in_one_format_as_by_datasets(hub, paths):
    commit = commit_named(hub, paths)
    loaded = datasets.load_dataset(REPO, revision=commit, split="train", streaming=True)
    assert read(REPO) == [row["text"] for row in loaded]
    assert names(REPO, format="parquet") == paths.split()[:1]


def test_a_config_or_prefix_lists_only_its_folder(hub):
    configs = [
        {"config_name": name, "data_files": [{"split": s, "path": f"{name}/{s}-*"} for s in splits]}
        for name, splits in {"en": ["train", "validation"], "de": ["train"]}.items()
    ]
    commit = commit_named(hub, "en/train-0.jsonl en/validation-0.jsonl de/train-0.jsonl", configs)
    loaded = datasets.load_dataset(REPO, "en", revision=commit, streaming=True)
    for keys in ({"config": "en"}, {"prefix": "en/"}):
        hub.log.clear()
        found = listing(REPO, validation_split="validation", **keys)
        assert folders_listed(hub) == ["en"]
        for split, files in {"train": found.files, "validation": found.validation}.items():
            assert sift(source(REPO), files)[0] == [row["text"] for row in loaded[split]]
    with pytest.raises(TopkError, match=r"no folder fr/ with files in it\. It has: de/, en/"):
        listing(REPO, prefix="fr")


@pytest.mark.parametrize(
    ("inner", "expected"),
    [
        ("", "a/train.jsonl b/train.jsonl"),
        ("/a/", "a/train.jsonl"),
        ("/a/test.jsonl", "a/test.jsonl"),
        ("/a/*.jsonl", "a/test.jsonl a/train.jsonl"),
        ("@v2/**/train.*", "a/train.jsonl b/train.jsonl c/train.jsonl"),
    ],
)
def test_hf_urls(hub, inner, expected):
    commit_named(hub, "a/train.jsonl a/test.jsonl b/train.jsonl")
    commit_named(hub, "c/train.jsonl", branch="v2")
    assert read(f"hf://datasets/{REPO}{inner}") == expected.split()


@pytest.mark.parametrize(
    ("url", "message"),
    [
        (f"hf://{REPO}", "not the address of a Hub dataset"),
        (f"hf://datasets/{REPO}@v2", "disagree"),
        (f"hf://s3cret@datasets/{REPO}", f"Take the token out of hf://datasets/{REPO}, and"),
    ],
)
def test_bad_hf_urls(hub, url, message):
    with pytest.raises(TopkError, match=message):
        listing(url, revision="main")


def test_a_private_repo_needs_a_token_that_no_listing_holds(hub, monkeypatch):
    hub.commit(REPO, FILES, private=True)
    with pytest.raises(TopkError, match=r"(?s)does not exist, or is private.*HF_TOKEN.*local path"):
        listing(REPO)
    monkeypatch.setenv("HF_TOKEN", token := hub.add_token("ada", "read"))
    assert read(REPO) == TEXTS
    assert token.encode() not in pickle.dumps(listing(REPO))


def test_a_bad_revision(hub):
    hub.commit(REPO, FILES)
    with pytest.raises(TopkError, match="at 'v9': there is no such revision"):
        listing(REPO, revision="v9")


def test_offline_mode(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(TopkError, match="Unset HF_HUB_OFFLINE"):
        listing(REPO)


@pytest.mark.parametrize(
    "where", [f"{REPO}$", "/tree/", "/paths-info/", "GET .*/resolve/", "HEAD "]
)
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"status": 503}, "503"),
        pytest.param({"status": 429}, "rate limit", marks=pytest.mark.slow),
        pytest.param({"drop": True}, "be reached", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_passing_faults_are_retried_and_lasting_ones_named(hub, where, fault, message):
    hub.commit(REPO, FILES)
    hub.inject(where, **fault, times=1000)
    with pytest.raises(TopkError, match=message):
        read(REPO)
    hub.faults[0].times = 2
    assert read(REPO) == TEXTS
    assert hub.faults[0].times == 0


def test_a_silent_hub_times_out(hub, monkeypatch):
    monkeypatch.setattr(hub_client, "TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr(hub_client, "RETRY_WAITS", ())
    hub.commit(REPO, FILES)
    release = threading.Event()
    hub.inject(f"{REPO}$", run=lambda: release.wait(10))
    with pytest.raises(TopkError, match="Timeout"):
        listing(REPO)
    release.set()
