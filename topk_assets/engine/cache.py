"""Keeps the loaders' cache under its limit, by deleting what was used longest ago.

Nothing is locked: a loader's mapping outlives its file, and an entry that was used in the last hour
is spared for the ranks that are about to open it. An entry's receipt proves which files we wrote,
and its mtime is the last use. No other file is counted or deleted.
"""

import logging
import math
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import pydantic

from topk_assets.engine.errors import TopkError
from topk_assets.engine.paths import local_path, write_whole

log = logging.getLogger(__name__)

_USUAL_GB = 50
_SPARED_SECONDS = 3600

_Stamp = tuple[int, int]  # a file's size and time


class _Receipt(pydantic.BaseModel):
    format: Literal["cache-receipt-v1"]
    files: dict[str, _Stamp | None]  # by path in the cache; None while we are writing it


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "topk_assets"
    return local_path(os.environ.get("TOPK_CACHE") or default).resolve()


def make_room(cache: Path, entry: str, paths: Iterable[Path], size: int) -> None:
    """Call before writing `size` bytes. `paths` are all that a killed process may leave."""
    limit = _limit()
    _write_receipt(cache, entry, dict.fromkeys(paths))
    others = {path: _proven(path) for path in cache.glob("receipts/*.json") if path.stem != entry}
    total = size + sum(sum(files.values()) for files in others.values())
    for receipt in sorted(others, key=lambda path: _stamp(path)[1]):
        if total <= limit or time.time() - _stamp(receipt)[1] / 1e9 < _SPARED_SECONDS:
            break
        try:
            for path, freed in others[receipt].items():
                log.info("Deleting %s, to keep the cache under TOPK_CACHE_GB.", path)
                path.unlink(missing_ok=True)
                total -= freed
            if others[receipt]:  # or it may be no receipt of ours
                receipt.unlink(missing_ok=True)
        except PermissionError as error:
            log.warning("Cannot evict %s: %s.", error.filename, error.strerror)
    if total > limit:
        log.warning(
            "%s will hold %.3g GB, which is above TOPK_CACHE_GB. Nothing more can be evicted.",
            cache,
            total / 1e9,
        )


def mark_used(cache: Path, entry: str, paths: Iterable[Path]) -> None:
    """Call once the files are known to be ours and whole. A read-only cache is left alone."""
    receipts = cache / "receipts"
    if os.access(receipts if receipts.exists() else cache, os.W_OK):
        _write_receipt(cache, entry, {path: _stamp(path) for path in paths if path.exists()})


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


def _write_receipt(cache: Path, entry: str, stamps: dict[Path, _Stamp | None]) -> None:
    files = {str(path.relative_to(cache)): stamp for path, stamp in stamps.items()}
    receipt = _Receipt(format="cache-receipt-v1", files=files)
    write_whole(cache / "receipts" / f"{entry}.json", receipt.model_dump_json().encode())


def _proven(receipt: Path) -> dict[Path, int]:
    """The size of each file that is in the cache, and still as we left it."""
    try:
        files = _Receipt.model_validate_json(receipt.read_bytes()).files
    except (FileNotFoundError, PermissionError, pydantic.ValidationError):
        return {}  # just evicted, another user's, or no receipt at all
    sizes = {}
    for name, stamp in files.items():
        path = receipt.parents[1] / name
        is_inside = not Path(name).is_absolute() and ".." not in Path(name).parts
        is_plain_file = os.path.isfile(path) and not path.is_symlink()
        if is_inside and is_plain_file and stamp in (None, _stamp(path)):
            sizes[path] = _stamp(path)[0]
    return sizes


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except FileNotFoundError:  # another process may evict or rename it at any time
        return 0, 0
    return status.st_size, status.st_mtime_ns
