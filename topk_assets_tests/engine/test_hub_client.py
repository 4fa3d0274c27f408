import time
import traceback

import hf_xet
import huggingface_hub as hf
import pytest
from huggingface_hub import _commit_api, file_download
from huggingface_hub.utils import _xet

from topk_assets.engine import hub_client
from topk_assets.engine.hub_client import HubError, call_hub

REPO = "ada/stories"
SIGNED = "https://storage.example/a?X-Amz-Signature=s3cret"


@pytest.fixture
def waits(hub, monkeypatch):
    """Our waits are recorded, and move the Hub's clock."""
    slept = []
    monkeypatch.setattr(hub_client, "sleep", slept.append)
    hub.clock = lambda: sum(slept)
    monkeypatch.setenv("HF_TOKEN", hub.add_token("ada"))
    hub.repo(REPO)
    return slept


def info():
    return hf.dataset_info(REPO)


def commit(name="README.md"):
    add = hf.CommitOperationAdd(name, b"---\nlicense: mit\n---\n")
    return hf.create_commit(REPO, [add], commit_message="Add", repo_type="dataset")


@pytest.fixture(params=["download", "upload"])
def xet_transfer(request, hub, waits, tmp_path, monkeypatch):
    """The client's own call of the real Xet, with the loopback Hub as its storage."""
    monkeypatch.setenv("HF_XET_CLIENT_RETRY_MAX_ATTEMPTS", "0")
    monkeypatch.setenv("HF_XET_TELEMETRY_ENABLED", "0")
    session = hf_xet.XetSession(hf_xet.XetConfig())
    storage = _xet.XetConnectionInfo("t", 2**33, hub.url)
    monkeypatch.setattr(_xet, "get_xet_session", lambda: session)
    monkeypatch.setattr(_xet, "refresh_xet_connection_info", lambda **_: storage)
    if request.param == "download":
        file = _xet.XetFileData("a" * 64, f"{hub.url}/token")
        return lambda: file_download.xet_get(
            incomplete_path=tmp_path / "a", xet_file_data=file, headers={}, expected_size=5
        )
    return lambda: _commit_api._upload_xet_files(
        additions=[hf.CommitOperationAdd("a", b"12345")],
        repo_type="dataset",
        repo_id=REPO,
        headers={},
        revision="main",
    )


@pytest.mark.parametrize(
    ("fault", "message", "is_retried"),
    [
        ({"status": 503}, r"keeps failing \(HTTP 503\)", True),
        ({"status": 429}, "rate limit", True),
        ({"status": 200, "drop": True}, "(?s)the transfer failed.*HF_HUB_DISABLE_XET", True),
        ({"status": 403}, "(?s)HTTP 403.*storage is full", False),
    ],
)
def test_a_failed_xet_transfer(hub, waits, xet_transfer, fault, message, is_retried):
    hub.inject("reconstructions|xet-write-token", **fault, times=100)
    with pytest.raises(HubError, match=message):
        call_hub(xet_transfer, "move it")
    assert waits == list(hub_client.RETRY_WAITS) * is_retried


@pytest.mark.parametrize("kind", [RuntimeError, NotImplementedError, ValueError, KeyError])
def test_our_own_error_is_not_taken_for_the_network(waits, kind):
    def xet_of_ours():
        raise kind("CAS Client Error: HTTP status server error (503 Service Unavailable)")

    with pytest.raises(kind):
        call_hub(xet_of_ours, "move it")
    assert waits == []


def test_a_spent_quota_is_waited_out(hub, waits, caplog):
    hub.limit_rate(api=1)
    info()
    waits.append(100)
    assert call_hub(info, "open it").sha == hub.repo(REPO).head
    assert waits == [100, 201]
    assert "open it until the Hub's rate limit resets; trying again in 201 s" in caplog.text


@pytest.mark.parametrize(("window", "expected"), [(300, [301] * 3), (3600, [])])
def test_waiting_for_a_quota_has_an_end(hub, waits, window, expected):
    hub.limit_rate(api=0, window=window)
    with pytest.raises(HubError, match=f"(?s)rate limit.*Run again in {window + 1:,} s"):
        call_hub(info, "open it")
    assert waits == expected


@pytest.mark.parametrize("status", [429, 503])
def test_an_error_page_with_quota_left_is_retried_soon(hub, waits, status):
    hub.inject("validate-yaml", status=status, body=b"<html>Busy</html>")
    assert call_hub(commit, "publish").oid == hub.repo(REPO).head
    assert waits == [0.5]


@pytest.mark.parametrize("where", ["/commit/", "objects/batch", "PUT /lfs/"])
@pytest.mark.parametrize("status", [400, 403])
@pytest.mark.parametrize(
    "body",
    [
        {"error": f"Storage limit reached for hf_{'s3cret' * 6} at {SIGNED}"},
        b"<Error><Message>Storage limit reached</Message><Signature>s3cret</Signature></Error>",
    ],
)
def test_a_refusal_gives_its_reason_and_no_secret(hub, waits, where, status, body):
    hub.inject(where, status=status, body=body)
    with pytest.raises(HubError, match=f"HTTP {status}.*Storage limit reached") as error:
        call_hub(lambda: commit("a.bin"), "publish")
    assert "s3cret" not in "".join(traceback.format_exception(error.value))


def test_a_commit_may_outlast_other_calls(hub, waits, monkeypatch):
    assert hub_client.COMMIT_TIMEOUT_SECONDS > 60
    monkeypatch.setattr(hub_client, "TIMEOUT_SECONDS", 0.3)
    hub.inject("/commit/", run=lambda: time.sleep(0.6))
    call_hub(commit, "publish")
    assert len(hub.requests("/commit/")) == 1
    assert len(hub.requests("validate-yaml")) == 1
