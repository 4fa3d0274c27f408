"""The loopback Hub is only useful if the real clients take it for the Hub."""

import datasets
import pytest
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import HfHubHTTPError

from topk_assets_tests.sources.corpora import encode, stories

REPO = "ada/stories"


def upload(api, files, kind="dataset", **options):
    operations = [
        CommitOperationDelete(path) if data is None else CommitOperationAdd(path, data)
        for path, data in files.items()
    ]
    return api.create_commit(REPO, operations, commit_message="Add", repo_type=kind, **options).oid


@pytest.mark.parametrize("kind", ["dataset", "model"])
def test_create_commit_and_delete(hub, kind):
    api = HfApi(token=hub.add_token("ada"))
    files = {"README.md": b"---\nlicense: mit\n---\n", "data/a.parquet": b"large"}
    assert api.whoami()["name"] == "ada"
    for _ in range(2):
        api.create_repo(REPO, repo_type=kind, private=True, exist_ok=True)
    commit = upload(api, files, kind)
    assert (hub.repo(REPO, kind).files, hub.repo(REPO, kind).private) == (files, True)
    assert upload(api, files, kind) == commit
    upload(api, {"data/a.parquet": None}, kind, parent_commit=commit)
    assert api.list_repo_files(REPO, repo_type=kind) == ["README.md"]


def test_datasets_loads_a_commit(hub):
    commit = hub.commit(REPO, {"data/train-0.parquet": encode(".parquet", stories(9))})
    loaded = datasets.load_dataset(REPO, revision=commit, split="train")
    assert list(loaded["text"]) == stories(9)
    assert hub.requests("CONNECT") == []


@pytest.mark.parametrize(
    ("user", "role"), [("ada", "read"), ("ada", "fineGrained"), ("b", "write")]
)
def test_only_an_owner_with_the_write_role_writes(hub, user, role):
    hub.repo(REPO)
    with pytest.raises(HfHubHTTPError, match="403"):
        HfApi(token=hub.add_token(user, role)).auth_check(REPO, repo_type="dataset", write=True)


def test_faults_around_a_commit(hub):
    api, repo = HfApi(token=hub.add_token("ada")), hub.repo(REPO)
    hub.inject("/commit/", run=lambda: repo.commit({"theirs": "1"}))
    with pytest.raises(HfHubHTTPError, match="412"):
        upload(api, {"lost": b"2"}, parent_commit=repo.head)
    for name, after in [("refused", False), ("landed", True)]:
        hub.inject("/commit/", status=504, after=after)
        with pytest.raises(HfHubHTTPError, match="504"):
            upload(api, {name: b"3"})
    assert repo.files == {"theirs": b"1", "landed": b"3"}
