"""The `topk` program as a whole."""

import sys
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from topk_assets import cli
from topk_assets_tests.helpers import run


def test_help_imports_nothing_heavy():
    code = "import sys, topk_assets.cli as c; c.app(['--help'], standalone_mode=False); "
    loaded = set(run(sys.executable, "-c", code + "print(*sys.modules)").stdout.split())
    assert "typer" in loaded and not loaded & {"dagster", "numba", "pyarrow", "numpy", "pydantic"}


def test_version(topk):
    assert topk("--version").stdout == f"topk {version('topk_assets')}\n"


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("build --source org/missing", "org/missing"),
        ("build --k -1", "vocabulary.k"),
        ("build absent.yaml", "absent.yaml"),
        ("rewrite --lexicon absent.json", "absent.json"),
    ],
)
def test_mistakes_have_no_traceback_and_no_fallback(topk, hub, tmp_path, monkeypatch, words, named):
    monkeypatch.setattr(sys, "argv", ["topk", *words.split()])
    monkeypatch.setattr(cli.progress, "collect_less", lambda: None)  # it would outlast the test
    with pytest.raises(SystemExit, match=f"(?s)^Error: .*{named}"):
        cli.main()
    assert not (tmp_path / "out").exists()


def test_help_gives_no_switch_a_value_and_cuts_no_sentence():
    for command in ([], ["build"], ["train"]):
        shown = CliRunner().invoke(cli.app, [*command, "--help"]).stdout
        assert "--help" in shown and "bool" not in shown and "...\n" not in shown.split("\n", 1)[1]
