"""What was found by reading a source's files, kept so that an unchanged file is not read again.

A finding, such as a digest, is kept under the file's `version`. They are one file of JSON in the
build's cache.

Answers that cannot change and are slow to get, kept as JSON beside the Hub's cache.

Cached files, which appear whole or not at all. Most start with a checksum of the rest.

Where places (disk, the Hub) meet formats (Parquet, JSON Lines), so neither knows the other.
"""

import json
import logging
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol, TypeVar

import xxhash

from topk_assets.engine.errors import TopkError
from topk_assets.engine.manifest import Shape, read_json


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


_CHECKSUM_BYTES = 32


def write_whole(path: Path, *parts: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{uuid.uuid4().hex}")
    with aside.open("wb") as file:
        file.writelines(parts)
    aside.replace(path)


def write_checked(path: Path, *parts: bytes) -> None:
    write_whole(path, hash_bytes(parts).encode(), *parts)


def read_checked(path: Path) -> bytes | None:
    """None if it is missing or damaged, so that it is made again."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        checksum, content = file.read(_CHECKSUM_BYTES), file.read()
    return content if checksum == hash_bytes([content]).encode() else None


_log = logging.getLogger(__name__)


def remembered(
    kind: str,
    shape: type[Shape],
    question: Iterable[str | int],
    ask: Callable[[], Shape],
    *,
    anew: bool = False,
) -> Shape:
    from huggingface_hub.constants import HF_ASSETS_CACHE

    path = Path(HF_ASSETS_CACHE, "topk_assets", kind, f"{hash_values(question)}.json")
    if path.exists() and not anew:
        return read_cached(path, shape)
    answer = ask()
    try:
        write_whole(path, json.dumps(answer, default=dict).encode())
    except OSError as error:
        _log.warning("The source's %s are not kept for offline builds and reruns: %s", kind, error)
    return answer


def read_cached(path: Path, shape: type[Shape]) -> Shape:
    return read_json(path, shape, f"It is a cached file about the source. Delete {path}")


Found = TypeVar("Found")


class Findings:
    def __init__(self, path: Path | None = None) -> None:
        """Without a path, nothing is kept."""
        self._path, self._is_saved = path, True
        stored = read_checked(path) if path else None
        self._by_version: dict[str, dict[str, Any]] = json.loads(stored) if stored else {}

    def of(self, file: DataFile, question: str, read: Callable[[], Found]) -> Found:
        """What `read` returns, or once returned. That comes back as JSON has it."""
        if not (self._path and (version := file.version())):
            return read()
        if question not in (known := self._by_version.setdefault(version, {})):
            known[question], self._is_saved = read(), False
        found: Found = known[question]
        return found

    def save(self, files: Iterable[DataFile]) -> None:
        """For the holder of the folder's lock. Findings on other files or versions are dropped."""
        if self._is_saved or not self._path:
            return
        current = {file.version() for file in files}
        kept = {version: found for version, found in self._by_version.items() if version in current}
        write_checked(self._path, json.dumps(kept).encode())
        self._is_saved = True
