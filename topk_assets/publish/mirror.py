"""A copy of a build in another place, and reading it back.

A copy that has anything to do takes these steps, and the next one completes it if it is cut short.

1. Write `.topk/unfinished`. While that exists, a mirror that is opened as a folder is refused.
2. Note in `.topk/mirror.json` that the copy is unfinished, and each file's old and new SHA-256.
   Readers of a URL go by this: without the right to list a bucket, a missing file looks forbidden.
3. Copy the changed files, then delete those of ours that the build no longer has.
4. Copy the manifests, remove `.topk/unfinished`, and note each file's ETag or time and the end.

Models and scores cost hours, and the build may be on a machine that never had them. So no model
is deleted, and scores that are replaced or deleted are first copied to `earlier-scores/`.
"""

import hashlib
import logging
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path, PurePosixPath
from typing import Self

import filelock
import pydantic

from topk_assets.engine.cache import make_room, mark_used
from topk_assets.engine.errors import TopkError
from topk_assets.engine.manifest import (
    BOOKKEEPING,
    MANIFESTS,
    DamagedManifest,
    FileRecord,
    Manifest,
    digest_of,
    manifest_paths,
)
from topk_assets.engine.store import (
    EARLIER_SCORES,
    LEDGER,
    MARKER,
    STUDY,
    arms_in,
    broken_links,
    half_copied,
    is_shard,
)
from topk_assets.publish.remote import INCOMING, Remote
from topk_assets.recipe.made_from import MadeFrom

log = logging.getLogger(__name__)

_BLOCKS = re.compile(r"blocks\d\w*")
_KEPT = "models/", f"{EARLIER_SCORES}/"


class Entry(pydantic.BaseModel, frozen=True):
    records: list[FileRecord]  # the old and the new, while one replaces the other
    stamp: str | None = None  # while the file has this stamp, it is its one record


class Ledger(pydantic.BaseModel, frozen=True):
    """Which files in a mirror are ours. A file is noted here before it is written."""

    build: str
    files: dict[str, Entry]
    # Release 2 wrote none of these.
    finished: bool | None = None
    version: str | None = None
    made_from: MadeFrom | None = None

    @classmethod
    def read(cls, remote: Remote) -> Self | None:
        # With no start, s3fs first sends a HEAD request, whose refusal gives no reason.
        content = remote.read(LEDGER, start=0)
        try:
            return None if content is None else cls.model_validate_json(content)
        except pydantic.ValidationError:
            raise TopkError(
                f"{remote}/{LEDGER} is damaged, so nothing says which files a build wrote.\n"
                "Restore it, or set `mirror` to an empty place and build again."
            ) from None

    def write(self, remote: Remote) -> None:
        remote.write(LEDGER, self.model_dump_json(indent=1).encode())

    def ours(self, remote: Remote, listing: dict[str, str | None]) -> dict[str, Entry]:
        """The files that are there as we wrote them. One is read only if its stamp cannot tell."""
        found = {}
        for name in sorted(self.files.keys() & listing.keys()):
            entry, stamp = self.files[name], listing[name]
            if stamp and stamp == entry.stamp:
                found[name] = entry
            elif (record := remote.record(name)) and record in entry.records:
                found[name] = Entry(records=[record], stamp=stamp)
        return found


@dataclass(frozen=True)
class Copied:
    files: dict[str, FileRecord]  # all that the mirror now holds of ours
    sent: list[str]
    deleted: list[str]


def prepare(remote: Remote, build: str, expected: Collection[str], claimed: str) -> Ledger | None:
    """Refuse others' files in the way of the `expected` ones or matching the pattern `claimed`,
    and a new place that cannot be written."""
    ledger, _, _ = _survey(remote, build, expected, claimed)
    if not ledger:
        remote.write(MARKER, b"")
    return ledger


def copy(
    folder: Path,
    remote: Remote,
    build: str,
    made_from: MadeFrom,
    extra: Mapping[str, Path | bytes] = {},
) -> Copied:
    """`extra` are files that no manifest lists, by their names in the mirror."""
    files, manifests = _installed(folder)
    extra = {**_outdated_scores(remote, manifests), **extra}
    files = {name: _record_of(content) for name, content in extra.items()} | files
    wanted = files | manifests
    ledger, ours, is_unfinished = _survey(remote, build, wanted)
    made_from.refuse_to_replace(ledger.made_from if ledger else None, remote, "mirror")
    ledger_of = partial(
        Ledger, build=build, version=metadata.version("topk_assets"), made_from=made_from
    )
    sent = [name for name in wanted if name not in ours or ours[name].records != [wanted[name]]]
    deleted = sorted(name for name in ours.keys() - wanted.keys() if not name.startswith(_KEPT))
    for name in (name for name in sent if name not in extra):
        difference = wanted[name].difference(folder / name)
        if difference:
            raise TopkError(
                f"{folder / name} {difference}, so it cannot be mirrored.\n"
                "Build the asset that it belongs to again."
            )

    if sent or deleted:
        remote.write(MARKER, b"")
        for name in sent:
            earlier = ours[name].records if name in ours else []
            ours[name] = Entry(records=[*earlier, wanted[name]])
        ledger_of(files=ours, finished=False).write(remote)
        log.info("Copying %d file(s) to %s", len(sent), remote)
        for name in (name for name in sent if name in files):
            remote.write(name, extra.get(name, folder / name))
        for name in deleted:
            remote.delete(name)
            del ours[name]
            log.info("Deleted %s/%s", remote, name)
        for name in (name for name in sent if name in manifests):
            remote.write(name, folder / name)
        stamps = remote.listing()
        ours |= {name: Entry(records=[wanted[name]], stamp=stamps.get(name)) for name in sent}
    if sent or deleted or is_unfinished:
        remote.delete(MARKER)
    final = ledger_of(files=ours, finished=True)
    if not ledger or final.model_dump() != ledger.model_dump():
        final.write(remote)
    return Copied(wanted, sent, deleted)


def _outdated_scores(remote: Remote, coming: Mapping[str, FileRecord]) -> dict[str, bytes]:
    """The mirror's scores and list of models, under their new names, if other scores come."""
    scores, models = (f"{MANIFESTS}/{name}.json" for name in ("scores", "model"))
    ledger = Ledger.read(remote)
    if not (ledger and scores in ledger.files):
        return {}
    there = {name: content for name in (scores, models) if (content := remote.read(name))}
    if scores not in there or _record_of(there[scores]) == coming.get(scores):
        return {}
    old = [Manifest.parse(content, f"{remote}/{name}") for name, content in there.items()]
    return {
        f"{EARLIER_SCORES}/{old[0].fingerprint[:8]}/{name}": content
        for manifest in old
        for name, record in manifest.files.items()
        # A copy that was cut short may have kept a file already, and then replaced it.
        if (content := remote.read(name)) is not None and _record_of(content) == record
    }


def _record_of(content: Path | bytes) -> FileRecord:
    if isinstance(content, Path):
        return FileRecord.of(content)
    return FileRecord(size=len(content), sha256=hashlib.sha256(content).hexdigest())


def _installed(folder: Path) -> tuple[dict[str, FileRecord], dict[str, FileRecord]]:
    """The files of every artifact in place, and their manifests."""
    files, manifests = dict[str, FileRecord](), dict[str, FileRecord]()
    for path in manifest_paths(folder).values():
        files |= Manifest.read(path).files
        manifests[path.relative_to(folder).as_posix()] = FileRecord.of(path)
    return files, manifests


def _survey(
    remote: Remote, build: str, wanted: Collection[str], claimed: str = ""
) -> tuple[Ledger | None, dict[str, Entry], bool]:
    """The ledger, the files that are ours, and whether the last copy is unfinished."""
    ledger, listing = Ledger.read(remote), remote.listing()
    if ledger and ledger.build != build:
        raise TopkError(
            f"{remote} is the mirror of {ledger.build}, which {build} would replace.\n"
            "Give each build a `mirror` of its own, or empty that one."
        )
    ours = ledger.ours(remote, listing) if ledger else {}
    taken = {*wanted, *(str(folder) for name in wanted for folder in PurePosixPath(name).parents)}

    def is_in_the_way(name: str) -> bool:
        if name.endswith("/"):
            return name[:-1] in wanted
        is_read_with_ours = is_shard(name) or name.startswith(f"{BOOKKEEPING}/")
        return is_read_with_ours or name in taken or bool(re.fullmatch(claimed, name))

    others = listing.keys() - ours.keys() - {LEDGER, MARKER, INCOMING}
    blocking = sorted(filter(is_in_the_way, others))
    if blocking:
        first, more = blocking[0], f" (and {len(blocking) - 1:,} more)" if blocking[1:] else ""
        was_ours = ledger and first in ledger.files
        why = "it is not as it was copied" if was_ours else "nothing says that a mirror wrote it"
        raise TopkError(
            f"{remote}/{first}{more} is in the way: {why}.\n"
            "Move it away, or set `mirror` (or --mirror) to another place."
        )
    return ledger, ours, MARKER in listing


def verify(url: str) -> tuple[int, list[str]]:
    """As `store.verify`. Every file is read through, and none is kept."""
    remote, ledger, _ = _open(url)
    return _verify(remote, ledger)


def _verify(remote: Remote, ledger: Ledger) -> tuple[int, list[str]]:
    problems, manifests = [], {}
    for name in _artifacts(ledger):
        try:
            manifests[name] = _manifest(remote, name)
        except DamagedManifest:
            problems.append(f"{MANIFESTS}/{name}.json is missing or damaged")
    files = {name: record for each in manifests.values() for name, record in each.files.items()}
    for name, record in files.items():
        difference = _difference(record, remote.record(name))
        if difference:
            problems.append(f"{name} {difference}")
    problems += broken_links(manifests)
    strays = filter(is_shard, remote.listing().keys() - files.keys())
    problems += [f"{name} is in no manifest" for name in sorted(strays)]
    checked, found = verify_kept(remote)
    checked, problems = checked + len(files), problems + found
    if "study" in manifests and not problems:
        for arm in arms_in(remote.read(STUDY) or b""):
            is_there = Ledger.read(remote / arm)
            count, found = _verify(remote / arm, is_there) if is_there else (0, ["is missing"])
            checked, problems = checked + count, problems + [f"{arm}: {each}" for each in found]
    _require_finished(remote, Ledger.read(remote))  # a copy may have begun meanwhile
    return checked, problems


def verify_kept(remote: Remote) -> tuple[int, list[str]]:
    """The models and earlier scores, which only the ledger lists."""
    ledger = Ledger.read(remote)
    kept = {n: e for n, e in (ledger.files if ledger else {}).items() if n.startswith(_KEPT)}
    found = {
        name: _difference(each.records[-1], remote.record(name)) for name, each in kept.items()
    }
    return len(kept), [f"{name} {difference}" for name, difference in found.items() if difference]


def fetch_blocks(url: str, cache: Path) -> Path:
    """The folder's place in `cache`. Named by content, it is never stale."""
    remote, ledger, name = _open(url)
    if "study" in _artifacts(ledger):
        raise TopkError(f"{remote} is the mirror of a study. Give an arm's, as {remote}/<arm>.")
    offered = [each for each in _artifacts(ledger) if _BLOCKS.fullmatch(each)]
    if not name and len(offered) == 1:
        name = offered[0]
    if name not in offered:
        listed = "".join(f"\n  {remote}/{each}" for each in offered)
        raise TopkError(f"Give one of the {len(offered)} blocks folder(s) of {remote}:{listed}")
    files = _manifest(remote, name).files
    _require_finished(remote, Ledger.read(remote))
    home, size = cache / "mirrors" / digest_of(files), sum(f.size for f in files.values())
    # The other files are small and stay, since a run may want the tokenizer when it ends.
    evictable = [home / file for file in files if file.endswith(".parquet")] + [home / "partial"]
    try:
        lacking = [file for file, record in files.items() if record.difference(home / file)]
        if lacking:
            home.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(home / "lock"):
                make_room(cache, home.name, evictable, size)
                for file in lacking:
                    if files[file].difference(home / file):  # another rank may have held the lock
                        _download(remote, file, files[file], home)
        mark_used(cache, home.name, evictable)
    except OSError as error:
        raise TopkError(
            f"Cannot keep {remote}/{name} in {cache}: {error.strerror}.\n"
            f"Set TOPK_CACHE to a writable folder with {size / 1e6:,.1f} MB free."
        ) from None
    return home / name


def _download(remote: Remote, file: str, record: FileRecord, home: Path) -> None:
    place, partial = home / file, home / "partial"
    if place.exists():
        log.warning("%s is damaged, and will be replaced.", place)
    log.info("Fetching %s/%s", remote, file)
    try:
        with partial.open("wb") as copy:
            found = remote.record(file, copy)
        difference = _difference(record, found)
        if difference:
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
