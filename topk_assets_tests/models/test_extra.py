"""`topk_assets.models` without its extra."""

import subprocess
import sys

import pytest

from topk_assets import models
from topk_assets.engine.errors import TopkError


@pytest.mark.parametrize("missing", ["torch", "llguidance"])
def test_a_missing_library_gives_the_install_command(monkeypatch, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(TopkError, match=r"Run: .*install .*\[models\]"):
        models.VocabularyProcessor  # noqa: B018


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, topk_assets.models; print({'torch', 'transformers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
