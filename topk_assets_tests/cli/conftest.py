import logging

import pytest
from typer.testing import CliRunner

from topk_assets.cli import app


@pytest.fixture
def topk(tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("topk_assets"), "handlers", [])  # commands add theirs

    def topk(*words, input=None):
        return CliRunner().invoke(app, list(map(str, words)), input, catch_exceptions=False)

    return topk
