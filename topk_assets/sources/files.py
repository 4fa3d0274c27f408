"""Where places (disk, the Hub) meet formats (Parquet, JSON Lines), so neither knows the other."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple, Protocol

import xxhash

from topk_assets.engine.errors import TopkError


class DataFile(Protocol):
    """One version of one file. It can be pickled, and `str()` names it in messages."""

    @property
    def name(self) -> str:
        """The path relative to the source."""

    @property
    def size(self) -> int: ...

    @property
    def stamp(self) -> object:
        """Changes if the content may have, and is known without reading it."""

    def version(self) -> str | None:
        """Names this file until it changes. None if that cannot be told, or saves no reading."""

    def open(self, share: float) -> AbstractContextManager[BinaryIO]:
        """Open it for a reader that will need about `share` (0 to 1) of it."""

    def digest(self, offset: int, content: Iterable[bytes]) -> str:
        """Identify the bytes at `offset`, consuming `content` only if there is no cheaper way."""

    def identity(self) -> str:
        """A digest of the whole content, whatever the file's path or time."""

    def check_unchanged(self) -> None:
        """Raise if the file is no longer the version that was listed."""


class RowGroup(NamedTuple):
    """The least of a Parquet file that can be read on its own."""

    position: int  # its index in the file
    offset: int
    size: int
    rows: int
    digest: str


class FirstGroups(NamedTuple):
    """The first groups of a file, and whether they are all of it."""

    groups: tuple[RowGroup, ...]
    complete: bool


class Tree(Protocol):
    """A folder or repo. Names are relative to it, and `str()` names it in messages."""

    def names(self, folder: str, *, recursive: bool) -> list[str]:
        """What is in `folder` ("" or "a/b/"), if it exists. A folder not entered ends in `/`."""

    def find(self, name: str) -> DataFile | None:
        """The file, if there is one. Free for a name that was listed."""


class Place(NamedTuple):
    """What a source's `path` leads to."""

    tree: Tree
    named: Sequence[str] | None = None  # the files, if the path is a file or glob and no folder
    folder: str = ""  # where in the tree the path points
    commit: str | None = None


@dataclass(frozen=True)
class Listing:
    """A source's files in reading order, none of them opened yet.

    `files` can be iterated many times. A huge repo is listed only as far as it is iterated.
    """

    files: Iterable[DataFile]
    validation: Iterable[DataFile] = ()
    skipped: Sequence[str] = ()  # seen, but of another split or format
    commit: str | None = None
    license: str | None = None
    credit: str | None = None
    citation: str | None = None


def hash_bytes(content: Iterable[bytes]) -> str:
    hasher = xxhash.xxh3_128()
    for chunk in content:
        hasher.update(chunk)
    return hasher.hexdigest()


def hash_values(values: Iterable[str | int]) -> str:
    return hash_bytes(f"{value!a},".encode() for value in values)


def read_span(stream: BinaryIO, offset: int, size: int, step: int = 1 << 20) -> Iterator[bytes]:
    stream.seek(offset)
    for done in range(0, size, step):
        yield stream.read(min(step, size - done))


def missing_column(file: DataFile, column: str, found: Iterable[str]) -> TopkError:
    return TopkError(
        f"{file} has no column {column!r}. Its columns: {name_some(map(repr, found), 30)}.\n"
        "Set the source's `column` to the one that holds the text."
    )


def name_some(names: Iterable[str], limit: int = 5) -> str:
    """
    >>> name_some("abcd", 2)
    'a, b and 2 more'
    """
    names = list(names)
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest or "none"
