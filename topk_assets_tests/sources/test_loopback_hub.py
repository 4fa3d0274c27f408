"""The loopback Hub is only useful if the real clients take it for the Hub."""

import base64
import json

import datasets
import pytest
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_session
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import RateLimitInfo, parse_ratelimit_headers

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


@pytest.mark.parametrize(
    ("header", "status"),
    [
        ("license: [cc-by-sa-3.0, gfdl]", 200),
        ("license: other\nlicense_name: our-terms-1.0", 200),
        ("pretty_name: No licence", 200),
        ("license: cc-by-sa-3.0, gfdl", 400),
        ("license: MIT", 400),
        ("license: [mit, ours]", 400),
        ("license: other\nlicense_name: Our terms", 400),
        ("license: [mit", 400),
    ],
)
def test_a_card_is_checked_when_validated_and_when_committed(hub, header, status):
    repo, card = hub.repo(REPO), f"---\n{header}\n---\n"
    file = {"path": "README.md", "content": base64.b64encode(card.encode()).decode()}
    validated = get_session().post(f"{hub.url}/api/validate-yaml", json={"content": card})
    committed = get_session().post(
        f"{hub.url}/api/datasets/{REPO}/commit/main",
        content=json.dumps({"key": "file", "value": file}),
        headers={"Authorization": f"Bearer {hub.add_token('ada')}"},
    )
    assert (validated.status_code, committed.status_code) == (status, status)
    assert bool(repo.files) == (status == 200)


def test_each_kind_of_request_has_a_quota_in_each_window(hub):
    def get(path):
        reply = get_session().get(hub.url + path)
        return reply.status_code, parse_ratelimit_headers(reply.headers)

    hub.commit(REPO, {"a": "1"})
    hub.clock = lambda: 0
    hub.limit_rate(api=2, resolvers=1, window=60)
    info, file = f"/api/datasets/{REPO}", f"/datasets/{REPO}/resolve/main/a"
    assert get(info) == (200, RateLimitInfo("api", 1, 60, 2, 60))
    hub.clock = lambda: 45
    assert [get(path)[0] for path in (info, file, file)] == [200, 200, 429]
    assert get(info) == (429, RateLimitInfo("api", 0, 15, 2, 60))
    hub.clock = lambda: 60
    assert get(info)[0] == 200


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
