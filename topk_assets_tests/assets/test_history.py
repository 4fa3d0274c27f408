"""Events that are written in batches leave the history that Dagster itself would."""

import sqlite3
from contextlib import closing

import dagster as dg
import sqlalchemy

from topk_assets import checkout
from topk_assets.assets import history
from topk_assets.assets.project import materialize
from topk_assets.progress import Progress
from topk_assets_tests.assets.instance import not_fresh, recorded
from topk_assets_tests.helpers import recipe_for

SMALL = {"vocabulary": None, "tokenizer": {"vocab_size": 600}}
EVENTS = "select id, dagster_event_type, step_key, asset_key, partition from event_logs"
TAGS = "select event_id, asset_key, key, value from asset_event_tags"


def rows(database, query):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(query).fetchall()


def test_batches_leave_the_same_rows_as_single_events(project, monkeypatch):
    recipe = recipe_for("out", shard_size=20, **SMALL)

    def history_with(batch):
        monkeypatch.setenv("DAGSTER_EVENT_BATCH_SIZE", str(batch))
        monkeypatch.setenv("DAGSTER_HOME", str(home := project / f"home{batch}"))
        home.mkdir()
        (home / "dagster.yaml").write_text("telemetry: {enabled: false}\n")
        with dg.DagsterInstance.get() as instance:
            materialize(recipe, instance=instance)
            nested = instance.get_runs()[0].run_id
            [record] = instance.get_asset_records([dg.AssetKey("stories")])
        latest, folder = record.asset_entry.last_materialization_record, home / "history/runs"
        assert record.asset_entry.last_run_id == nested and not_fresh([recipe]) == set()
        return (
            [row[1:] for row in rows(folder / f"{nested}.db", EVENTS) if row[3]],
            rows(folder / "index.db", EVENTS),
            rows(folder / "index.db", TAGS),
            (latest.storage_id, latest.partition_key),
            [(made["partition"], made["read"], made["lineage"]) for made in recorded("stories")],
        )

    single, batched = history_with(0), history_with(4)
    assert len(single[-1]) == 9 and batched == single


def test_the_connections_do_not_grow_with_the_partitions(project):
    def connections(out, shard_size):
        made = []

        def count(*_):
            made.append(1)

        sqlalchemy.event.listen(sqlalchemy.Pool, "connect", count)
        with dg.DagsterInstance.get() as instance:
            materialize(recipe_for(out, shard_size=shard_size, **SMALL), instance=instance)
        sqlalchemy.event.remove(sqlalchemy.Pool, "connect", count)
        return len(made)

    few, many = connections("few", 85), connections("many", 2)
    assert many < few + 10


def test_recording_counts_its_partitions(project, monkeypatch):
    ended, leave = {}, Progress.__exit__

    def note(progress, *error):
        ended[progress.doing] = progress.done, progress.total
        leave(progress, *error)

    monkeypatch.setattr(Progress, "__exit__", note)
    materialize(recipe_for("out", shard_size=20, **SMALL))
    assert ended["describing stories"] == ended["recording stories"] == (9, 9)


def test_the_home_of_a_checkout_names_the_quick_instance(project):
    with dg.DagsterInstance.get() as instance:
        assert checkout.QUICK_INSTANCE in history.advice(instance, 2000)
        assert not history.advice(instance, 20)
    (project / "home/dagster.yaml").unlink()
    checkout._make_home(str(project / "home"))
    with dg.DagsterInstance.get() as instance:
        again = dg.DagsterInstance.from_ref(instance.get_ref())  # as in a run's own process
    assert isinstance(again, history.QuickInstance) and not history.advice(again, 2000)
