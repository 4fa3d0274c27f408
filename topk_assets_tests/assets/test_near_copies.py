"""Near copies: the check, `clean.decontaminate` and `clean.near_duplicates`."""

import json
import re

import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks.near_copies import twin_of
from topk_assets.assets.run import sweep_aside
from topk_assets.cli import app
from topk_assets.engine import story_files
from topk_assets.engine.errors import TopkError
from topk_assets.loader import StreamLoader
from topk_assets.publish.cards import recipe_in
from topk_assets.recipe import Recipe
from topk_assets.recipe.shown import shared_settings
from topk_assets.report.show import dropped_stories
from topk_assets.sources.source import trace_story
from topk_assets_tests.helpers import (
    STORIES,
    build,
    digests,
    kept,
    opened,
    read_json,
    recipe_for,
    write_jsonl,
)

_TIDY = [story for story in STORIES if story.isascii()]  # which cleaning leaves as they are
FIRST = [" ".join(_TIDY[n : n + 2]) for n in range(0, 120, 2)]  # as long as real ones
TWINS = [twin_of(story, np.random.default_rng(n)) for n, story in enumerate(FIRST)]
PLAIN = {"vocabulary": None, "val_frac": 0.3, "shard_size": 25}
ALLOWED = {"decontaminate": False}
PASSAGES = PLAIN | {"vocabulary": {"k": 200, "keep": "passages", "max_unk": 2, "min_words": 8}}


@pytest.fixture
def twins(tmp_path):
    return write_jsonl(tmp_path / "twins.jsonl", FIRST + TWINS)


def made(out, last="stories", **settings):
    """Without Dagster. The facts of the step `last`."""
    with opened(out, **settings) as (running, steps):
        facts = running.facts(steps[last])
        ids = {
            split: [
                (path.stem.split("-")[1], id)
                for path in steps["stories"].story_files(running, split)
                for id in story_files.pq.read_table(path)["id"].to_pylist()
            ]
            for split in ("train", "validation")
        }
        files = [*running.files(steps["stories"].story_steps(running)).values()]
        return facts | ids | {"files": files}


def leaked(facts):
    """By construction: row n and row n + 60 are twins."""
    train, validation = ({id for _, id in facts[split]} for split in ("train", "validation"))
    return sum((id + len(FIRST)) % (2 * len(FIRST)) in train for id in validation)


def test_the_check_counts_leaks_and_decontaminating_ends_them(tmp_path, twins, capsys):
    out = tmp_path / "out"
    before = made(out, "blocks128", source=twins, clean=ALLOWED, **PLAIN)
    assert before["validation_with_near_copy"] == leaked(before) > 10
    build(out, source=twins, clean=ALLOWED, **PLAIN)
    printed = capsys.readouterr().out
    assert "no_near_copies failed" in printed and "clean.decontaminate" in printed
    validation = kept(out, "validation")

    build(out, source=twins, clean={"decontaminate": True}, **PLAIN)
    assert "no_near_copies" not in capsys.readouterr().out
    assert kept(out, "validation") == validation
    assert read_json(out / "stats.json")["dropped"]["near_validation"] == leaked(before)
    assert dropped_stories(out, 1, "near_validation")[0][0]["text"] in FIRST + TWINS


def test_the_check_compares_the_whole_stories_of_passages_across_row_groups(
    tmp_path, twins, monkeypatch
):
    whole = made(tmp_path / "a", "blocks128", source=twins, clean=ALLOWED, **PASSAGES)
    monkeypatch.setattr(story_files, "_ROW_GROUP_BYTES", 1)
    cut = made(tmp_path / "b", "blocks128", source=twins, clean=ALLOWED, **PASSAGES)
    assert cut["validation_with_near_copy"] == whole["validation_with_near_copy"]
    assert whole["validation_with_near_copy"] == leaked(whole) > 10
    clean = made(tmp_path / "c", source=twins, clean={"decontaminate": True}, **PASSAGES)
    assert not leaked(clean) and clean["validation"] == whole["validation"]


@pytest.mark.parametrize("settings", [PLAIN, PASSAGES])
def test_later_twins_go_whatever_the_batches_or_the_earlier_build(tmp_path, twins, settings):
    settings = settings | {"source": twins, "clean": {"near_duplicates": True, "deduplicate": True}}
    facts = made(tmp_path / "a", **settings)
    ids = {id for _, id in facts["train"] + facts["validation"]}
    assert not {id + len(FIRST) for id in ids} & ids
    assert facts["dropped_near_duplicate"] >= 55 and len(ids) >= 55
    assert made(tmp_path / "b", batch_size=7, **settings)["files"] == facts["files"]


def test_a_source_that_grows_is_compared_with_the_shards_already_built(tmp_path, twins):
    settings = PLAIN | {"source": twins, "clean": {"near_duplicates": 0.8}}
    build(tmp_path / "grown", limit=75, **settings)
    grown = build(tmp_path / "grown", **settings)
    assert sorted(kept(grown)) == sorted(FIRST)
    assert digests(grown) == digests(build(tmp_path / "fresh", workers=2, **settings))
    assert dropped_stories(grown, 1, "near_duplicate")[0][0]["text"] == TWINS[0]


def test_a_mix_forgets_stories_beyond_a_quota(tmp_path):
    source = [
        {"path": write_jsonl(tmp_path / "a.jsonl", FIRST), "weight": 1},
        {"path": write_jsonl(tmp_path / "b.jsonl", TWINS), "weight": 99},
    ]
    facts = made(
        tmp_path / "out",
        source=source,
        total_tokens=200_000,
        clean={"near_duplicates": True},
        **PLAIN,
    )
    rows = facts["train"] + facts["validation"]
    in_files = [trace_story(tmp_path / "out", id, "train", name).row for name, id in rows]
    assert sorted(in_files) == [*range(len(FIRST))]
    assert 0 < facts["dropped_near_duplicate"] == sum(name == "a" for name, _ in rows) < 30


def test_a_mix_keeps_its_validation_and_still_meets_its_quotas(tmp_path):
    source = [write_jsonl(tmp_path / "a.jsonl", FIRST), write_jsonl(tmp_path / "b.jsonl", TWINS)]
    settings = PLAIN | {"source": source, "total_tokens": 5000, "clean": ALLOWED}
    before = made(tmp_path / "out", "blocks128", **settings)
    held_out = sorted(kept(tmp_path / "out", "validation"))
    settings["clean"] = {"decontaminate": True}
    after = made(tmp_path / "out", "blocks128", **settings)
    assert before["validation_with_near_copy"] > 0 == after["validation_with_near_copy"]
    assert sorted(kept(tmp_path / "out", "validation")) == held_out
    assert after["train_tokens"] >= 5000
    assert made(tmp_path / "out", **settings)["dropped_late_validation"] > 0


def test_sources_are_avoided_by_runs_of_words_and_stay_private(tmp_path, caplog):
    source, out = write_jsonl(tmp_path / "s.jsonl", FIRST), tmp_path / "out"
    words, (long, short, too_few) = [re.findall(r"\w+", story) for story in FIRST], range(3)
    tests = [
        "Question: " + "  ".join(words[long][30:50]).upper() + "? Xyzzy.",
        " ".join(words[short][30:42]),
        "Xyzzy " + " ".join(words[too_few][30:49]) + " xyzzy.",
        "Once upon",
    ]
    benchmark = write_jsonl(tmp_path / "benchmark.jsonl", tests)
    flags = ["--source", source, "--no-vocabulary", "--val-frac", "0", "--seq-len", "32"]
    flags += ["--workers", "1", "--out", str(out), "--avoid", benchmark, "--decontaminate"]
    result = CliRunner().invoke(app, ["build", *flags])
    assert result.exit_code == 0, result.output
    assert set(FIRST) - set(kept(out)) == {FIRST[long], FIRST[short]}
    assert "1 text(s) of fewer than 5 words" in caplog.text + result.output
    assert len(dropped_stories(out, 9, "avoided")[0]) == 2
    card = recipe_in((out / "README.md").read_text())
    assert card["clean"] == {"decontaminate": [{"path": "./benchmark.jsonl"}]}
    assert not [p for p in out.rglob("*.*") if p.is_file() and bytes(tmp_path) in p.read_bytes()]

    write_jsonl(tmp_path / "benchmark.jsonl", [FIRST[too_few]])
    assert CliRunner().invoke(app, ["build", *flags]).exit_code == 0
    assert set(FIRST) - set(kept(out)) == {FIRST[too_few]}

    write_jsonl(tmp_path / "benchmark.jsonl", ["A", "B"])
    with pytest.raises(TopkError, match=r"benchmark.jsonl, in clean.decontaminate, has no text"):
        made(out, source=source, clean={"decontaminate": benchmark}, **PLAIN)


def test_a_sweep_drops_what_a_build_does(tmp_path, twins):
    avoided = write_jsonl(tmp_path / "avoided.jsonl", FIRST[:9])
    clean = {"near_duplicates": True, "decontaminate": [avoided]}
    settings = PASSAGES | {"source": twins, "clean": clean, "sweep": {"k": [200], "max_unk": [2]}}
    [row], facts = sweep_aside(recipe_for(tmp_path, **settings)), made(tmp_path / "out", **settings)
    for reason in ("near_duplicate", "near_validation", "avoided"):
        assert row["dropped"][reason] == facts[f"dropped_{reason}"] > 0
    assert row["kept"] == facts["kept"]


def test_settings_are_shared_only_if_set_and_without_secrets(tmp_path):
    off = {"near_duplicates": False, "decontaminate": False}
    assert shared_settings(recipe_for(tmp_path, clean=off))["clean"] == ALLOWED
    on = {"near_duplicates": True, "decontaminate": True}
    shared = shared_settings(recipe_for(tmp_path, clean=on))
    assert shared["clean"] == {"near_duplicates": 0.8, "decontaminate": True}
    assert Recipe.from_settings(shared, origin="").clean == recipe_for(tmp_path, clean=on).clean
    secret = {"decontaminate": "https://ada:hunter2@example.org/test.jsonl"}
    assert "hunter2" not in json.dumps(shared_settings(recipe_for(tmp_path, clean=secret)))


@pytest.mark.parametrize(
    ("clean", "message"),
    [
        ({"near_duplicates": 80}, "clean.near_duplicates: needs true, false, or a similarity"),
        ({"decontaminate": [{"path": "a", "weight": 1}]}, "Remove its `weight`"),
        ({"decontaminate": [{"path": "a", "colum": "b"}]}, "clean.decontaminate.colum: unknown"),
    ],
)
def test_mistakes_are_named(tmp_path, clean, message):
    with pytest.raises(TopkError, match=message):
        recipe_for(tmp_path, clean=clean)


@pytest.mark.parametrize("key", ["near_duplicates", "decontaminate"])
def test_a_stream_refuses_them(tmp_path, twins, key):
    with opened(tmp_path / "out", **PLAIN) as (running, steps):
        tokenizer = steps["tokenizer"].folder(running)
        with pytest.raises(TopkError, match=f"A stream cannot apply.*{key}"):
            StreamLoader(twins, tokenizer, clean={key: True})


@pytest.mark.parametrize("match", ["tokens", "stories"])
def test_every_arm_of_a_study_is_kept_clear(tmp_path, twins, match):
    study = {"k": [300], "control": True, "match": match}
    settings = PLAIN | {"source": twins, "study": study, "vocabulary": {"max_unk": None}}
    for clean in (ALLOWED, {"decontaminate": True}, ALLOWED | {"near_duplicates": True}):
        with opened(tmp_path / "out", clean=clean, **settings) as (running, steps):
            for arm in ("k300", "control"):
                leaks = running.facts(steps[f"{arm}/blocks128"])["validation_with_near_copy"]
                assert bool(leaks) == (clean == ALLOWED)
