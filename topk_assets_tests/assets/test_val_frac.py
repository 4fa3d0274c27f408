"""Without `val_frac`, the size of the source decides how much is held out."""

import pytest

from topk_assets.engine import story_files as split
from topk_assets.publish.cards import recipe_in
from topk_assets_tests.assets.test_leaks import built
from topk_assets_tests.helpers import STORIES, kept, opened, write_jsonl


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(split, "_SHARES", ((100, 0.4), (200, 0.2)))


def share_of(out):
    return recipe_in((out / "README.md").read_text())["val_frac"]


def data(out):
    return {path.name: path.read_bytes() for path in out.glob("[db]*/*.parquet")}


@pytest.mark.parametrize("more", [{}, {"total_tokens": 9000}, {"clean": {"decontaminate": True}}])
def test_the_share_on_the_card_builds_the_same_data(tmp_path, more):
    out = built(tmp_path / "out", val_frac=None, **more)
    assert share_of(out) == 0.2
    assert data(out) == data(built(tmp_path / "again", val_frac=0.2, **more))


def test_a_study_draws_by_that_share(tmp_path):
    study = {"k": [300], "control": True}
    chosen, given = (built(tmp_path / f"{s}", val_frac=s, study=study) for s in (None, 0.2))
    assert data(chosen / "k300") == data(given / "k300") != {}


def test_a_trial_splits_as_the_whole_source_does(tmp_path):
    trial = built(tmp_path / "trial", val_frac=None, vocabulary=None, limit=50)
    whole = built(tmp_path / "whole", val_frac=None, vocabulary=None)
    assert share_of(trial) == 0.2
    for each in ("train", "validation"):
        assert set() < set(kept(trial, each)) < set(kept(whole, each))


@pytest.mark.parametrize("is_mix", [False, True])
def test_a_source_that_grows_past_a_step_is_split_anew(tmp_path, is_mix):
    (folder := tmp_path / "source").mkdir()
    first = write_jsonl(folder / "a.jsonl", STORIES[:50])
    second = write_jsonl(folder / "b.jsonl", STORIES[50:90])
    settings = {"source": [first, second] if is_mix else str(folder), "val_frac": None}
    assert share_of(out := built(tmp_path / "out", **settings)) == 0.4
    write_jsonl(folder / "b.jsonl", STORIES[50:])
    assert share_of(built(out, **settings)) == 0.2
    assert data(out) == data(built(tmp_path / "fresh", **settings))


@pytest.mark.parametrize(
    ("texts", "settings"),
    [
        (STORIES * 2, {"val_frac": None}),
        (STORIES, {"val_frac": 0.005}),
        (STORIES, {"val_frac": None, "vocabulary": {"rules": "original"}}),
    ],
)
def test_a_large_source_a_given_share_and_the_script_keep_theirs(tmp_path, texts, settings):
    source = write_jsonl(tmp_path / "a.jsonl", texts)
    with opened(tmp_path / "out", source=source, **settings) as (running, steps):
        assert steps["source"].val_frac(running) == 0.005
