"""Bring a mirror up to date with an output folder. It can be cut short anywhere."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path, PurePosixPath

from topk_assets.errors import TopkError
from topk_assets.mirror.ledger import Entry, Ledger
from topk_assets.mirror.remote import INCOMING, Remote
from topk_assets.recipe.made_from import MadeFrom
from topk_assets.store.manifest import BOOKKEEPING, FileRecord, Manifest, manifest_paths
from topk_assets.store.verify import LEDGER, MARKER, is_shard

log = logging.getLogger(__name__)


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


def copy(folder: Path, remote: Remote, build: str, made_from: MadeFrom) -> Copied:
    files, manifests = _installed(folder)
    wanted = files | manifests
    ledger, ours, is_unfinished = _survey(remote, build, wanted)
    made_from.refuse_to_replace(ledger.made_from if ledger else None, remote, "mirror")
    noted = partial(
        Ledger, build=build, version=metadata.version("topk_assets"), made_from=made_from
    )
    sent = [name for name in wanted if name not in ours or ours[name].records != [wanted[name]]]
    deleted = sorted(ours.keys() - wanted.keys())
    for name in sent:
        if difference := wanted[name].difference(folder / name):
            raise TopkError(
                f"{folder / name} {difference}, so it cannot be mirrored.\n"
                "Build the asset that it belongs to again."
            )

    if sent or deleted:
        remote.write(MARKER, b"")
        for name in sent:
            ours[name] = Entry(
                records=[*(ours[name].records if name in ours else ()), wanted[name]]
            )
        noted(files=ours, finished=False).write(remote)
        log.info("Copying %d file(s) to %s", len(sent), remote)
        for name in (name for name in sent if name in files):
            remote.write(name, folder / name)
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
    final = noted(files=ours, finished=True)
    if not ledger or final.model_dump() != ledger.model_dump():
        final.write(remote)
    return Copied(wanted, sent, deleted)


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
    if blocking := sorted(filter(is_in_the_way, others)):
        first, more = blocking[0], f" (and {len(blocking) - 1:,} more)" if blocking[1:] else ""
        was_ours = ledger and first in ledger.files
        why = "it is not as it was copied" if was_ours else "nothing says that a mirror wrote it"
        raise TopkError(
            f"{remote}/{first}{more} is in the way: {why}.\n"
            "Move it away, or set `mirror` (or --mirror) to another place."
        )
    return ledger, ours, MARKER in listing
