"""Commands that read a build without verifying it name a damaged file."""

import shutil

import pytest
from typer.testing import CliRunner

from topk_assets.cli import app
from topk_assets.engine.errors import TopkError
from topk_assets.publish.cards import rewriting_of
from topk_assets_tests.helpers import build

SHOW, DROPPED = ["show"], ["show", "--reason", "too_many_unk"]
EVALUATE = ["evaluate", "model", "--data"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(tmp_path_factory.mktemp("built"), vocabulary={"max_unk": 0}, shard_size=500)


@pytest.mark.parametrize(
    ("command", "file", "damage"),
    [
        (SHOW, "stats.json", lambda content: b"{}"),
        (SHOW, "data/train-00000.parquet", lambda content: content[:100]),
        (DROPPED, "dropped/00000.jsonl", lambda content: content[:10]),
        (DROPPED, "README.md", lambda content: content.replace(b"name: tiny", b"name: [")),
        (EVALUATE, "study.json", lambda content: b"{"),
        (EVALUATE, "data/validation-00000.parquet", lambda content: content[:100]),
    ],
)
def test_a_damaged_file_is_named(built, tmp_path, command, file, damage):
    if command == EVALUATE:
        pytest.importorskip("torch", reason="needs the models extra: run `make readers`")
    path = shutil.copytree(built, tmp_path / "out") / file
    path.write_bytes(damage(path.read_bytes() if path.exists() else b""))
    with pytest.raises(TopkError) as error:
        CliRunner().invoke(app, [*command, str(tmp_path / "out")], catch_exceptions=False)
    assert f"Cannot read {path}: it is damaged" in str(error.value)


def test_a_card_saved_in_another_encoding_still_gives_its_rules(built, tmp_path):
    (tmp_path / "README.md").write_bytes((built / "README.md").read_bytes() + b"caf\xe9")
    assert rewriting_of(tmp_path) == rewriting_of(built) != {"substitute": []}
