import pytest

from topk_assets_tests.loader.folders import numbered, write_folder


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOPK_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("WORLD_SIZE", raising=False)
    return tmp_path / "cache" / "blocks"


@pytest.fixture
def folder(tmp_path):
    """With a global batch of 12: 8 train steps and 4 blocks over; 2 validation steps and 1 over."""
    return write_folder(tmp_path / "out" / "blocks8", numbered(100), numbered(25, first=100))
