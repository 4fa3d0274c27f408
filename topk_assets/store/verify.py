"""Compare a folder with its manifests, changing nothing."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pydantic

from topk_assets.errors import TopkError
from topk_assets.store.folder import UNFINISHED
from topk_assets.store.json_files import read_json
from topk_assets.store.manifest import (
    BOOKKEEPING,
    ArtifactName,
    DamagedManifest,
    Manifest,
    manifest_paths,
)

MARKER = f"{BOOKKEEPING}/{UNFINISHED}"
LEDGER = f"{BOOKKEEPING}/mirror.json"  # only a mirror has one
STUDY = "study.json"
_SHARD = re.compile(r"(data|blocks[0-9][^/]*)/(train|validation)-[^/]*\.parquet")


class _Arm(pydantic.BaseModel):
    name: ArtifactName = pydantic.Field(max_length=255)


class _Study(pydantic.BaseModel):
    arms: list[_Arm] = pydantic.Field(min_length=1)


def arms_of(study: Path) -> list[str]:
    """The smallest k comes first."""
    return [arm.name for arm in read_json(study / STUDY, _Study, "Build the study again.").arms]


def verify(folder: Path, *, by_size: bool = False) -> tuple[int, list[str]]:
    """The number of files checked, and one line for each thing that is wrong.

    Given a folder inside a build, such as its blocks, this checks the whole build, and given a
    study, all its arms. `by_size` reads no file but the manifests.
    """
    refuse_half_copied(folder)
    root = _find_root(folder)
    problems, manifests = [], {}
    for name, path in manifest_paths(root).items():
        try:
            manifests[name] = Manifest.read(path)
        except DamagedManifest:
            problems.append(f"{path.relative_to(root)} is damaged")
    for manifest in manifests.values():
        for file, record in manifest.files.items():
            if difference := record.difference(root / file, by_size=by_size):
                problems.append(f"{file} {difference}")
    problems += broken_links(manifests)
    problems += [f"{file} is in no manifest" for file in find_strays(root, manifests.values())]
    # Last, so that a build that began to install meanwhile is noticed too.
    if (root / MARKER).exists():
        problems.insert(0, "the last build did not finish")
    checked = sum(len(manifest.files) for manifest in manifests.values())
    if "study" in manifests and not problems:
        for arm in arms_of(root):
            is_there = bool(manifest_paths(root / arm))
            count, found = verify(root / arm, by_size=by_size) if is_there else (0, ["is missing"])
            checked, problems = checked + count, problems + [f"{arm}: {each}" for each in found]
    return checked, problems


def find_strays(root: Path, manifests: Iterable[Manifest]) -> list[str]:
    """Shards that no manifest lists."""
    listed = {file for manifest in manifests for file in manifest.files}
    found = {
        path.relative_to(root).as_posix()
        for folder in ("data", "blocks[0-9]*")
        for path in root.glob(f"{folder}/*.parquet")
    }
    return sorted(filter(is_shard, found - listed))


def is_shard(file: str) -> bool:
    """Whether a reader's `train-*.parquet` or `validation-*.parquet` would take it."""
    return bool(_SHARD.fullmatch(file))


def broken_links(manifests: dict[str, Manifest]) -> Iterator[str]:
    for manifest in manifests.values():
        for name, fingerprint in manifest.inputs.items():
            if name not in manifests:
                yield f"{manifest.name} was built from {name}, which has no readable manifest"
            elif manifests[name].fingerprint != fingerprint:
                yield f"{manifest.name} was built from another version of {name}"


def refuse_half_copied(folder: Path) -> None:
    """For a folder that may be a mirror, or be directly inside one."""
    for root in (folder, Path(os.path.realpath(folder)).parent):
        if os.path.exists(root / LEDGER) and os.path.exists(root / MARKER):
            raise half_copied(str(root))
        if os.path.exists(root / BOOKKEEPING):
            break


def half_copied(mirror: str) -> TopkError:
    return TopkError(
        f"The copy to {mirror} is under way, or was interrupted.\n"
        "Wait for it to end, or run the build again to complete it."
    )


def _find_root(folder: Path) -> Path:
    if not folder.is_dir():
        raise TopkError(f"{folder} is not a folder. Give the `out` folder of a build.")
    if manifest_paths(folder):
        return folder
    parent, name = folder.absolute().parent, folder.absolute().name
    if (around := manifest_paths(parent)) and name in (*around, "data"):
        return parent
    raise TopkError(f"{folder} holds no manifests. Give the `out` folder of a build.")
