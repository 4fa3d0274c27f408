"""Every reply that a folder has ever been given. They cost money, so nothing deletes them.

They are in one SQLite file, under the context of their request, the key of their story and the
number of their attempt. Each is committed as it arrives, so a kill loses none.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from topk_assets.engine.errors import TopkError
from topk_assets.engine.texts import Array, Texts, hash_texts
from topk_assets.stories.retelling.requests import REJECTED, Reply

FOLDER = "retellings"
DATABASE = f"{FOLDER}/replies.sqlite"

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
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, context: str, story: int, attempt: int, reply: Reply) -> bool:
        """False if that request has a reply already, which stays. Only a rejection gives way."""
        return self._database.execute(_ADD, (context, story, attempt, *reply)).rowcount == 1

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
            yield Replies(database)
    except sqlite3.DatabaseError as error:
        raise TopkError(
            f"Cannot use the replies in {path}: {error}.\n"
            "If the disk is full, free some space and run again. The stored replies are kept."
        ) from None
