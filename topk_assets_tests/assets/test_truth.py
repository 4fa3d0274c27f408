"""Dagster's records say what is in the folder, also after a failure or a kill."""

import shutil
import subprocess

import dagster as dg
import pytest

from topk_assets.assets.launchpad import with_overrides
from topk_assets.assets.project import definitions_for, materialize
from topk_assets.errors import TopkError
from topk_assets_tests.assets.instance import check_results, not_fresh, recorded
from topk_assets_tests.helpers import STORIES, recipe_for, wait_for, write_jsonl, write_recipe


@pytest.fixture
def instance(project):
    with dg.DagsterInstance.get() as instance:
        yield instance


def test_records_after_an_edit_a_failure_and_a_rebuild(project, instance):
    materialize(recipe_for("out"), report=True, instance=instance)
    [made] = instance.fetch_materializations(dg.AssetKey("blocks128"), 1).records
    assert check_results()["equal_shards"].target_materialization_data.storage_id == made.storage_id
    assert [run.job_name for run in instance.get_runs()] == ["record_upstream_assets", "topk_build"]
    latest = recorded("stories")[-1]
    assert [*latest][1:4] == ["total_read", "total_kept", "totals"] and latest["total_read"] == 170
    assert "more <UNK>s than" in latest["totals"] and " → <UNK_1>" in latest["before_and_after"]

    def unsynced(**changes):
        return {name for name, _ in not_fresh([recipe_for(**{"out": "out"} | changes)])}

    assert unsynced(workers=2, schedule="@daily") == set()
    assert unsynced(tokenizer={"vocab_size": 700}) == {"tokenizer", "blocks128"}
    assert unsynced(vocabulary={"max_unk": 3}) == {"stories", "tokenizer", "blocks128"}
    assert unsynced(name="other") == {"source", "lexicon", "tokenizer", "blocks128"}

    with pytest.raises(TopkError, match="too few"):
        materialize(
            recipe_for("out", vocabulary={"k": 250}, blocks={"num_shards": 999}), instance=instance
        )
    assert [made["lemmas"] for made in recorded("lexicon")] == [300] and unsynced() == set()

    materialize(recipe_for("out", vocabulary={"k": 250}), instance=instance)
    assert not (project / "out/report.html").exists() and recorded("report") == []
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

    monkeypatch.setattr("topk_assets.store.manifest.FileRecord.of", None)
    monkeypatch.setattr("topk_assets.sources.access.File.open", None)
    assert not asks_for_a_run()
    shutil.rmtree(project / "out")
    assert asks_for_a_run()
    monkeypatch.setattr("socket.gethostname", lambda: "the-daemons-host")
    assert not asks_for_a_run() and not (project / "out").exists()
    write_jsonl(project / "s.jsonl", STORIES[1:])
    assert asks_for_a_run()


@pytest.mark.slow
def test_a_killed_run_does_not_stay_started(project, instance):
    write_recipe("r.yaml", "out", source=write_jsonl(project / "many.jsonl", STORIES * 100))
    process = subprocess.Popen(["topk", "build", "r.yaml"], stderr=subprocess.DEVNULL)
    wait_for((project / "out/.topk/manifests/stories-00001.json").exists)
    [sensor] = definitions_for(lambda: [recipe_for("out")]).sensors

    def status_after_a_tick():
        sensor(dg.build_sensor_context(instance))
        return instance.get_runs()[-1].status

    assert status_after_a_tick() == dg.DagsterRunStatus.STARTED
    process.kill()
    process.wait()
    assert status_after_a_tick() == dg.DagsterRunStatus.FAILURE
