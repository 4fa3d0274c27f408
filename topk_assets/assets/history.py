"""Writing Dagster's history quickly, since each partition adds two events to it.

Dagster's SQLite storage makes a new SQLAlchemy engine for every statement, which compiles the
statement again, and commits each event twice. Here engines are kept, and the events of a range of
partitions are committed in batches. The rows are those that Dagster would write.

Connections are still closed after each use: the UI follows a run by watching its database file,
which changes only then.
"""

import os
import sqlite3
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

import dagster as dg
import sqlalchemy as db
from dagster._core.instance.ref import InstanceRef
from dagster._core.storage.event_log.schema import SqlEventLogStorageTable
from dagster._core.storage.event_log.sqlite import sqlite_event_log
from dagster._core.storage.runs.sqlite import sqlite_run_storage

from topk_assets.checkout import QUICK_INSTANCE

_BATCH = 250  # events. Other processes wait for the database while one batch is written.
_OF_A_PARTITION = (
    dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED,
    dg.DagsterEventType.ASSET_MATERIALIZATION,
)

Storage = sqlite_event_log.SqliteEventLogStorage


def speed_up() -> None:
    """For every instance in this process. Dagster makes its own before it loads our code."""
    os.environ.setdefault("DAGSTER_EVENT_BATCH_SIZE", str(_BATCH))
    for module in (sqlite_event_log, sqlite_run_storage):
        module.create_engine = _create_engine  # type: ignore[attr-defined]
    Storage.store_event_batch = _store_batch  # type: ignore[method-assign, assignment]


class QuickInstance(dg.DagsterInstance):
    """For `instance_class` in dagster.yaml. The UI and the daemon load no other code of ours, and
    it is they who write that each partition of a run is planned."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        speed_up()
        super().__init__(*arguments, **options)

    @classmethod
    def config_schema(cls) -> dict[str, Any]:
        return {}

    @staticmethod
    def config_defaults(base_dir: str) -> object:
        return InstanceRef.config_defaults(base_dir)


def advice(instance: dg.DagsterInstance, partitions: int) -> str | None:
    """For a run that the UI or the daemon launched."""
    is_slow = isinstance(instance.event_log_storage, Storage)
    if partitions < _BATCH or not is_slow or isinstance(instance, QuickInstance):
        return None
    return (
        f"Before this run began, Dagster wrote {partitions:,} events one by one. To spare that "
        f"wait, add this line to $DAGSTER_HOME/dagster.yaml and start Dagster again:\n"
        f"{QUICK_INSTANCE}"
    )


def _create_engine(
    url: str, poolclass: Any, connect_args: dict[str, object] | None = None
) -> db.Engine:
    return _engine(url, poolclass, **connect_args or {})


@lru_cache(maxsize=16)  # each run has a database of its own
def _engine(url: str, poolclass: Any, **connect_args: object) -> db.Engine:
    engine = db.create_engine(url, poolclass=poolclass, connect_args=connect_args)
    db.event.listen(engine, "connect", _sync_less)
    return engine


def _sync_less(connection: sqlite3.Connection, _: object) -> None:
    """With a write-ahead log, SQLite can safely leave syncing to the last connection that closes.

    Dagster turns that log on only after making a run's tables, in twenty synced commits.
    """
    if connection.execute("PRAGMA page_count").fetchall() == [(0,)]:
        connection.execute("PRAGMA journal_mode=WAL").close()
    connection.execute("PRAGMA synchronous=NORMAL").close()


def _store_batch(storage: Storage, events: Sequence[dg.EventLogEntry]) -> None:
    def kind_of(entry: dg.EventLogEntry) -> tuple[str, dg.DagsterEventType, dg.AssetKey | None]:
        event = entry.get_dagster_event()
        return entry.run_id, event.event_type, event.asset_key

    for (run_id, kind, _), alike in groupby(events, kind_of):
        if kind in _OF_A_PARTITION:
            _store_of_one_asset(storage, run_id, [*alike])
        else:
            for event in alike:
                storage.store_event(event)


def _store_of_one_asset(storage: Storage, run_id: str, events: list[dg.EventLogEntry]) -> None:
    """`Storage.store_event` for many: in the run's log, then in the index of all runs."""
    insert, rows = SqlEventLogStorageTable.insert(), [*map(storage._event_to_row, events)]
    with storage.run_connection(run_id) as connection:
        connection.execute(insert, rows)
    with storage.index_transaction() as connection:
        ids = [connection.execute(insert, row).lastrowid for row in rows]
        storage._store_asset_event_tags(connection, events, ids)
        storage._store_asset_event(connection, events[-1], ids[-1])  # it holds only the latest
