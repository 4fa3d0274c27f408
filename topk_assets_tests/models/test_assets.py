"""The `model` and `scores` assets."""

import shutil

import dagster as dg
import pytest

from topk_assets.engine.store import verify
from topk_assets.loader import BlockLoader
from topk_assets_tests.definitions.instance import materialize, recorded
from topk_assets_tests.definitions.test_materialize import COMMAND, materialized
from topk_assets_tests.helpers import build, read_json, recipe_for, run, stamps, write_recipe

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("topk")]


def test_a_study_scores_every_arm_and_seed_on_the_same_text(project):
    out, model = project / "out", {"tokens": 4000, "seeds": [0, 1]}
    study = {"k": [150, 300], "control": True}
    settings = {"study": study, "model": model, "vocabulary": {"max_unk": None}, "val_frac": 0.2}
    write_recipe("topk.yaml", out, **settings)
    assert not (build(out, **settings) / "models").exists()

    materialized("scores,report")
    scores = read_json(out / "scores.json")
    assert [(m["k"], m["seed"], m["tokens"]) for m in scores["models"]] == [
        (k, seed, 4000) for k in (150, 300, None) for seed in (0, 1)
    ]
    assert scores["text"]["dataset"] == "tiny-k150"
    assert len({model["pairs"]["count"] for model in scores["models"]}) == 1
    assert [bool(each["interval"]) for each in scores["comparisons"]] == [True] * 6
    [metadata] = recorded("scores")
    assert "tiny-control" in metadata["table"] and "image/png" in metadata["plot"]
    assert "pairs right" in (out / "report.html").read_text()
    assert verify(out)[1] == []

    shutil.rmtree(out / read_json(out / "models.json")[0]["folder"])
    others = stamps(out / "models")
    materialized("scores")
    assert others.items() < stamps(out / "models").items()
    assert read_json(out / "scores.json") == scores


def test_the_dataset_can_be_rebuilt_during_training(project, monkeypatch):
    from topk_assets.models.train import Training

    out, train, ends = project / "out", Training._train, []

    def rebuild_first(self, *given):
        ends.append(run("topk", "build", write_recipe("again.yaml", out)).returncode)
        return train(self, *given)

    monkeypatch.setattr(Training, "_train", rebuild_first)
    with dg.DagsterInstance.get() as instance:
        materialize(recipe_for(out, model={"tokens": 2000}), "model", instance=instance)
    [model] = read_json(out / "models.json")
    assert ends == [0]
    assert model["data_fingerprint"] == BlockLoader(out, batch_size=1).state_dict()["data"]


def test_a_bad_pair_file_stops_the_run_before_any_work(project):
    (project / "pairs.txt").write_text("He run.\n")
    write_recipe("topk.yaml", project / "out", scores={"pairs": ["pairs.txt"]})
    result = run(*COMMAND, "scores")
    assert result.returncode and "pairs.txt, line 1" in result.stdout + result.stderr
    assert not (project / "out/data").exists()


def test_what_cannot_be_scored_is_refused_before_training(project):
    (project / "pairs.txt").write_text("Otters swim.\nOtters swims.\n")
    scores = {"pairs": ["pairs.txt"], "pair_order": "good-first"}
    for problem, settings in [
        ("None of the 1 minimal pairs fits", {"scores": scores, "val_frac": 0.3}),
        ("no validation story", {"scores": {}, "val_frac": 0}),
    ]:
        out = project / str(len(problem))
        with dg.DagsterInstance.get() as instance, pytest.raises(Exception, match=problem):
            materialize(recipe_for(out, **settings), "model", instance=instance)
        assert not (out / "models").exists()
