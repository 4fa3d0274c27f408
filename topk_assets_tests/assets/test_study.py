"""Studies: one dataset for each k, made to be compared."""

import numpy as np
import pytest
from typer.testing import CliRunner

from topk_assets import Lexicon, Tokenizer, TopkError, check
from topk_assets.assets import draw
from topk_assets.assets.run import build_recipe
from topk_assets.cli import app
from topk_assets.engine.store import verify
from topk_assets.loader import BlockLoader
from topk_assets.recipe import Recipe, find_recipes
from topk_assets.stories.documents import lots_of
from topk_assets_tests.definitions.instance import not_fresh, recorded
from topk_assets_tests.definitions.test_automation import Deployment, instance  # noqa: F401
from topk_assets_tests.helpers import (
    STORIES,
    build,
    digests,
    failure,
    kept,
    read_json,
    recipe_for,
    rewritten,
    stamps,
    write_jsonl,
)

ARMS = ("k150", "k400", "control")
STUDY = {"k": [400, 150], "control": True}
SMALL = {"blocks": {"seq_len": 32, "num_shards": 1}, "val_frac": 0.2}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    out = tmp_path_factory.mktemp("study") / "out"
    build_recipe(recipe_for(out, study=STUDY, exports="nanogpt", **SMALL), report=True)
    return out


def test_the_report_trains_nothing_and_each_arm_has_a_page_of_its_own_figures(study):
    assert not (study / "models").exists()
    page, fits = (study / "report.html").read_text(), set()
    for arm in ARMS:
        assert f'href="{arm}/report.html"' in page
        own = (study / arm / "report.html").read_text()
        fits.add(own.partition("</b>tokens a story")[0].rpartition(">")[2])
    assert len(fits) == len(ARMS)


def ids(arm, split):
    return sorted({*kept(arm, split, "id")})


def train_blocks(arm):
    return read_json(arm / "blocks32/meta.json")["splits"]["train"]["blocks"]


def test_the_arms_match(study):
    arms = [study / name for name in ARMS]
    small, large = (Lexicon.read(arm / "lexicon.json") for arm in arms[:2])
    assert small.lemmas == large.lemmas[:150] and small.forms < large.forms
    assert len({(arm / "blocks32/tokenizer/tokenizer.json").read_bytes() for arm in arms}) == 1
    assert len(Tokenizer(arms[2] / "tokenizer").encode(" <UNK_64>")) == 2  # after the end token
    assert ids(arms[0], "validation") and len({(*ids(arm, "validation"),) for arm in arms}) == 1
    assert len({*map(train_blocks, arms)}) == 1
    assert ids(arms[0], "train") != ids(arms[2], "train") and ids(arms[2], "train")[-1] > 140
    assert not check(" ".join(kept(arms[0])), small) and "<UNK" not in " ".join(kept(arms[2]))


def test_each_arm_is_an_ordinary_build(study):
    for arm in (study / name for name in ARMS):
        stats = read_json(arm / "stats.json")
        assert len(kept(arm)) + sum(stats["dropped"].values()) == len(STORIES)
        assert verify(arm)[1] == [] and (arm / "exports/nanogpt/train.bin").exists()
        assert next(iter(BlockLoader(arm, batch_size=2)))["input_ids"].shape == (2, 32)
        assert "of stories.jsonl" in CliRunner().invoke(app, ["show", str(arm)]).stdout


def test_the_arms_stand_side_by_side(study):
    described = read_json(study / "study.json")["arms"]
    assert [(arm["name"], arm["k"]) for arm in described] == [
        *zip(ARMS, (150, 400, None), strict=True)
    ]
    for arm in described:
        text = " ".join(kept(study / arm["name"]))
        assert arm["train"]["stories"] == len(kept(study / arm["name"], "train"))
        assert arm["placeholder_share"] == pytest.approx(
            text.count("<") / len(text.split()), abs=1e-6
        )
        assert 0 < arm["skew"]["word_distance"] < 1
        assert f"{arm['train']['tokens']:,}" in (study / "report.html").read_text()


def test_matched_stories_are_the_same_in_every_arm(tmp_path, capsys):
    out = build(tmp_path / "out", study=STUDY | {"match": "stories"}, total_tokens=1500, **SMALL)
    for split in ("train", "validation"):
        assert len({(*ids(out / arm, split),) for arm in ARMS}) == 1
    assert 1500 <= read_json(out / "study.json")["arms"][0]["train"]["tokens"] < 1800
    assert "too few to compare models on, since each must be kept in" in capsys.readouterr().out


@pytest.mark.slow
def test_passages_copies_and_a_poor_guess_change_no_promise(tmp_path, monkeypatch):
    monkeypatch.setattr(draw, "_PILOT_ROWS", 5)
    source = write_jsonl(tmp_path / "a.jsonl", STORIES + STORIES[:20])
    vocabulary = {"substitute": "broader", "keep": "passages", "min_words": 8, "max_unk": 1}
    settings = {"study": STUDY, "source": source, "vocabulary": vocabulary, **SMALL}
    out = build(tmp_path / "out", clean={"deduplicate": True}, total_tokens=3000, **settings)
    assert {train_blocks(out / arm) for arm in ARMS} == {3000 // 32}
    assert len({(*ids(out / arm, "validation"),) for arm in ARMS}) == 1
    assert all(len({*kept(out / arm)}) == len(kept(out / arm)) for arm in ARMS)
    again = {"workers": 2, "batch_size": 7, "clean": {"deduplicate": True}, "total_tokens": 3000}
    assert digests(out) == digests(build(tmp_path / "again", **again, **settings))


def test_another_k_leaves_the_data_of_the_others_and_a_lost_file_comes_back(tmp_path):
    before = stamps(out := build(tmp_path / "out", study=STUDY, **SMALL))
    build(out, study=STUDY | {"k": [150, 300, 400]}, **SMALL)
    changed = {
        name for name in rewritten(before, out) if "k300/" not in name and ".topk" not in name
    }
    assert changed == {
        "draw.json",
        "leaked.json",
        "study.json",
        *(f"{arm}/README.md" for arm in ARMS),
    }
    good = digests(out)
    (out / "k400/data/train-00001.parquet").unlink()
    assert verify(out)[1] == ["k400: data/train-00001.parquet is missing"]
    assert digests(build(out, study=STUDY | {"k": [150, 300, 400]}, **SMALL)) == good


@pytest.mark.slow
def test_dagster_builds_schedules_and_delivers_the_arms(project, instance, hub, monkeypatch):  # noqa: F811
    monkeypatch.setenv("HF_TOKEN", hub.add_token("ada"))
    settings = {"study": {"k": [150, 400]}, "hub": {}, "mirror": str(project / "copy"), **SMALL}
    deployment = Deployment(instance, **settings)
    assert deployment.launch("tiny_build").success
    assert {key for key, _ in not_fresh(find_recipes())} == {"k150/mirror", "k400/mirror", "mirror"}
    assert (
        recorded("k400/blocks32")[0]["k"] == 400 and "k150" in recorded("study")[0]["side_by_side"]
    )
    assert "not been published" in deployment.tick()
    assert deployment.launch().success and "Nothing has changed" in deployment.tick()
    assert verify(project / "copy")[1] == [] and (project / "copy/study.json").exists()
    assert len(hub.repo("ada/tiny-k150-tokenized", "dataset").commits) == 2


def test_lots_show_no_trace_of_position():
    drawn = np.flatnonzero(lots_of(np.arange(100_000)) < 0.1)
    assert np.ptp(np.bincount(drawn // 10_000)) < 200 and np.ptp(np.bincount(drawn % 10)) < 200


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"source": ["a", "b"]}, "Remove a second source"),
        ({"vocabulary": {"lexicon": "a.txt"}}, "Remove `vocabulary.lexicon`"),
        ({"vocabulary": {"keep": "passages"}}, "need `match: tokens`"),
        ({"study": {"control": True}}, "needs arms"),
        ({"study": {"lexicons": ["a/x.txt", "b/X.csv"]}}, "Rename a file"),
        ({"study": {"lexicons": "x.txt"}, "tokenizer": "word"}, "Use `bpe`"),
        ({"study": {"lexicons": "x.txt"}, "vocabulary": {"rules": "original"}}, "rules: careful"),
        ({"vocabulary": {"exact_forms": True}}, "is for a word list"),
    ],
)
def test_what_a_study_cannot_do_is_refused(settings, problem):
    study = {"name": "a", "source": "a", "study": {"k": [1, 2], "match": "stories"}}
    with pytest.raises(TopkError, match=problem):
        Recipe.from_settings(study | settings, origin="test")


@pytest.mark.parametrize("match", ["tokens", "stories"])
def test_word_lists_are_arms_beside_values_of_k(tmp_path, study, capsys, match):
    words = sorted(Lexicon.read(study / "k400/lexicon.json").forms - {"she"})
    (path := tmp_path / "My List.txt").write_text("\n".join(words))
    arms = {"k": 300, "lexicons": str(path), "match": match}
    out = build(tmp_path / "out", study=arms, vocabulary={"exact_forms": True}, **SMALL)
    top, listed = (Lexicon.read(out / arm / "lexicon.json") for arm in ("k300", "list_my_list"))
    assert (sorted(listed.forms), listed.names) == (words, set()) and top.names
    assert not check(" ".join(kept(out / "list_my_list")), path, exact_forms=True)
    assert ids(out / "k300", "validation") == ids(out / "list_my_list", "validation")
    if match == "tokens":
        assert train_blocks(out / "k300") == train_blocks(out / "list_my_list")
    else:
        assert ids(out / "k300", "train") == ids(out / "list_my_list", "train")
    assert "list_my_list: it lacks, commonest first: she, " in capsys.readouterr().out
    assert str(tmp_path) not in (out / "list_my_list/README.md").read_text()


def test_an_arm_that_keeps_nothing_is_named(tmp_path):
    assert "The arm k2 kept no training story" in failure(tmp_path / "out", study={"k": [2, 400]})


def test_a_budget_on_one_source_changes_only_how_much_is_kept(tmp_path):
    whole, part = build(tmp_path / "whole"), build(tmp_path / "part", total_tokens=3000)
    for file in ("lexicon.json", "tokenizer/tokenizer.json"):
        assert (whole / file).read_bytes() == (part / file).read_bytes()
    assert {*kept(part, "train")} < {*kept(whole, "train")}
    assert read_json(part / "blocks128/meta.json")["splits"]["train"]["tokens"] >= 3000
