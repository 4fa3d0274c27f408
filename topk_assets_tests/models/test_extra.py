"""`topk_assets.models` without its extra."""

import os
import re
import subprocess
import sys

import pytest

from topk_assets import models
from topk_assets.engine.errors import TopkError
from topk_assets_tests.helpers import run


@pytest.mark.parametrize("missing", ["torch", "llguidance"])
def test_a_missing_library_gives_the_install_command(monkeypatch, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(TopkError, match=r"Run: .*install .*\[models\]"):
        models.VocabularyProcessor  # noqa: B018


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, topk_assets.models; print({'torch', 'transformers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="asks GNU's OpenMP")
def test_a_commands_threads_do_not_spin_while_they_wait(topk, project, tmp_path):
    usual = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    env = usual | {"OMP_DISPLAY_ENV": "verbose"}
    shown = run("topk", "train", tmp_path, "--out", tmp_path / "model", env=env).stderr
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", shown)) == {"0"}
