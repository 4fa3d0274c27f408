"""The schedule under the real daemon, and the UI in headless Chromium."""

import re
import shutil

import dagster as dg
import pytest

from topk_assets.engine.store import verify
from topk_assets.recipe import SAMPLE_FOLDER, find_recipes
from topk_assets_tests.definitions.dev_server import (
    dagster_dev,
    graphql,
    launch,
    reload_definitions,
    statuses,
)
from topk_assets_tests.definitions.instance import not_fresh, recorded
from topk_assets_tests.helpers import (
    STORIES,
    read_json,
    rewritten,
    run,
    stamps,
    wait_for,
    write_jsonl,
    write_recipe,
)

pytestmark = pytest.mark.slow

SCHEDULE = """scheduleSelector: {
    repositoryLocationName: "topk_assets.definitions"
    repositoryName: "__repository__"
    scheduleName: "tiny_rebuild"
}"""


def wait_for_runs(count):
    """Until this many runs have been launched and have succeeded."""
    with dg.DagsterInstance.get() as instance:

        def ended():
            runs = instance.get_runs()
            return len(runs) == count and all(run.is_finished for run in runs) and runs

        assert all(run.is_success for run in wait_for(ended, pause=0.5))


def test_the_daemon_runs_skips_and_runs_again_after_a_change(project):
    source = write_jsonl(project / "s.jsonl", STORIES[:150])
    write_recipe("topk.yaml", "out", source=source, schedule="* * * * *")

    def rows_built():
        return read_json(project / "out/.topk/manifests/source.json")["facts"]["rows"]

    with dagster_dev(project) as url:

        def state():
            fields = "scheduleState { status ticks { skipReason } }"
            query = f"{{ scheduleOrError({SCHEDULE}) {{ ... on Schedule {{ {fields} }} }} }}"
            return graphql(url, query)["scheduleOrError"]["scheduleState"]

        assert state() == {"status": "STOPPED", "ticks": []}
        graphql(url, f"mutation {{ startSchedule({SCHEDULE}) {{ __typename }} }}")
        wait_for_runs(1)
        assert rows_built() == 150
        wait_for(lambda: "Nothing has changed" in str(state()["ticks"]), pause=1)
        wait_for_runs(1)
        write_jsonl(project / "s.jsonl", STORIES)
        wait_for_runs(2)
    assert rows_built() == 170 and verify(project / "out")[1] == []


@pytest.fixture
def page(project, request):
    """The asset graph of a fresh instance, with its groups open. A parameter adds to the sample."""
    if more := getattr(request, "param", None):
        (project / "topk.yaml").write_text((SAMPLE_FOLDER / "recipe.yaml").read_text() + more)
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-component-update", "--disable-sync"]
    with dagster_dev(project) as url, playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=quiet)
        page = browser.new_page(base_url=url, viewport={"width": 2500, "height": 2000})
        page.set_default_timeout(90_000)
        page.route(lambda address: not address.startswith(url), lambda route: route.abort())
        with dg.DagsterInstance.get() as instance:
            wait_for(lambda: instance.get_dynamic_partitions("sample_shards"), pause=0.5)
        page.goto("/asset-groups/")
        page.get_by_role("button", name="Skip").click()
        page.get_by_text("training_data").last.wait_for()
        page.keyboard.press("Alt+e")
        page.get_by_text("blocks512", exact=True).wait_for()
        yield page
        browser.close()


def launch_from_dialog(page, name="Launch 1 run"):
    """The button is enabled before the dialog has loaded, and until then does nothing."""
    button = page.get_by_role("button", name=name)
    button.wait_for()
    while button.is_visible():
        button.click()
        page.wait_for_timeout(3000)


def test_blocks_from_the_graph_then_one_partition(project, page):
    page.get_by_text("blocks512", exact=True).click()
    page.get_by_role("button", name="Materialize selected").click()
    page.get_by_role("button", name="Confirm").click()  # its upstream has never been built
    wait_for_runs(1)
    assert not_fresh(find_recipes()) == set()

    out = project / "out/sample"
    before = stamps(out)
    (out / "data/train-00002.parquet").unlink()
    page.goto("/assets/stories?view=partitions&partition=00002")
    page.get_by_text("Materialized (4)").wait_for()
    page.get_by_text("Missing (0)").wait_for()
    page.get_by_text("[Show Markdown]").last.click()
    page.get_by_role("dialog").get_by_text("<UNK_1>").first.wait_for()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Materialize").first.click()
    launch_from_dialog(page)
    wait_for_runs(2)
    held = "leak-check/validation-00002.stories"  # unchanged, so the validation file stays
    shard = {"data/train-00002.parquet", held, "dropped/00002.jsonl"}
    assert rewritten(before, out) == shard
    assert recorded("stories")[-1]["partition"] == "00002"


def test_materialize_all_on_a_fresh_instance(project, page, hub):
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_role("dialog").get_by_role("button", name="All", exact=True).click()
    launch_from_dialog(page)
    wait_for_runs(1)
    assert not_fresh(find_recipes()) == set() and len(recorded("stories")) == 4
    assert (project / "out/sample/report.html").exists() and len(recorded("sweep")) == 1
    assert verify(project / "out/sample")[1] == [] and not hub.requests("/api/")


def materialize_all_as_backfill(page):
    page.get_by_role("button", name="Materialize all").click()
    (dialog := page.get_by_role("dialog")).get_by_role("button", name="Launch").wait_for()
    if (every := dialog.get_by_role("button", name="All", exact=True)).count():
        every.click()
    launch_from_dialog(page, re.compile("Launch.*backfill"))
    with dg.DagsterInstance.get() as instance:
        wait_for(lambda: [b for b in instance.get_backfills() if b.backfill_end_timestamp], pause=1)
        [backfill] = instance.get_backfills()
        assert backfill.status.value == "COMPLETED_SUCCESS" and not_fresh(find_recipes()) == set()


def test_materialize_all_after_the_source_has_shrunk(project, page, hub):
    assert run("dagster", "asset", "materialize", "--select", "blocks512").returncode == 0
    (project / "topk.yaml").write_text((SAMPLE_FOLDER / "recipe.yaml").read_text() + "limit: 120\n")
    reload_definitions(page.url.split("/asset")[0])
    page.reload()
    materialize_all_as_backfill(page)
    assert (project / "out/sample/report.html").exists() and not hub.requests("/api/")
    assert not (project / "out/sample/data/train-00003.parquet").exists()


@pytest.fixture
def logged_in(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.add_token("ada"))
    return hub


@pytest.mark.parametrize(
    "page", ["hub: {}\nperturbations: {languages: reverse_full}\n"], indirect=True
)
def test_materialize_all_with_repos_and_languages(project, logged_in, page):
    materialize_all_as_backfill(page)
    assert "blocks512_reverse_full_seed0/meta.json" in logged_in.repo("ada/sample-tokenized").files


def test_the_graph_follows_edits_and_runs_through_dg(project, logged_in):
    """Through the UI's own calls. One server serves all of it, since starting one is slow."""
    pytest.importorskip("dagster_dg_cli")
    write_recipe("topk.yaml", "out")

    def unsynced():
        return {name for name, status in statuses(url).items() if status == "STALE"}

    def edit(**changes):
        write_recipe("topk.yaml", "out", **changes)
        reload_definitions(url)

    with dagster_dev(project, "dg") as url:
        assert run("dg", "launch", "--assets", "blocks128,report,sweep").returncode == 0
        assert set(statuses(url).values()) == {"FRESH"}
        assert launch(url, "hub_stories", "hub_tokenizer", "hub_blocks") is None

        edit(blocks={"shuffle_seed": 1})
        assert unsynced() == {"blocks128"}
        edit(vocabulary={"k": 250})
        assert unsynced() == {"lexicon", "tokenizer", "blocks128", "report"}
        launch(url, *unsynced())
        wait_for_runs(2)
        assert set(statuses(url).values()) == {"FRESH"} and not_fresh(find_recipes()) == set()
        assert [made["k"] for made in recorded("blocks128")] == [300, 250]

        launch(url, "blocks128", config="resources: {build: {config: {k: 280}}}")
        wait_for_runs(3)
        assert [read_json(project / f"{out}/stats.json")["k"] for out in ("out", "out-k280")] == [
            250,
            280,
        ]
        assert unsynced() == set() and [made["k"] for made in recorded("blocks128")] == [300, 250]

        edit(source=write_jsonl(project / "many.jsonl", STORIES * 300), shard_size=20, replace=True)
        run_id = launch(url, "blocks128")
        wait_for(lambda: any((project / "out/.topk/pending").glob("stories-*")), pause=0.05)
        graphql(url, f'mutation {{ terminateRun(runId: "{run_id}") {{ __typename }} }}')
        with dg.DagsterInstance.get() as instance:
            wait_for(lambda: all(each.is_finished for each in instance.get_runs()), pause=0.5)
            assert instance.get_run_by_id(run_id).status == dg.DagsterRunStatus.CANCELED
    assert verify(project / "out")[1] == [] and not logged_in.requests("/api/")
