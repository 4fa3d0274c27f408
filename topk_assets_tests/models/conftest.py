import json

import pytest
from typer.testing import CliRunner

from topk_assets.cli import app
from topk_assets_tests.helpers import build


@pytest.fixture(scope="session")
def topk():
    """Runs a command in this process, and gives what it printed. With --json, that is parsed."""
    torch = pytest.importorskip("torch", reason="needs the models extra: run `make readers`")
    torch.set_num_threads(1)  # other tests run beside these

    def run(*words):
        printed = CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False).stdout
        return json.loads(printed) if "--json" in words else printed

    return run


@pytest.fixture(scope="session")
def data(topk, tmp_path_factory):
    vocabulary = {"k": 120, "max_unk": None}
    return build(tmp_path_factory.mktemp("models") / "data", vocabulary=vocabulary, val_frac=0.3)


@pytest.fixture(scope="session")
def untrained(topk, data):
    topk("train", data, "--out", data.parent / "untrained", "--tokens", 0)
    return data.parent / "untrained"


@pytest.fixture(scope="session")
def trained(topk, data):
    topk("train", data, "--out", data.parent / "trained", "--tokens", 60_000)
    return data.parent / "trained"
