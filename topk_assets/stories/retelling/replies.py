"""Every reply that a folder has ever been given. They cost money, so nothing deletes them.

They are in one SQLite file, under the context of their request, the key of their story and the
number of their attempt. Each is committed as it arrives, so a kill loses none. Room is kept for
those that are on their way, so a full disk loses none either.
"""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from topk_assets.engine.errors import TopkError
from topk_assets.engine.texts import Array, Texts, hash_texts
from topk_assets.stories.retelling.requests import REJECTED, Reply

FOLDER = "retellings"
DATABASE = f"{FOLDER}/replies.sqlite"
_BYTES_A_REPLY = 1 << 16  # with the pages that its commit writes

# The build holds the folder's lock. Saying so spares the shared memory that NFS cannot give.
_SET_UP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS replies (
    context TEXT, story INTEGER, attempt INTEGER,
    text TEXT, finish TEXT, prompt_tokens INTEGER, completion_tokens INTEGER,
    PRIMARY KEY (context, story, attempt)
);
"""
_ADD = f"""
INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (context, story, attempt)
DO UPDATE SET text = excluded.text, finish = excluded.finish,
    prompt_tokens = excluded.prompt_tokens, completion_tokens = excluded.completion_tokens
WHERE finish = '{REJECTED}' AND excluded.finish != '{REJECTED}'
"""


def keys_of(stories: Texts) -> Array:
    """A story is known by its cleaned text, wherever it stands in the source."""
    return hash_texts(stories)[:, 0].astype(np.int64)


class Replies:
    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database, self._path = database, path
        self._spare: IO[bytes] | None = None

    @contextmanager
    def keeping_room(self, replies: int) -> Iterator[None]:
        """If the disk fills up, `add` raises a TopkError, but still stores this many more."""
        with tempfile.TemporaryFile(dir=self._path.parent) as self._spare:
            # Random, since a file system may store zeros in no room.
            self._spare.writelines(os.urandom(_BYTES_A_REPLY) for _ in range(replies))
            self._spare.flush()
            yield

    def add(self, context: str, story: int, attempt: int, reply: Reply) -> bool:
        """False if that request has a reply already, which stays. Only a rejection gives way."""
        row = context, story, attempt, *reply
        try:
            return self._database.execute(_ADD, row).rowcount == 1
        except sqlite3.OperationalError as error:
            if self._spare:
                self._spare.close()
                self._database.execute("PRAGMA wal_autocheckpoint = 0")  # it would take the room
                self._database.execute(_ADD, row)
            raise _unusable(self._path, error) from None

    def to(self, context: str, story: int) -> list[Reply]:
        """From the first attempt, as far as none is missing."""
        rows = self._database.execute(
            "SELECT attempt, text, finish, prompt_tokens, completion_tokens FROM replies "
            "WHERE context = ? AND story = ? ORDER BY attempt",
            (context, story),
        )
        return [Reply(*row[1:]) for attempt, row in enumerate(rows, 1) if row[0] == attempt]

    def stories(self, context: str) -> Array:
        """The keys of those that have been sent, sorted."""
        query = "SELECT DISTINCT story FROM replies WHERE context = ? ORDER BY story"
        return np.fromiter((row[0] for row in self._database.execute(query, (context,))), np.int64)

    def contexts(self) -> dict[str, int]:
        """Each with the number of its stories, the largest first."""
        query = "SELECT context, count(DISTINCT story) FROM replies GROUP BY 1 ORDER BY 2 DESC, 1"
        return dict(self._database.execute(query))


@contextmanager
def open_replies(folder: Path) -> Iterator[Replies]:
    path = folder / DATABASE
    path.parent.mkdir(exist_ok=True)
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.executescript(_SET_UP)
            yield Replies(database, path)
    except sqlite3.DatabaseError as error:
        raise _unusable(path, error) from None


def _unusable(path: Path, error: sqlite3.DatabaseError) -> TopkError:
    return TopkError(
        f"Cannot use the replies in {path}: {error}.\n"
        "If the disk is full, free some space and run again. The stored replies are kept."
    )
