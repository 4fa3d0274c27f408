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
from topk_assets.sources import formats, splits
from topk_assets.sources.card import CARD_NAME, parse_card
from topk_assets.sources.files import Listing, hash_bytes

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


def list_local(source: str) -> Listing:
    path = Path(os.path.expanduser(source))
    with reporting_os_errors(path):
        if path.is_dir():
            return _list_folder(path)
        if path.exists():
            if not formats.is_readable(path.name):
                raise TopkError(
                    f"{path} is not in a format that can be read.\n"
                    f"Convert or rename it: the formats read are {formats.READABLE}."
                )
            return Listing([LocalFile.at(path.parent, path.name)])
        if glob.has_magic(source):
            return _list_glob(path)
    raise TopkError(
        f"The source {source} does not exist (looked for {path.absolute()}).\n"
        "Give a file, a folder, a glob, or a Hub dataset as owner/name."
    )


def _list_folder(folder: Path) -> Listing:
    if _is_output(folder):
        raise TopkError(
            f"{folder} is the output of a build (it holds {OUTPUT_MARKER}), not a source.\n"
            "Keep the source apart from `out`, or name the data files themselves."
        )
    readme = folder / CARD_NAME
    card = parse_card(readme.read_bytes() if readme.is_file() else b"", str(folder))
    found = list(_walk(folder))
    names, skipped = splits.training_files((n for n in found if n[-1] != "/"), card, str(folder))
    links = [name for name in found if name[-1] == "/"]
    files = [LocalFile.at(folder, name) for name in names]
    return Listing(files, sorted(skipped + links), license=card.license)


def _walk(folder: Path, prefix: str = "") -> Iterator[str]:
    """Relative paths of files. A linked folder, which `datasets` does not enter, ends in `/`."""
    for path in folder.iterdir():
        if not path.is_dir():
            yield prefix + path.name
        elif not (splits.is_ignored_folder(path.name) or _is_output(path)):
            inner = f"{prefix}{path.name}/"
            yield from [inner] if path.is_symlink() else _walk(path, inner)


def _list_glob(pattern: Path) -> Listing:
    """A glob is taken at its word: no split is looked for in the names that it matches."""
    base = Path(*takewhile(lambda part: not glob.has_magic(part), pattern.parts))
    matches = glob.glob(str(pattern.relative_to(base)), root_dir=base, recursive=True)
    names = sorted(
        path.as_posix()
        for path in set(map(Path, matches))
        if not (base / path).is_dir()
        and not splits.is_ignored_file(path.name)
        and not any(_is_output(base / parent) for parent in path.parents)
    )
    if not names:
        raise TopkError(
            f"No file matches {pattern} (looked in {base.absolute()}).\n"
            "Check the pattern. `**/` searches subfolders; hidden files and outputs are left out."
        )
    files = [LocalFile.at(base, name) for name in names if formats.is_readable(name)]
    if not files:
        raise splits.no_data_files(str(pattern), names)
    return Listing(files, [name for name in names if not formats.is_readable(name)])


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
