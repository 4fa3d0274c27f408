"""Dagster's records say what is in the folder, also after a failure or a kill."""

import re
import shutil
from pathlib import Path

import dagster as dg
import pytest

import topk_assets
from topk_assets import checkout
from topk_assets.assets.run import build_recipe
from topk_assets.definitions.assets import RecipeAssets
from topk_assets.definitions.launchpad import with_overrides
from topk_assets.definitions.project import History, definitions_for
from topk_assets.engine.errors import TopkError
from topk_assets.recipe import find_recipes
from topk_assets_tests.definitions.instance import check_results, materialize, not_fresh, recorded
from topk_assets_tests.helpers import (
    STORIES,
    recipe_for,
    stamps,
    write_jsonl,
    write_recipe,
)


@pytest.fixture
def instance(project):
    with dg.DagsterInstance.get() as instance:
        yield instance


def test_records_after_an_edit_a_failure_and_a_rebuild(project, instance):
    materialize(recipe_for("out"), "blocks128", "report", instance=instance)
    [made] = instance.fetch_materializations(dg.AssetKey("blocks128"), 1).records
    assert check_results()["equal_shards"].target_materialization_data.storage_id == made.storage_id
    assert len(instance.get_runs()) == 1
    latest = recorded("stories")[-1]
    assert [*latest][1:4] == ["total_read", "total_kept", "totals"] and latest["total_read"] == 170
    assert "more <UNK>s than" in latest["totals"] and " → <UNK_1>" in latest["before_and_after"]

    def unsynced(**changes):
        return {name for name, _ in not_fresh([recipe_for(**{"out": "out"} | changes)])}

    assert unsynced(workers=2, schedule="@daily") == set()
    assert unsynced(tokenizer={"vocab_size": 700}) == {"tokenizer", "blocks128"}
    assert unsynced(vocabulary={"max_unk": 3}) == {"stories", "tokenizer", "blocks128"}
    assert unsynced(name="other") == {"source", "lexicon", "tokenizer", "blocks128"}

    with pytest.raises(dg.Failure, match="too few"):
        materialize(
            recipe_for("out", vocabulary={"k": 250}, blocks={"num_shards": 999}), instance=instance
        )
    assert [made["lemmas"] for made in recorded("lexicon")] == [300] and unsynced() == set()

    materialize(recipe_for("out", vocabulary={"k": 250}), instance=instance)
    assert not (project / "out/report.html").exists() and len(recorded("report")) == 1
    assert ("report", None) in not_fresh([recipe_for("out", vocabulary={"k": 250})], ignoring=())
    assert [(made["recipe"], made["k"]) for made in recorded("tokenizer")] == [
        ("tiny", 300),
        ("tiny", 250),
    ]


def test_a_check_that_ends_the_run_is_labelled_blocking():
    graph = definitions_for(lambda: [recipe_for("out")]).resolve_asset_graph()
    blocking = {key.name for key in graph.asset_check_keys if graph.get_check_spec(key).blocking}
    leaks = {"splits_disjoint", "no_near_copies"}
    assert blocking == {"inside_vocabulary", "equal_shards", "ids_in_range", *leaks}


def test_the_launchpads_settings_choose_the_folder(project):
    recipe = recipe_for("out", vocabulary={"max_unk_share": 0.1})

    def changed(**given):
        found = with_overrides(recipe, given)
        return found.name, found.folder.name

    assert changed(k=500, max_unk=4) == ("tiny-k500-max_unk4", "out-k500-max_unk4")
    assert changed(k=500, out="mine") == ("tiny-k500", "mine")
    assert changed(k=300, workers=3) == ("tiny", "out")
    assert changed(recipe={"tokenizer": {"kind": "word"}})[1].startswith("out-")
    with pytest.raises(TopkError, match="which assets there are"):
        changed(recipe={"blocks": {"seq_len": 64}})


def test_a_tick_reads_no_data_and_needs_no_output_disk(project, instance, monkeypatch):
    recipe = recipe_for("out", source=write_jsonl(project / "s.jsonl", STORIES))
    materialize(recipe, instance=instance)
    schedule = definitions_for(lambda: [recipe]).resolve_schedule_def("tiny_rebuild")

    def asks_for_a_run():
        with dg.build_schedule_context(instance) as context:
            return bool(schedule.evaluate_tick(context).run_requests)

    monkeypatch.setattr("topk_assets.engine.manifest.FileRecord.of", None)
    monkeypatch.setattr("topk_assets.sources.access.File.open", None)
    assert not asks_for_a_run()
    shutil.rmtree(project / "out")
    assert asks_for_a_run()
    monkeypatch.setattr("socket.gethostname", lambda: "the-daemons-host")
    assert not asks_for_a_run() and not (project / "out").exists()
    write_jsonl(project / "s.jsonl", STORIES[1:])
    assert asks_for_a_run()


def shards_of(recipe, instance):
    return instance.get_dynamic_partitions(RecipeAssets(recipe).shards)


@pytest.mark.parametrize("settings", [{"k": 250}, {"limit": 100}, {"out": "elsewhere"}])
def test_a_trial_leaves_the_recipes_records_alone(project, instance, settings):
    materialize(recipe := recipe_for("out"), instance=instance)
    keys = ["source", "lexicon", "stories", "tokenizer", "blocks128"]
    before = [*map(recorded, keys)], shards_of(recipe, instance), stamps(project / "out")
    trial = materialize(recipe, "lexicon", "blocks128", instance=instance, settings=settings)
    assert ([*map(recorded, keys)], shards_of(recipe, instance), stamps(project / "out")) == before
    assert not_fresh([recipe]) == set()
    check = dg.AssetCheckKey(dg.AssetKey("blocks128"), "equal_shards")
    assert instance.get_latest_asset_check_evaluation_record(check).evaluation.passed
    schedule = definitions_for(lambda: [recipe]).resolve_schedule_def("tiny_rebuild")
    with dg.build_schedule_context(instance) as context:
        assert not schedule.evaluate_tick(context).run_requests

    name = instance.get_run_by_id(trial.run_id).tags["topk/trial"]
    [stories] = recorded(f"trials/{name}/stories")
    kept = stories["total_kept"], recorded("stories")[-1]["total_kept"]
    assert "| total_kept | {1} | {0} |".format(*kept) in stories["compared_with_recipe"]
    assert (project / name / "blocks128/meta.json").exists()


def test_a_run_deletes_no_partition_that_it_or_its_backfill_targets(project, instance):
    materialize(recipe_for("out"), instance=instance)
    recipe, backfill = recipe_for("out", shard_size=100), {"dagster/backfill": "abc"}
    every = {"dagster/asset_partition_range_start": "00000"}
    every["dagster/asset_partition_range_end"] = "00003"
    materialize(recipe, "source", "lexicon", instance=instance, tags=backfill)
    materialize(recipe, "stories", instance=instance, tags=backfill | every)
    materialize(recipe, "tokenizer", "blocks128", instance=instance, tags=backfill)
    rows = {made["partition"]: made["dagster/partition_row_count"] for made in recorded("stories")}
    assert rows["00002"] == rows["00003"] == 0 and rows["00000"] + rows["00001"] > 100
    assert len(shards_of(recipe, instance)) == 4 and not_fresh([recipe]) == set()
    materialize(recipe, instance=instance)
    assert len(shards_of(recipe, instance)) == 2 and not_fresh([recipe]) == set()


@pytest.mark.parametrize(
    "change", [{"shard_size": 100}, {"limit": 150}, {"blocks": {"shuffle_seed": 1}}, "grow"]
)
def test_what_a_rebuild_removes_shows_as_unsynced_and_keeps_its_history(project, instance, change):
    settings = {"source": write_jsonl(project / "s.jsonl", STORIES[:160]), "sweep": {"k": 300}}
    materialize(recipe_for("out", **settings), "blocks128", "report", "sweep", instance=instance)
    if change == "grow":
        write_jsonl(project / "s.jsonl", STORIES)
    else:
        settings |= change
    materialize(recipe := recipe_for("out", **settings), instance=instance)
    unsynced = not_fresh([recipe], ignoring=())
    for key, file in ("report", "report.html"), ("sweep", "sweep.json"):
        assert recorded(key) and ((project / "out" / file).exists() or (key, None) in unsynced)


def test_no_asset_stays_in_sync_without_its_files(project, instance):
    materialize(recipe := recipe_for("out", sweep={"k": 300}), instance=instance)
    (project / "out").rename(project / "moved")
    materialize(recipe, "sweep", instance=instance)
    assert (project / "out/blocks128/meta.json").exists() and not_fresh([recipe]) == set()


def test_topk_build_is_recorded_apart_unless_it_builds_the_recipe_that_dagster_shows(project):
    write_recipe("topk.yaml", "out")
    build_recipe(recipe_for("out"), open_history=History)
    build_recipe(recipe_for("other", name="other", vocabulary={"k": 250}), open_history=History)
    assert [made["k"] for key in ("lexicon", "other/lexicon") for made in recorded(key)] == [
        300,
        250,
    ]
    assert not_fresh(find_recipes()) == set()


def test_only_the_public_api_is_imported():
    package = Path(topk_assets.__file__).parent
    private = re.compile(r"dagster\w*\._|from dagster\w*\.")
    assert [file for file in package.rglob("*.py") if private.search(file.read_text())] == []


def test_a_dagster_yaml_of_release_2_loses_its_instance_class(project):
    config = project / "home/dagster.yaml"
    line = "instance_class: {module: topk_assets.assets.history, class: QuickInstance}\n"
    config.write_text(f"telemetry:\n  enabled: false\n{line}# mine\n")
    checkout.make_home(str(project / "home"))
    assert config.read_text() == "telemetry:\n  enabled: false\n# mine\n"
