"""Check a mirror, or fetch one of its blocks folders."""

import logging
import re
from pathlib import Path, PurePosixPath

import filelock

from topk_assets.errors import TopkError
from topk_assets.mirror.ledger import Ledger
from topk_assets.mirror.remote import Remote
from topk_assets.store.cache_space import Claim
from topk_assets.store.manifest import (
    MANIFESTS,
    DamagedManifest,
    FileRecord,
    Manifest,
    digest_of,
)
from topk_assets.store.verify import MARKER, broken_links, half_copied, is_shard

log = logging.getLogger(__name__)

_BLOCKS = re.compile(r"blocks\d\w*")


def verify(url: str) -> tuple[int, list[str]]:
    """As `store.verify`. Every file is read through, and none is kept."""
    remote, ledger, _ = _open(url)
    problems, manifests = [], {}
    for name in _artifacts(ledger):
        try:
            manifests[name] = _manifest(remote, name)
        except DamagedManifest:
            problems.append(f"{MANIFESTS}/{name}.json is missing or damaged")
    files = {name: record for each in manifests.values() for name, record in each.files.items()}
    for name, record in files.items():
        if difference := _difference(record, remote.record(name)):
            problems.append(f"{name} {difference}")
    problems += broken_links(manifests)
    strays = filter(is_shard, remote.listing().keys() - files.keys())
    problems += [f"{name} is in no manifest" for name in sorted(strays)]
    _require_finished(remote, Ledger.read(remote))  # a copy may have begun meanwhile
    return len(files), problems


def fetch_blocks(url: str, cache: Path) -> tuple[Path, Claim]:
    """The folder's place in `cache`, and a claim on it. Named by content, it is never stale."""
    remote, ledger, name = _open(url)
    offered = [*filter(_BLOCKS.fullmatch, _artifacts(ledger))]
    if not name and len(offered) == 1:
        name = offered[0]
    if name not in offered:
        listed = "".join(f"\n  {remote}/{each}" for each in offered)
        raise TopkError(f"Give one of the {len(offered)} blocks folder(s) of {remote}:{listed}")
    files = _manifest(remote, name).files
    _require_finished(remote, Ledger.read(remote))
    home, size = cache / "mirrors" / digest_of(files), sum(f.size for f in files.values())
    try:
        claim = Claim(cache, home.name, [home / file for file in (*files, "lock", "partial")])
        if lacking := [file for file, record in files.items() if record.difference(home / file)]:
            home.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(home / "lock"):
                claim.reserve(size)
                for file in lacking:
                    if files[file].difference(home / file):  # another rank may have held the lock
                        _download(remote, file, files[file], home)
        claim.record()
    except OSError as error:
        raise TopkError(
            f"Cannot keep {remote}/{name} in {cache}: {error.strerror}.\n"
            f"Set TOPK_CACHE to a writable folder with {size / 1e6:,.1f} MB free."
        ) from None
    return home / name, claim


def _download(remote: Remote, file: str, record: FileRecord, home: Path) -> None:
    place, partial = home / file, home / "partial"
    if place.exists():
        log.warning("%s is damaged, and will be replaced.", place)
    log.info("Fetching %s/%s", remote, file)
    try:
        with partial.open("wb") as copy:
            found = remote.record(file, copy)
        if difference := _difference(record, found):
            raise TopkError(
                f"{remote}/{file} {difference}.\n"
                f"If a copy is under way, wait for it. If not, run `topk verify {remote}`."
            )
        place.parent.mkdir(parents=True, exist_ok=True)
        partial.replace(place)
    finally:
        partial.unlink(missing_ok=True)


def _open(url: str) -> tuple[Remote, Ledger, str]:
    """The finished mirror at or around `url`, and the blocks folder that `url` names, if any."""
    given = Remote.at(url)
    may_be_blocks = "/" in given.root and _BLOCKS.fullmatch(given.name)  # and not a bucket
    around = [(given.parent, given.name)] if may_be_blocks else []
    for remote, name in (*around, (given, "")):
        ledger = Ledger.read(remote)
        _require_finished(remote, ledger)
        if ledger:
            return remote, ledger, name
    raise TopkError(
        f"{given} is not a mirror, or a blocks folder of one.\n"
        "Check the URL. `topk build --mirror URL` makes one."
    )


def _require_finished(remote: Remote, ledger: Ledger | None) -> None:
    finished = ledger.finished if ledger else None
    if finished is False or (finished is None and remote.read(MARKER) is not None):
        raise half_copied(str(remote))


def _artifacts(ledger: Ledger) -> list[str]:
    return sorted(PurePosixPath(f).stem for f in ledger.files if f.startswith(f"{MANIFESTS}/"))


def _manifest(remote: Remote, name: str) -> Manifest:
    file = f"{MANIFESTS}/{name}.json"
    try:
        return Manifest.parse(remote.read(file) or b"", f"{remote}/{file}")
    except DamagedManifest:
        raise DamagedManifest(
            f"{remote}/{file} is missing or damaged.\nDelete it, and run the build again."
        ) from None


def _difference(record: FileRecord, found: FileRecord | None) -> str | None:
    if found is None:
        return "is missing"
    return None if found == record else "has changed (its SHA-256 differs)"
