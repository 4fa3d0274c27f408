"""Runs that do only part of a build, or end in a failure."""

import errno

import dagster as dg
import pytest

from topk_assets.assets.tokenizer import ROUND_TRIPS
from topk_assets.definitions.project import definitions_for
from topk_assets.engine import hub_client
from topk_assets.engine.store import verify
from topk_assets.recipe import find_recipes
from topk_assets.tokens.blocks import BlockFile
from topk_assets_tests.definitions.instance import materialize, not_fresh
from topk_assets_tests.definitions.test_materialize import materialized
from topk_assets_tests.helpers import build, read_json, recipe_for, rewritten, stamps, write_recipe


@pytest.mark.slow
def test_a_partition_from_new_settings_is_not_mixed_with_the_old(project):
    write_recipe("topk.yaml", "out")
    materialized("blocks128")
    before = stamps(project / "out")
    write_recipe("topk.yaml", "out", vocabulary={"k": 250})
    materialized("stories", "--partition", "00001")
    assert not rewritten(before, project / "out") and verify(project / "out")[1] == []
    materialized("blocks128")
    assert read_json(project / "out/stats.json")["k"] == 250 and verify(project / "out")[1] == []


def test_checks_stay_current_when_a_selection_has_a_gap(project, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.add_token("ada"))
    write_recipe("topk.yaml", "out", hub={})
    tokenizer = dg.AssetKey("tokenizer")
    with dg.DagsterInstance.get() as instance:
        materialize(find_recipes()[0], "tokenizer", "hub_blocks", instance=instance)
        made = instance.fetch_materializations(tokenizer, 9).records
        key = dg.AssetCheckKey(tokenizer, ROUND_TRIPS.name)
        evaluation = instance.get_latest_asset_check_evaluation_record(key).evaluation
    assert evaluation.target_materialization_data.storage_id == made[0].storage_id
    assert not_fresh(find_recipes(), ignoring=("report", "sweep", "model", "scores")) == set()


def test_corrupt_data_ends_this_run_and_the_next(project, monkeypatch):
    monkeypatch.setattr(BlockFile, "write", lambda *a, write=BlockFile.write: write(*a) + 9999)
    with dg.DagsterInstance.get() as instance:
        for _ in range(2):
            with pytest.raises(dg.Failure, match="ids_in_range failed"):
                materialize(recipe_for("out"), instance=instance)
        key = dg.AssetCheckKey(dg.AssetKey("blocks128"), "ids_in_range")
        assert not instance.get_latest_asset_check_evaluation_record(key).evaluation.passed
    assert verify(project / "out")[1] and not (project / "out/blocks128").exists()


def build_job():
    return definitions_for(find_recipes).resolve_job_def("tiny_build")


def publish_job():
    return definitions_for(find_recipes).resolve_job_def("tiny_publish")


@pytest.mark.slow
def test_a_failed_step_can_be_executed_again_alone(project, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.add_token("ada"))
    monkeypatch.setattr(hub_client, "RETRY_WAITS", ())
    build(project / "out")
    write_recipe("topk.yaml", "out", vocabulary={"k": 250}, blocks={"seq_len": [64, 128]}, hub={})

    def disk_fills(shard, folder, write=BlockFile.write):
        if shard.seq_len == 64 and not (project / "room").exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(shard, folder)

    monkeypatch.setattr(BlockFile, "write", disk_fills)
    hub.inject("tiny-tokenized/commit/", status=503)
    with dg.DagsterInstance.get() as instance:
        for job in map(dg.reconstructable, (build_job, publish_job)):
            failed = dg.execute_job(job, instance)
            assert not failed.success
            (project / "room").touch()
            again = dg.ReexecutionOptions.from_failure(failed.run_id, instance)
            assert dg.execute_job(job, instance, reexecution_options=again).success
            assert read_json(project / "out/blocks128/meta.json")["k"] == 250
            assert verify(project / "out")[1] == []
    assert "blocks64/meta.json" in hub.repo("ada/tiny-tokenized").files
