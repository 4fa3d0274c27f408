"""`topk init` and `topk verify`, and the commands that read a build without verifying it."""

import shutil

import pytest

from topk_assets.cli.folders import verify
from topk_assets.engine.errors import TopkError
from topk_assets.publish.cards import rewriting_of
from topk_assets.recipe import TINYSTORIES, load_recipe
from topk_assets_tests.helpers import build

SHOW, DROPPED = ["show"], ["show", "--reason", "too_many_unk"]
EVALUATE = ["evaluate", "model", "--data"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(tmp_path_factory.mktemp("built"), vocabulary={"max_unk": 0}, shard_size=500)


def test_init_writes_the_full_build_and_never_overwrites(topk, tmp_path):
    topk("init")
    assert load_recipe("topk.yaml").source[0].path == TINYSTORIES
    (tmp_path / "topk.yaml").write_text("mine")
    with pytest.raises(TopkError, match="already exists"):
        topk("init")
    assert (tmp_path / "topk.yaml").read_text() == "mine"


def test_verify_names_what_differs(topk, built, tmp_path, capsys):
    out = shutil.copytree(built, tmp_path / "out")
    assert "files match their manifests" in topk("verify", out).stdout
    (out / "blocks128/meta.json").write_text("{}")
    for folder in (out, out / "blocks128"):
        with pytest.raises(TopkError, match="has 1 problem"):
            verify(str(folder))
        assert "blocks128/meta.json has 2 bytes" in capsys.readouterr().out
    with pytest.raises(TopkError, match="no manifests"):
        topk("verify", tmp_path)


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
def test_a_damaged_file_is_named(topk, built, tmp_path, command, file, damage):
    if command == EVALUATE:
        pytest.importorskip("torch", reason="needs the models extra: run `make readers`")
        (tmp_path / "model").mkdir()
        (tmp_path / "model/config.json").write_text("{}")
    path = shutil.copytree(built, tmp_path / "out") / file
    path.write_bytes(damage(path.read_bytes() if path.exists() else b""))
    with pytest.raises(TopkError) as error:
        topk(*command, tmp_path / "out")
    assert f"Cannot read {path}: it is damaged" in str(error.value)


def test_a_card_saved_in_another_encoding_still_gives_its_rules(built, tmp_path):
    (tmp_path / "README.md").write_bytes((built / "README.md").read_bytes() + b"caf\xe9")
    assert rewriting_of(tmp_path) == rewriting_of(built) != {"substitute": []}
