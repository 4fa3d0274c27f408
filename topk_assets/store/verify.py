"""Compare a folder with its manifests, changing nothing."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from topk_assets.errors import TopkError
from topk_assets.store.folder import UNFINISHED
from topk_assets.store.manifest import BOOKKEEPING, DamagedManifest, Manifest, manifest_paths


def verify(folder: Path, *, by_size: bool = False) -> tuple[int, list[str]]:
    """The number of files checked, and one line for each thing that is wrong.

    Given a folder inside a build, such as its blocks, this checks the whole build. `by_size`
    reads no file but the manifests.
    """
    root = _find_root(folder)
    problems, manifests = [], {}
    for name, path in manifest_paths(root).items():
        try:
            manifests[name] = Manifest.read(path)
        except DamagedManifest:
            problems.append(f"{path.relative_to(root)} is damaged")
    for manifest in manifests.values():
        problems += _differences(root, manifest, manifests, by_size)
    problems += [f"{file} is in no manifest" for file in find_strays(root, manifests.values())]
    # Last, so that a build that began to install meanwhile is noticed too.
    if (root / BOOKKEEPING / UNFINISHED).exists():
        problems.insert(0, "the last build did not finish")
    return sum(len(manifest.files) for manifest in manifests.values()), problems


def find_strays(root: Path, manifests: Iterable[Manifest]) -> list[str]:
    """Shards that no manifest lists, but that a reader's `train-*.parquet` would take."""
    listed = {file for manifest in manifests for file in manifest.files}
    shards = (
        path.relative_to(root).as_posix()
        for folder in ("data", "blocks[0-9]*")
        for split in ("train", "validation")
        for path in root.glob(f"{folder}/{split}-*.parquet")
    )
    return sorted(set(shards) - listed)


def _find_root(folder: Path) -> Path:
    if not folder.is_dir():
        raise TopkError(f"{folder} is not a folder. Give the `out` folder of a build.")
    if manifest_paths(folder):
        return folder
    parent, name = folder.absolute().parent, folder.absolute().name
    if (around := manifest_paths(parent)) and name in (*around, "data"):
        return parent
    raise TopkError(f"{folder} holds no manifests. Give the `out` folder of a build.")


def _differences(
    root: Path, manifest: Manifest, manifests: dict[str, Manifest], by_size: bool
) -> Iterator[str]:
    for file, record in manifest.files.items():
        if difference := record.difference(root / file, by_size=by_size):
            yield f"{file} {difference}"
    for name, fingerprint in manifest.inputs.items():
        if name not in manifests:
            yield f"{manifest.name} was built from {name}, which has no readable manifest"
        elif manifests[name].fingerprint != fingerprint:
            yield f"{manifest.name} was built from another version of {name}"
