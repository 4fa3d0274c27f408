import dagster as dg
import pytest

from topk_assets.definitions.assets import RecipeAssets
from topk_assets.definitions.project import definitions_for
from topk_assets.engine.errors import TopkError
from topk_assets.engine.store import Store
from topk_assets.recipe import find_recipes
from topk_assets_tests.definitions.instance import not_fresh
from topk_assets_tests.helpers import STORIES, recipe_for, write_jsonl, write_recipe


@pytest.fixture
def instance(project):
    with dg.DagsterInstance.get() as instance:
        yield instance


class Deployment:
    """Definitions loaded once, as a code server does, and runs that load them afresh."""

    def __init__(self, instance, **settings):
        self.instance, self.settings = instance, settings
        self.edit()
        self.schedule = definitions_for(find_recipes).resolve_schedule_def("tiny_rebuild")

    def edit(self, **changes):
        write_recipe("topk.yaml", "out", **self.settings | changes)

    def launch(self, name=None, **options):
        job = definitions_for(find_recipes).resolve_job_def(name or self.schedule.job_name)
        return job.execute_in_process(instance=self.instance, **options)

    def tick(self):
        with dg.build_schedule_context(self.instance) as context:
            result = self.schedule.evaluate_tick(context)
        return result.skip_message or result.run_requests[0].tags["topk/reason"]


def test_a_tick_runs_for_a_changed_source_recipe_or_file(project, instance, hub):
    deployment = Deployment(instance, source=write_jsonl(project / "s.jsonl", STORIES[:150]))
    assert deployment.schedule.default_status == dg.DefaultScheduleStatus.STOPPED
    for change, reason in (
        (lambda: None, "source is not built"),
        (lambda: write_jsonl(project / "s.jsonl", STORIES), "source is outdated"),
        (lambda: deployment.edit(tokenizer={"vocab_size": 800}), "tokenizer is outdated"),
        ((project / "out/stats.json").unlink, "stats.json is missing"),
    ):
        change()
        assert deployment.tick() == reason
        deployment.launch()
        assert deployment.tick().startswith("Nothing has changed")
    assert not hub.log


def test_a_tick_skips_while_a_build_runs_or_waits(project, instance):
    deployment = Deployment(instance)
    with Store(project / "out").locked():
        assert deployment.tick() == "A build of tiny is running."
    assert deployment.tick() == "source is not built"
    instance.add_run(dg.DagsterRun("tiny_build"))
    assert deployment.tick() == "A build of tiny is running."


def test_a_tick_asks_for_a_reload_when_the_assets_changed(instance):
    deployment = Deployment(instance)
    deployment.edit(blocks={"seq_len": 64})
    with pytest.raises(TopkError, match="Reload definitions"):
        deployment.tick()


def test_a_recipe_with_hub_is_published_until_that_succeeds(instance, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.add_token("ada"))
    deployment = Deployment(instance, hub={})
    deployment.launch("tiny_build")
    assert not hub.log and deployment.tick() == "this build has not been published"
    deployment.launch()
    assert len(hub.repos) == 3 and deployment.tick().startswith("Nothing has changed")


def test_without_hub_no_job_uploads(project, instance, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.add_token("ada"))
    deployment = Deployment(instance)
    with pytest.raises(dg.Failure, match="has no `hub`"):
        deployment.launch("tiny_publish")
    instance.add_dynamic_partitions(RecipeAssets(find_recipes()[0]).shards, ["00000"])
    everything = definitions_for(find_recipes).resolve_implicit_global_asset_job_def()
    assert everything.execute_in_process(instance=instance, partition_key="00000").success
    assert (project / "out/blocks128/meta.json").exists() and not hub.log
    assert not_fresh(find_recipes(), ignoring=("hub_", "model", "scores")) == set()


def test_the_launchpad_sets_workers_and_folder(project, instance):
    config = {"resources": {"build": {"config": {"workers": 2, "out": "elsewhere"}}}}
    Deployment(instance).launch(run_config=config)
    assert (project / "elsewhere/blocks128").exists() and not (project / "out").exists()


def test_an_impossible_cron_time_is_named():
    with pytest.raises(TopkError, match="61 3"):
        definitions_for(lambda: [recipe_for("out", schedule="61 3 * * *")])
