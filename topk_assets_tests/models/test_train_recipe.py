"""`topk train RECIPE`, and what a study's mirror holds afterwards."""

import logging
import shutil

import pytest
import yaml

from topk_assets import TopkError
from topk_assets.loader import BlockLoader
from topk_assets.publish import mirror
from topk_assets.publish.cards import recipe_in
from topk_assets_tests.helpers import SAMPLE, digests, read_json, write_recipe

pytestmark = pytest.mark.slow


def test_a_studys_mirror_reproduces_it_and_loses_no_score(topk, project, monkeypatch, caplog):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    caplog.set_level(logging.INFO)
    out, copy = project / "out", project / "copy"
    recipe = write_recipe(
        "study.yaml",
        out,
        source=str(shutil.copy(SAMPLE, project / "stories.jsonl")),
        study={"k": [150], "control": True},
        vocabulary={"max_unk": None},
        model={"tokens": 4000, "checkpoints": 1},
        scores={"pairs": [str(project / "verbs.txt")], "pair_order": "bad-first"},
        mirror=str(copy),
    )
    (project / "verbs.txt").write_text("zebras gallops .\nzebras gallop .")
    with pytest.raises(TopkError, match="minimal pairs fits"):
        topk("train", recipe)
    assert not (out / "models").exists()
    with pytest.raises(TopkError, match="is a study"):
        topk("train", out, "--out", "model")

    (project / "verbs.txt").write_text("they is big .\nthey are big .\nhe go .\nhe went .")
    topk("train", recipe)
    assert "model 2 of 2" in caplog.text
    models, scores = digests(copy / "models"), (out / "scores.json").read_bytes()
    assert models == {k: v for k, v in digests(out / "models").items() if "/." not in k}
    assert (copy / "scores.json").read_bytes() == scores and (copy / "study.json").exists()
    files = [path for path in copy.rglob("*") if path.is_file()]
    assert not [path for path in files if str(project).encode() in path.read_bytes()]
    assert topk("verify", copy).split(":")[-1] == topk("verify", f"file://{copy}").split(":")[-1]
    with pytest.raises(TopkError, match="mirror of a study"):
        BlockLoader(f"file://{copy}")

    card = recipe_in((copy / "README.md").read_text())
    (project / "card.yaml").write_text(yaml.safe_dump(card | {"workers": 1}))
    topk("train", "card.yaml", "--out", "again")
    assert digests(project / "again/models") == digests(out / "models")
    assert (project / "again/scores.json").read_bytes() == scores

    topk("train", recipe, "--seed", 1, "--tokens", 0, "--checkpoints", 0)
    for folder in out, copy:
        [earlier] = folder.glob("earlier-scores/*")
        assert (earlier / "scores.json").read_bytes() == scores
        assert {each["seed"] for each in read_json(earlier / "models.json")} == {0}
        assert {each["seed"] for each in read_json(folder / "models.json")} == {1}

    topk("build", recipe, "--out", "elsewhere")  # where no model was ever trained
    assert len([*copy.glob("earlier-scores/*/scores.json")]) == 2
    assert models.items() < digests(copy / "models").items()
    weights = min(copy.glob("models/*/model.safetensors"))
    weights.unlink()
    assert mirror.verify(f"file://{copy}")[1] == [f"{weights.relative_to(copy)} is missing"]
