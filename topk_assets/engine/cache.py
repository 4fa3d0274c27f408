"""Keeps the loaders' cache under its limit, by deleting what was used longest ago.

Each entry has a receipt, which lists the files that we wrote for it. Nothing else is counted or
deleted. Whoever uses an entry holds a shared `flock` on its receipt, and deleting takes an
exclusive one, so the system lets go of it however a process ends.
"""

import fcntl
import logging
import math
import os
import weakref
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

import pydantic

from topk_assets.engine.errors import TopkError
from topk_assets.engine.paths import local_path

log = logging.getLogger(__name__)

_USUAL_GB = 50
_RECEIPTS = "receipts"
_FORMAT = "cache-receipt-v1"


class _Receipt(pydantic.BaseModel):
    format: str
    # By its path in the cache, each file's size and time, or None while we are writing it.
    files: dict[str, tuple[int, int] | None]


class Claim:
    """An entry, which no process evicts for as long as this object or a forked copy of it lives."""

    def __init__(self, cache: Path, name: str, paths: Iterable[Path]) -> None:
        """`paths` are all that writing the entry may leave behind."""
        self._cache, self._paths, self._limit = cache, list(paths), _limit()
        self._receipt = cache / _RECEIPTS / f"{name}.json"
        self._is_writable = _may_write(self._receipt)
        if not (self._is_writable or self._receipt.exists()):
            return  # a read-only cache: without a receipt, nothing evicts the entry
        self._receipt.parent.mkdir(parents=True, exist_ok=True)
        flags = os.O_RDWR | os.O_CREAT if self._is_writable else os.O_RDONLY
        while True:
            self._handle = os.open(self._receipt, flags, 0o666)
            close = weakref.finalize(self, os.close, self._handle)
            fcntl.flock(self._handle, fcntl.LOCK_SH)
            if _is_still(self._receipt, self._handle):
                return
            close()  # it was evicted while we waited

    def reserve(self, size: int) -> None:
        """Before writing `size` bytes. What a killed process leaves can then be evicted too."""
        self._write(dict.fromkeys(self._paths))
        others = {path: _size(path) for path in self._receipt.parent.glob("*.json")}
        others.pop(self._receipt, None)
        total = size + sum(others.values())
        for receipt in sorted(others, key=lambda path: _stamp(path)[1]):
            if total > self._limit and _evict(receipt):
                total -= others[receipt]
        if total > self._limit:
            log.warning(
                "%s will hold %.3g GB, which is above TOPK_CACHE_GB. Nothing more can be evicted.",
                self._cache,
                total / 1e9,
            )

    def record(self) -> None:
        """Once the files are known to be ours and whole. It also marks them as used just now."""
        self._write({path: _stamp(path) for path in self._paths if path.exists()})

    def _write(self, files: dict[Path, tuple[int, int] | None]) -> None:
        if self._is_writable:  # in place, since the lock is on this very file
            named = {str(path.relative_to(self._cache)): each for path, each in files.items()}
            content = _Receipt(format=_FORMAT, files=named).model_dump_json().encode()
            os.ftruncate(self._handle, os.pwrite(self._handle, content, 0))


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "topk_assets"
    return local_path(os.environ.get("TOPK_CACHE") or default).resolve()


def _limit() -> float:
    given = os.environ.get("TOPK_CACHE_GB") or _USUAL_GB
    try:
        gigabytes = float(given)
    except ValueError:
        gigabytes = math.nan
    if not gigabytes >= 0:
        raise TopkError(
            f"TOPK_CACHE_GB is {given!r}, which is not a number of gigabytes.\n"
            "Set it to one such as 50 or 0.5, or to inf for no limit."
        )
    return gigabytes * 1e9


def _evict(receipt: Path) -> bool:
    """False if the entry is in use, or is not ours to delete."""
    cache = receipt.parents[1]
    try:
        with receipt.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            paths = _proven(receipt, file.read())
            if paths is None or not _is_still(receipt, file.fileno()):
                return False
            for path in paths:
                log.info("Deleting %s, to keep the cache under TOPK_CACHE_GB.", path)
                path.unlink()
                for folder in path.relative_to(cache).parents[:-2]:
                    if not any((cache / folder).iterdir()):
                        (cache / folder).rmdir()
            receipt.unlink()
    except BlockingIOError:
        return False
    except FileNotFoundError:  # another process was first
        return not receipt.exists()
    except PermissionError as error:
        log.warning("Cannot evict %s: %s.", error.filename, error.strerror)
        return False
    return True


def _size(receipt: Path) -> int:
    try:
        content = receipt.read_bytes()
    except (FileNotFoundError, PermissionError):  # just evicted, or another user's
        return 0
    return sum(_stamp(path)[0] for path in _proven(receipt, content) or ())


def _proven(receipt: Path, content: bytes) -> list[Path] | None:
    """The files that are still as we left them. None if this is no receipt of ours."""
    try:
        read = _Receipt.model_validate_json(content)
    except pydantic.ValidationError:
        return None
    names = [*map(PurePosixPath, read.files)]
    if read.format != _FORMAT or any(name.is_absolute() or ".." in name.parts for name in names):
        return None
    files = {receipt.parents[1] / name: stamp for name, stamp in read.files.items()}
    return [
        path
        for path, stamp in files.items()
        if os.path.isfile(path) and not path.is_symlink() and stamp in (None, _stamp(path))
    ]


def _stamp(path: Path) -> tuple[int, int]:
    with suppress(FileNotFoundError):  # another process may evict or rename it at any time
        status = path.stat()
        return status.st_size, status.st_mtime_ns
    return 0, 0


def _is_still(path: Path, handle: int) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(path.stat(), os.fstat(handle))
    return False


def _may_write(path: Path) -> bool:
    return os.access(next(filter(os.path.exists, (path, *path.parents))), os.W_OK)
