"""Sources on disk: a file, a folder or a glob."""

import glob
import os
import socket
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, Self

from topk_assets.errors import TopkError
from topk_assets.paths import local_path
from topk_assets.sources.files import Place, hash_bytes, read_span
from topk_assets.sources.splits import is_ignored_file, is_ignored_folder

OUTPUT_MARKER = ".topk"


@dataclass(frozen=True)
class LocalFile:
    name: str
    path: Path
    size: int
    stamp: tuple[int, ...]

    @classmethod
    def at(cls, folder: Path, name: str) -> Self:
        path = (folder / name).absolute()
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise TopkError(f"{path} is a pipe or device, but is read twice. Save it to a file.")
        return cls(name, path, status.st_size, _stamp(status))

    def __str__(self) -> str:
        return str(self.path)

    @contextmanager
    def open(self, share: float) -> Iterator[BinaryIO]:
        try:
            self.check_unchanged()
            with reporting_os_errors(self.path), self.path.open("rb") as stream:
                yield stream
        except TopkError:
            self.check_unchanged()  # what looks like damage may be a writer at work
            raise
        self.check_unchanged()

    def digest(self, offset: int, content: Iterable[bytes]) -> str:
        return hash_bytes(content)

    def identity(self) -> str:
        with self.open(share=1) as stream:
            return hash_bytes(read_span(stream, 0, self.size))

    def check_unchanged(self) -> None:
        with reporting_os_errors(self.path):
            if not self.path.exists():
                raise TopkError(
                    f"{self} changed or was removed while it was being read, or cannot be seen "
                    f"from {socket.gethostname()}.\nEvery worker needs the source at the same path."
                )
            if _stamp(self.path.stat()) != self.stamp:
                raise TopkError(
                    f"{self} changed while it was being read.\n"
                    "Run again once nothing is writing to it."
                )


@dataclass(frozen=True)
class LocalTree:
    root: Path

    def __str__(self) -> str:
        return str(self.root)

    def names(self, folder: str, *, recursive: bool) -> list[str]:
        if folder.startswith(("/", "../")):  # a card's patterns reach only its own folder
            return []
        with reporting_os_errors(self.root / folder):
            if _is_output(self.root / folder):
                raise output_as_source(str(self.root / folder))
            return list(self._walk(folder, recursive)) if (self.root / folder).is_dir() else []

    def find(self, name: str) -> LocalFile | None:
        with reporting_os_errors(path := self.root / name):
            return LocalFile.at(self.root, name) if os.path.lexists(path) else None

    def _walk(self, folder: str, recursive: bool) -> Iterator[str]:
        """Like `datasets`, this does not enter a linked folder."""
        for path in (self.root / folder).iterdir():
            if not path.is_dir():
                yield folder + path.name
            elif not (is_ignored_folder(path.name) or _is_output(path)):
                inner = f"{folder}{path.name}/"
                is_entered = recursive and not path.is_symlink()
                yield from self._walk(inner, recursive) if is_entered else [inner]


def locate_on_disk(source: str) -> Place:
    path = local_path(source)
    with reporting_os_errors(path):
        if path.is_dir():
            return Place(LocalTree(path))
        if path.exists():
            return Place(LocalTree(path.parent), [path.name])
        if glob.has_magic(source):
            return _match_glob(path)
    raise TopkError(
        f"The source {source} does not exist (looked for {path.absolute()}).\n"
        "Give a file, a folder, a glob, a URL, an adapter, or a Hub dataset as owner/name."
    )


def output_as_source(folder: str) -> TopkError:
    return TopkError(
        f"{folder} is the output of a build (it holds {OUTPUT_MARKER}), not a source.\n"
        "Keep the source apart from `out`, or name the data files themselves."
    )


def _match_glob(pattern: Path) -> Place:
    base = Path(*takewhile(lambda part: not glob.has_magic(part), pattern.parts))
    matches = glob.glob(str(pattern.relative_to(base)), root_dir=base, recursive=True)
    names = [
        path.as_posix()
        for path in set(map(Path, matches))
        if not (base / path).is_dir()
        and not is_ignored_file(path.name)
        and not any(_is_output(base / parent) for parent in path.parents)
    ]
    return Place(LocalTree(base), names)


def _is_output(folder: Path) -> bool:
    return (folder / OUTPUT_MARKER).is_dir()


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    # The ctime catches writers that put the mtime back, such as `cp -p` and rsync.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def reporting_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TopkError(
            f"Cannot read {error.filename or path}: {error.strerror or error}.\n"
            "Check that it exists and that you may read it."
        ) from error
