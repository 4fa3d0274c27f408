"""No validation text is in training, unless `clean.decontaminate` is false."""

import json
import string
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest

from topk_assets.assets.run import finish
from topk_assets.engine.graph import CheckFailed
from topk_assets.engine.store import verify
from topk_assets.recipe import Recipe
from topk_assets.recipe.shown import shared_settings
from topk_assets.report.show import dropped_stories
from topk_assets.stories.leaks import Guard
from topk_assets_tests.assets.test_near_copies import FIRST, TWINS
from topk_assets_tests.helpers import kept, opened, read_json, recipe_for, stamps, write_jsonl

# Too unlike to be near copies, until the rewrite hides the one word that differs.
ALIKE = [f"The dog ran to the zork{letter}." for letter in string.ascii_lowercase]
STOCK = "The little girl was very happy to play with her friend all day."
TEXTS = [f"{STOCK} {story}" for story in FIRST + TWINS] + ALIKE
KEEPS = {
    "stories": {"k": 200, "max_unk": None},
    "passages": {"k": 200, "keep": "passages", "max_unk": 2, "min_words": 4},
    "sentences": {"k": 200, "keep": "sentences", "max_unk": 1, "min_words": 4},
}
OFF, ON = {"decontaminate": False}, {"decontaminate": True}


@pytest.fixture
def source(tmp_path):
    return write_jsonl(tmp_path / "texts.jsonl", TEXTS)


def built(out, **settings):
    settings = {"val_frac": 0.3, "blocks": {"seq_len": 16, "num_shards": 1}} | settings
    with opened(out, **settings) as (running, steps):
        running.ensure(steps["blocks16"])
        finish(running)
    assert verify(out)[1] == []
    return out


def leaks(out):
    """Rows with an equal text in training, and stories whose twin is there."""
    train, twins = set(kept(out, "train")), 2 * len(FIRST)
    train_ids, ids = set(kept(out, "train", "id")), set(kept(out, "validation", "id"))
    return (
        sum(text in train for text in kept(out, "validation")),
        sum((id + len(FIRST)) % twins in train_ids for id in ids if id < twins),
    )


def assert_counted(out):
    stats = read_json(out / "stats.json")
    splits = stats["train"], stats["validation"]
    dropped = sum(split["source_stories"] - split["kept"] for split in splits)
    assert dropped == sum(stats["dropped"].values())
    for split in ("train", "validation"):
        rows = stats[split].get("passages", stats[split]["kept"])
        assert rows == len(kept(out, split))
        assert rows == read_json(out / "blocks16/meta.json")["splits"][split]["stories"]
    return Counter(stats["dropped"]) + Counter(stats.get("passages_dropped"))


@pytest.mark.parametrize("keep", KEEPS)
def test_drawn_rows_that_leak_go_and_training_stays_as_it_was(tmp_path, source, keep):
    settings = {"source": source, "vocabulary": KEEPS[keep]}
    before = built(tmp_path / "before", clean=OFF, **settings)
    assert min(leaks(before)) > 0
    out = built(tmp_path / "out", **settings)
    assert leaks(out) == (0, 0) and kept(out, "validation")
    for path in before.glob("data/train-*"):
        assert path.read_bytes() == (out / "data" / path.name).read_bytes()
    dropped = assert_counted(out)
    assert dropped["in_training"] and dropped["near_training"]
    [story], _ = dropped_stories(out, 1, "near_training")
    assert story["id"] in set(kept(before, "validation", "id")) - set(kept(out, "*", "id"))
    assert pq.read_schema(out / "data/validation-00000.parquet") == pq.read_schema(
        out / "data/train-00000.parquet"
    )


@pytest.mark.parametrize("keep", KEEPS)
@pytest.mark.parametrize("is_named", [True, False])
def test_named_rows_stay_whole_and_so_do_all_when_decontaminating(tmp_path, source, keep, is_named):
    named = {"path": source, "validation_rows": [100, 130]}
    settings = {"source": named if is_named else source, "vocabulary": KEEPS[keep]}
    before = built(tmp_path / "before", clean=OFF, **settings)
    assert min(leaks(before)) > 0
    out = built(tmp_path / "out", clean={} if is_named else ON, **settings)
    assert leaks(out) == (0, 0) and kept(out, "validation") == kept(before, "validation")
    dropped = assert_counted(out)
    assert dropped["in_validation"] and dropped["near_validation"]


@pytest.mark.parametrize("clean", [{}, ON])
def test_a_mix_of_overlapping_sources_is_kept_apart(tmp_path, source, clean):
    named = {"path": write_jsonl(tmp_path / "named.jsonl", TEXTS[:30]), "validation_rows": [0, 20]}
    settings = {"source": [source, named], "vocabulary": KEEPS["stories"]}
    before = built(tmp_path / "before", clean=OFF, **settings)
    assert set(kept(before, "train")) & set(kept(before, "validation-named"))
    out = built(tmp_path / "out", clean=clean, **settings)
    assert not set(kept(out, "train")) & set(kept(out, "validation"))
    assert kept(out, "validation-named") == kept(before, "validation-named")
    assert bool(assert_counted(out)["near_training"]) != bool(clean)
    by_source = read_json(out / "stats.json")["sources"]
    assert by_source["texts"]["kept"] == len(kept(out, "*-texts"))


@pytest.mark.parametrize("keep", ["stories", "sentences"])
def test_the_arms_of_a_study_lose_the_same_stories(tmp_path, source, keep):
    study = {"k": [200], "control": True}
    vocabulary = {key: value for key, value in KEEPS[keep].items() if key != "k"}
    out = built(tmp_path / "out", source=source, study=study, vocabulary=vocabulary)
    arms = out / "k200", out / "control"
    assert [leaks(arm) for arm in arms] == [(0, 0), (0, 0)]
    first, second = ({*kept(arm, "validation", "id")} for arm in arms)
    assert first == second and first
    assert assert_counted(arms[0])["in_training"] and assert_counted(arms[1])["not_in_every_arm"]


def test_a_new_shard_takes_its_twins_out_of_an_old_shards_validation(tmp_path, source):
    settings = {"source": source, "vocabulary": None, "shard_size": len(FIRST)}
    out = built(tmp_path / "out", limit=len(FIRST), **settings)
    before, held_out = stamps(out), kept(out, "validation")
    built(out, **settings)
    assert leaks(out) == (0, 0) and not set(held_out) <= set(kept(out, "validation"))
    assert stamps(out)["data/train-00000.parquet"] == before["data/train-00000.parquet"]


def test_more_near_copies_than_are_compared_at_once_all_go(tmp_path):
    texts = [f"{FIRST[0]} {'!' * (n % 40)} {'?' * (n // 40)}" for n in range(1600)]
    source = write_jsonl(tmp_path / "a.jsonl", texts)
    out = built(tmp_path / "out", source=source, vocabulary=None, val_frac=0.5)
    assert not kept(out, "validation") and assert_counted(out)["near_training"] > 600


@pytest.mark.parametrize(
    ("method", "check"), [("are_near", "no_near_copies"), ("are_held_out", "splits_disjoint")]
)
def test_a_leak_that_remains_stops_the_build(tmp_path, source, monkeypatch, method, check):
    monkeypatch.setattr(Guard, method, lambda _, texts, *rest: np.zeros(len(texts), bool))
    named = {"path": source, "validation_rows": [100, 130]}
    with pytest.raises(CheckFailed, match=check):
        built(tmp_path / "out", source=named, vocabulary=KEEPS["stories"])
    assert not kept(tmp_path / "out", "validation")


def test_only_false_or_the_scripts_own_build_allows_leaks(tmp_path):
    def allows(**settings):
        recipe = recipe_for(tmp_path, **settings)
        shared = json.loads(json.dumps(shared_settings(recipe)))
        for again in (shared, recipe.model_dump(exclude_unset=True)):
            assert Recipe.from_settings(again, origin="").allows_leaks == recipe.allows_leaks
        return recipe.allows_leaks

    original = {"rules": "original"}
    assert allows(clean=OFF) and allows(vocabulary=original)
    assert not (allows() or allows(clean={"decontaminate": None}) or allows(clean=ON))
    assert not allows(vocabulary=original, clean=ON)
    assert not allows(vocabulary=original, total_tokens=1000)
