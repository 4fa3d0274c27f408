import json

import pytest
import typer

from topk_assets.cli import app, flags
from topk_assets.engine.errors import TopkError
from topk_assets_tests.helpers import build, read_json, run, write_recipe


def test_json_is_all_of_the_output_and_nothing_is_left_behind(project, monkeypatch):
    recipe = write_recipe("r.yaml", "out", tokenizer="org/absent", sweep={"k": 50, "max_unk": 3})
    (project / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(project / "tmp"))
    before = set(project.rglob("*"))
    result = run(
        "topk", "sweep", recipe, "--k", "300,200", "--k", 300, "--rules", "original", "--json"
    )
    assert set(project.rglob("*")) == before
    rows = json.loads(result.stdout)
    assert [(row["k"], row["max_unk"]) for row in rows] == [(200, 3), (300, 3)]
    out = build(project / "out", vocabulary={"max_unk": 3, "rules": "original"})
    stats = read_json(out / "stats.json")
    assert rows[1]["kept"] == stats["train"]["kept"] + stats["validation"]["kept"]


def test_both_commands_take_every_shared_flag():
    commands = typer.main.get_command(app).commands
    for name in "build", "sweep":
        assert flags._SHARED_KEYS.keys() <= {param.name for param in commands[name].params}


@pytest.mark.parametrize("value", ["", "1,,2", "1.5", "1-8"])
def test_a_bad_list_names_its_flag(value):
    with pytest.raises(TopkError, match=r"--max-unk is .* whole numbers"):
        flags.numbers("max_unk", [value])
