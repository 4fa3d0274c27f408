"""A scheduled rebuild as teams deploy it: Postgres, a queue of runs, and run monitoring."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import dagster as dg
import pytest
import yaml

from topk_assets.engine.store import verify
from topk_assets.recipe import find_recipes
from topk_assets_tests.definitions.dev_server import dagster_dev, graphql
from topk_assets_tests.definitions.instance import not_fresh
from topk_assets_tests.definitions.test_dev_server import SCHEDULE, wait_for_runs
from topk_assets_tests.helpers import STORIES, write_jsonl, write_recipe

pytestmark = pytest.mark.slow


@pytest.fixture
def postgres():
    """The URL of a server of its own, on loopback."""
    pytest.importorskip("dagster_postgres")
    if not (
        initdb := shutil.which("initdb")
        or max(Path("/usr/lib").glob("postgresql/*/bin/initdb"), default=None)
    ):
        pytest.skip("needs PostgreSQL's initdb")
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "--username", "dagster", "--auth", "trust", "--no-sync")
        call("pg_ctl", "start", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F", "-l", "log")
        try:
            yield f"postgresql://dagster@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


def test_a_scheduled_rebuild_outlasts_the_monitors_polls(project, postgres, monkeypatch):
    settings = {
        "telemetry": {"enabled": False},
        "storage": {"postgres": {"postgres_url": postgres}},
        "run_queue": {"max_concurrent_runs": 1},
        "run_monitoring": {"enabled": True, "poll_interval_seconds": 1},
        "run_launcher": {
            "module": "topk_assets_tests.definitions.strict_launcher",
            "class": "StrictLauncher",
        },
    }
    (project / "home/dagster.yaml").write_text(yaml.safe_dump(settings))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    source = write_jsonl(project / "many.jsonl", STORIES * 30)
    write_recipe("topk.yaml", "out", source=source, schedule="* * * * *")
    with dg.DagsterInstance.get() as instance, dagster_dev(project) as url:
        graphql(url, f"mutation {{ startSchedule({SCHEDULE}) {{ __typename }} }}")
        wait_for_runs(1)
        [scheduled] = instance.get_runs()
        events = {event.dagster_event_type for event in instance.all_logs(scheduled.run_id)}
    assert int(scheduled.tags["polls"]) >= 3
    assert (
        dg.DagsterEventType.RUN_ENQUEUED in events and dg.DagsterEventType.RUN_FAILURE not in events
    )
    assert verify(project / "out")[1] == [] and not_fresh(find_recipes()) == set()
