import pytest

from topk_assets.engine import hub_client


@pytest.fixture
def token(hub, monkeypatch):
    monkeypatch.setattr(hub_client, "RETRY_WAITS", (0, 0, 0))
    monkeypatch.setenv("HF_TOKEN", token := hub.add_token("ada", orgs=["lab"]))
    return token
