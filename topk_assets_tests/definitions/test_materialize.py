"""The assets through Dagster's own command."""

import os
import shutil
import subprocess

import dagster as dg
import pytest

from topk_assets.assets import blocks as block_folder
from topk_assets.assets import stories, tokenizer
from topk_assets.definitions.assets import RecipeAssets
from topk_assets.definitions.project import definitions_for
from topk_assets.engine.errors import TopkError
from topk_assets.engine.store import verify
from topk_assets.recipe import find_recipes
from topk_assets_tests.definitions.instance import check_results, materialize, not_fresh, recorded
from topk_assets_tests.helpers import (
    STORIES,
    recipe_for,
    rewritten,
    run,
    stamps,
    write_jsonl,
    write_recipe,
)

COMMAND = ("dagster", "asset", "materialize", "--select")


def materialized(*selection):
    result = run(*COMMAND, *selection)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.slow
def test_one_command_builds_the_sample_and_leaves_all_fresh(project):
    output = materialized("blocks512")
    assert "packaged sample" in output and "topk init" in output
    assert str(project / "out/sample/blocks512") in output
    assert not_fresh(find_recipes()) == set()

    shards = recorded("stories")
    assert sorted((s["partition"], s["read"]) for s in shards) == [
        *[("00000", 50), ("00001", 50), ("00002", 50), ("00003", 20)]
    ]
    for shard in shards:
        dropped = sum(n for name, n in shard.items() if name.startswith("dropped_"))
        assert shard["kept"] + dropped == shard["read"]
    assert 100 < sum(shard["kept"] for shard in shards) < 170
    assert recorded("lexicon")[0]["lemmas"] == 300 and recorded("lexicon")[0]["coverage"] > 0.8
    assert recorded("blocks512")[0]["validation_blocks"] >= 1
    for asset in ("source", "lexicon", "stories", "tokenizer", "blocks512"):
        assert {"source_revision", "fingerprint", "path", "size_bytes"} <= recorded(asset)[0].keys()
    results = check_results()
    assert len(results) == 6 and all(result.passed for result in results.values())

    assert "already up to date" in materialized("blocks512")
    assert len(recorded("stories")) == 4 and not_fresh(find_recipes()) == set()

    out = project / "out/sample"
    before = stamps(out)
    (out / "data/train-00002.parquet").unlink()
    materialized("stories", "--partition", "00002")
    assert rewritten(before, out) == {
        "data/train-00002.parquet",
        "leak-check/validation-00002.stories",
        "dropped/00002.jsonl",
    }
    assert not_fresh(find_recipes()) == set() and verify(out)[1] == []


def test_records_follow_changes_and_a_new_instance(project):
    def built(**changes):
        recipe = recipe_for(project / "out", **changes)
        with dg.DagsterInstance.get() as instance:
            materialize(recipe, instance=instance)
            assert not_fresh([recipe]) == set()
            return instance.get_dynamic_partitions(RecipeAssets(recipe).shards)

    assert len(built()) == 4
    assert built(shard_size=100) == ["00000", "00001"]
    built(shard_size=100, tokenizer={"vocab_size": 800})
    assert (len(recorded("stories")), len(recorded("tokenizer"))) == (6, 3)
    assert len(built(shard_size=60)) == 3

    before = stamps(project / "out")
    shutil.rmtree(project / "home/history")
    built(shard_size=60)
    assert not rewritten(before, project / "out") and recorded("tokenizer")[-1]["reused"]


@pytest.mark.slow
def test_recipes_side_by_side(project, monkeypatch):
    first = write_recipe("a.yaml", "a", blocks={"seq_len": [64, 128]})
    second = write_recipe("b.yaml", "b", name="top-250", vocabulary={"k": 250})
    monkeypatch.setenv("TOPK_RECIPE", os.pathsep.join([first, second]))
    materialized("blocks64,blocks128,top-250/blocks128", "-m", "topk_assets")
    assert not_fresh(find_recipes()) == set()
    assert [recorded(key)[0]["lemmas"] for key in ("lexicon", "top-250/lexicon")] == [300, 250]
    assert verify(project / "a")[1] == verify(project / "b")[1] == []


@pytest.mark.parametrize("change", ["grow", "edit", "limit"])
def test_each_partition_says_whether_it_was_built_again(project, change):
    (folder := project / "source").mkdir()
    for start in (0, 40, 80):
        write_jsonl(folder / f"{start:03d}.jsonl", STORIES[start : start + 40])
    settings = {"source": str(folder), "shard_size": 40, "vocabulary": None}
    with dg.DagsterInstance.get() as instance:
        materialize(recipe_for("out", **settings), instance=instance)
        if change == "grow":
            write_jsonl(folder / "120.jsonl", STORIES[120:150])
        elif change == "edit":
            write_jsonl(folder / "000.jsonl", STORIES[120:160])
            write_jsonl(folder / "080.jsonl", STORIES[130:170])
        else:
            settings["limit"] = 80
        materialize(recipe := recipe_for("out", **settings), instance=instance)
    again = recorded("stories")[3:]
    expected = {"grow": ["00003"], "edit": ["00000", "00002"], "limit": []}[change]
    assert [made["partition"] for made in again if not made["reused"]] == expected
    assert not_fresh([recipe]) == set()
    assert again[-1]["total_read"] == {"grow": 150, "edit": 120, "limit": 80}[change]


def test_recipes_cannot_share_a_name_or_a_folder():
    with pytest.raises(TopkError, match="own `name`"):
        definitions_for(lambda: [recipe_for("a"), recipe_for("b")])
    with pytest.raises(TopkError, match="own `out`"):
        definitions_for(lambda: [recipe_for("a"), recipe_for("a", name="other")])


@pytest.mark.slow
def test_a_failing_source_is_never_replaced_by_the_sample(project):
    write_recipe("topk.yaml", "out", source="./gone.jsonl")
    result = run(*COMMAND, "blocks128")
    assert result.returncode == 1 and "gone.jsonl" in "".join(result.stderr.splitlines()[-4:])
    assert not (project / "out").exists()


@pytest.mark.slow
def test_the_default_module_steps_aside_for_another(project):
    (project / "other.py").write_text("import dagster\n@dagster.asset\ndef mine(): pass\n")
    materialized("mine", "-f", "other.py")
    assert len(recorded("mine")) == 1


def test_texts_in_both_splits_are_reported(project):
    twins = [f"The little dog ran to the {word}." for word in (f"zork{c}" for c in "abcdefghijkl")]
    source = write_jsonl(project / "s.jsonl", STORIES + twins)
    with dg.DagsterInstance.get() as instance:
        recipe = recipe_for("out", source=source, val_frac=0.4, clean={"decontaminate": False})
        materialize(recipe, instance=instance)
    result = check_results()["splits_disjoint"]
    assert not result.passed and result.metadata["shared_texts"].value == 4


@pytest.mark.parametrize(
    ("check", "facts"),
    [
        (stories.INSIDE_VOCABULARY, {"checked": 9, "outside_vocabulary": 1}),
        (tokenizer.ROUND_TRIPS, {"roundtrip_exact": "8/9", "measured_on": "train"}),
        (block_folder.EQUAL_SHARDS, {"smallest_shard": 1, "largest_shard": 2}),
        (block_folder.IDS_IN_RANGE, {"highest_id": 5, "vocab_size": 5}),
    ],
)
def test_each_check_can_fail(check, facts):
    assert not check.passes(facts)


def test_builds_of_one_name_into_two_folders_keep_their_own_partitions(project):
    recipes = [recipe_for("one"), recipe_for("other", shard_size=100)]
    with dg.DagsterInstance.get() as instance:
        for recipe in recipes:
            materialize(recipe, instance=instance)
        names = [RecipeAssets(recipe).shards for recipe in recipes]
        assert [len(instance.get_dynamic_partitions(name)) for name in names] == [4, 2]


@pytest.mark.slow
def test_first_builds_at_once_share_a_new_home(project):
    recipes = [write_recipe(f"{name}.yaml", name, name=name, vocabulary=None) for name in "abc"]
    commands = [("topk", "build", recipes[0]), *[(*COMMAND, "blocks128")] * 2]
    builds = [
        subprocess.Popen(command, env=os.environ | {"TOPK_RECIPE": recipe})
        for command, recipe in zip(commands, recipes, strict=True)
    ]
    assert [build.wait(300) for build in builds] == [0, 0, 0]
    with dg.DagsterInstance.get() as instance:
        assert all(run.is_success for run in instance.get_runs())
