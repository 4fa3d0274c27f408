"""An output folder, changed only by renames. `verify` compares one with its manifests.

An artifact moves through four places, each step one rename, so a build can die anywhere:

    .topk/scratch/<random>  being written; emptied by the next build
    .topk/pending/<name>    complete, with its manifest; reused by the next build
    .topk/installing        its files are moving into place; the next build finishes the move
    the folder itself       with .topk/manifests/<name>.json, which moves last

While the folder holds a finished build, new artifacts wait in `pending` until the run has built
everything, so a rebuild that fails leaves the old one whole.
"""

import errno
import logging
import os
import re
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path

import filelock
import pydantic

from topk_assets.engine.errors import TopkError
from topk_assets.engine.manifest import (
    BOOKKEEPING,
    ArtifactName,
    DamagedManifest,
    Draft,
    FileRecord,
    Manifest,
    manifest_paths,
    read_json,
)
from topk_assets.engine.progress import track_each

log = logging.getLogger(__name__)

UNFINISHED = "unfinished"
SET_ASIDE = "set-aside"
EARLIER_SCORES = "earlier-scores"
_MANIFEST = ".manifest.json"
_TEXT_SUFFIXES = (".md", ".json", ".html", ".txt", ".ipynb", ".metadata")  # people edit these

MARKER = f"{BOOKKEEPING}/{UNFINISHED}"
LEDGER = f"{BOOKKEEPING}/mirror.json"  # only a mirror has one
STUDY = "study.json"
_SHARD = re.compile(r"(data|blocks[0-9][^/]*)/(train|validation)-[^/]*\.parquet")


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._home = root / BOOKKEEPING
        self.cache = self._home / "cache"  # of decoded sources and token ids; it can be made again
        self._holds_finished_build = False
        # Artifacts whose files were compared with their manifests, and the folder they are in.
        self._checked: dict[str, tuple[Manifest, Path]] = {}

    @cached_property
    def _lock(self) -> filelock.BaseFileLock:
        return filelock.FileLock(self._home / "lock")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer, waiting for any other, and clear up after one that died."""
        self._home.mkdir(parents=True, exist_ok=True)
        try:
            self._lock_and_clear_up()
            yield
        finally:
            if self._lock.is_locked:
                self._clear_scratch()
                self._lock.release()

    @contextmanager
    def unlocked(self) -> Iterator[None]:
        """Within `locked`. Afterwards, every artifact is checked anew."""
        self._lock.release()
        yield
        self._checked.clear()
        self._lock_and_clear_up()

    def _lock_and_clear_up(self) -> None:
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            log.info("Another build is using %s. Waiting for it to end.", self.root)
            self._lock.acquire()
        for part in ("manifests", "pending"):
            (self._home / part).mkdir(exist_ok=True)
        self._clear_scratch()
        self._finish_installing(_read(self._home / "installing" / _MANIFEST))
        self._holds_finished_build = (
            bool(manifest_paths(self.root)) and not (self._home / UNFINISHED).exists()
        )

    def is_locked(self) -> bool | None:
        """None if there is no telling."""
        try:
            if self._home.is_dir():
                with filelock.FileLock(self._home / "lock", blocking=False):
                    pass
        except filelock.Timeout:
            return True
        except OSError as error:
            log.warning("Cannot tell whether %s is being built: %s.", self.root, error.strerror)
            return None
        return False

    def scratch(self) -> Path:
        """A new empty folder on the same disk. It is removed when the lock is released."""
        folder = self._home / "scratch" / uuid.uuid4().hex
        folder.mkdir(parents=True)
        return folder

    def current(self, name: str, fingerprint: str) -> Manifest | None:
        """The artifact's manifest, if it has this fingerprint and every file is as recorded."""
        if name in self._checked and self._checked[name][0].fingerprint == fingerprint:
            return self._checked[name][0]
        pending = self._home / "pending" / name
        for folder, path in (self.root, self._manifest_path(name)), (pending, pending / _MANIFEST):
            manifest = _read(path)
            if manifest and manifest.fingerprint == fingerprint and _intact(manifest, folder):
                if folder is pending and not self._holds_finished_build:
                    self._refuse_to_overwrite(manifest)
                self._adopt(manifest, folder)
                return manifest
        return None

    def path(self, name: str, file: str) -> Path:
        """Where a file of an artifact that `current` or `commit` returned is just now."""
        return self._checked[name][1] / file

    def redraft(self, name: str) -> Draft:
        """A current artifact as a draft again. Its files are links, so never edit one."""
        (manifest, place), folder = self._checked[name], self.scratch()
        for file in manifest.files:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(place / file, folder / file)
            except OSError:  # on another disk, or on one without links; a copy reports the rest
                shutil.copyfile(place / file, folder / file)
        return Draft(folder, dict(manifest.files), manifest.facts)

    def commit(
        self,
        name: str,
        fingerprint: str,
        inputs: dict[str, str],
        draft: Draft,
        *,
        stays_unlisted: bool = False,
    ) -> Manifest:
        manifest = Manifest(
            name=name,
            fingerprint=fingerprint,
            inputs=inputs,
            files=draft.files,
            facts=draft.facts,
            stays_unlisted=stays_unlisted,
        )
        manifest.write(draft.folder / _MANIFEST)
        self._refuse_to_overwrite(manifest)
        pending = self._home / "pending" / name
        if pending.exists():
            pending.rename(self.scratch() / "superseded")
        draft.folder.rename(pending)
        self._adopt(manifest, pending)
        return manifest

    def installed(self) -> dict[str, Manifest | None]:
        """Every artifact in place, current or not. None stands for a damaged manifest."""
        known = {name: made for name, (made, at) in self._checked.items() if at is self.root}
        paths = manifest_paths(self.root)
        return {name: known.get(name) or _read(path) for name, path in paths.items()}

    def holds(self, name: str, fingerprint: str) -> bool:
        """Whether the artifact and its files are in place. None of the files is read."""
        manifest = _read(self._manifest_path(name))
        if manifest is None or manifest.fingerprint != fingerprint:
            return False
        return all((self.root / file).exists() for file in manifest.files)

    def waiting(self) -> dict[str, Manifest]:
        """The pending artifacts that this build made or took up."""
        return {name: made for name, (made, folder) in self._checked.items() if folder != self.root}

    def install_pending(self) -> None:
        for manifest in self.waiting().values():
            self._refuse_to_overwrite(manifest)  # of all, before any file moves
        for manifest in track_each(self.waiting().values(), "moving into place", "parts"):
            self._install(manifest)

    def retire(self, names: Collection[str]) -> None:
        """Delete these artifacts, and only the files that their manifests list."""
        for name in track_each(names, "removing what is outdated", "parts"):
            self.mark_unfinished()
            if manifest := _read(self._manifest_path(name)):
                self._delete(manifest.files, manifest)
            self._manifest_path(name).unlink()

    def drop_pending(self) -> None:
        """Delete what failed builds left waiting and nothing has taken up."""
        for folder in list((self._home / "pending").iterdir()):
            folder.rename(self.scratch() / "abandoned")

    def mark_finished(self) -> None:
        (self._home / UNFINISHED).unlink(missing_ok=True)
        self._holds_finished_build = True

    def mark_unfinished(self) -> None:
        (self._home / UNFINISHED).touch()

    def _manifest_path(self, name: str) -> Path:
        return self._home / "manifests" / f"{name}.json"

    def _adopt(self, manifest: Manifest, folder: Path) -> None:
        self._checked[manifest.name] = manifest, folder
        if folder != self.root and not self._holds_finished_build:
            self._install(manifest)

    def _refuse_to_overwrite(self, manifest: Manifest) -> None:
        old, listed = _read(self._manifest_path(manifest.name)), set[str]()
        for folder in {(self.root / file).parent for file in manifest.files}:
            _require_writable(folder)
        for file, record in manifest.files.items():
            path = self.root / file
            ours = old is not None and file in old.files
            if not ours and os.path.lexists(path) and record.difference(path):
                listed = listed or self._listed_files()
                if file in listed:
                    continue  # release 2 had the validation files in the manifests of the shards
                raise TopkError(
                    f"{path} is in the way, and no manifest says that a build wrote it.\n"
                    "Move it away, or set `out` (or --out) to another folder."
                )

    def _listed_files(self) -> set[str]:
        return {file for each in filter(None, self.installed().values()) for file in each.files}

    def _install(self, manifest: Manifest) -> None:
        """After `_refuse_to_overwrite`."""
        self.mark_unfinished()
        (self._home / "pending" / manifest.name).rename(self._home / "installing")
        self._finish_installing(manifest)
        self._checked[manifest.name] = manifest, self.root

    def _finish_installing(self, new: Manifest | None) -> None:
        """Safe to repeat from any point at which it was cut short."""
        moving = self._home / "installing"
        if new:
            if old := _read(self._manifest_path(new.name)):
                self._delete(old.files.keys() - new.files.keys(), old)
            for file, record in new.files.items():
                if (moving / file).exists():
                    self._set_aside_if_edited(file, record, old.files.get(file) if old else None)
                    _move(moving / file, self.root / file)
            (moving / _MANIFEST).replace(self._manifest_path(new.name))
        if moving.exists():
            shutil.rmtree(moving)

    def _set_aside_if_edited(self, file: str, *ours: FileRecord | None) -> None:
        path = self.root / file
        if not (file.endswith(_TEXT_SUFFIXES) and path.is_file()) or FileRecord.of(path) in ours:
            return
        places = (self.root / SET_ASIDE / str(number) / file for number in count(1))
        place = next(place for place in places if not os.path.lexists(place))
        _move(path, place)
        log.warning("%s was changed after it was built. Your version is now %s", path, place)

    def _delete(self, files: Iterable[str], manifest: Manifest) -> None:
        for file in files:
            self._set_aside_if_edited(file, manifest.files[file])
            (self.root / file).unlink(missing_ok=True)
            for parent in Path(file).parents[:-1]:
                with suppress(OSError):  # rmdir takes only an empty folder, which is the point
                    (self.root / parent).rmdir()

    def _clear_scratch(self) -> None:
        # A dead build's worker may still be writing here; what is left goes the next time.
        shutil.rmtree(self._home / "scratch", ignore_errors=True)


def _require_writable(folder: Path) -> None:
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        link = f" (a link to {os.readlink(nearest)})" if nearest.is_symlink() else ""
        raise TopkError(
            f"{nearest}{link} is not a folder that can be written.\n"
            "Mend or move it, or set `out` (or --out) to another folder."
        )


def _move(file: Path, place: Path) -> None:
    """`place` is whole at every moment, also behind a link to another disk."""
    place.parent.mkdir(parents=True, exist_ok=True)
    try:
        file.replace(place)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        aside = place.with_name(f".{place.name}.topk")
        shutil.copyfile(file, aside)
        aside.replace(place)
        file.unlink()


def _read(path: Path) -> Manifest | None:
    try:
        return Manifest.read(path) if path.exists() else None
    except DamagedManifest:
        log.warning("%s is damaged, so its files count as outdated.", path)
        return None


def _intact(manifest: Manifest, folder: Path) -> bool:
    for file, record in manifest.files.items():
        if difference := record.difference(folder / file):
            log.warning("%s %s, so %s is outdated.", folder / file, difference, manifest.name)
            return False
    return True


class _Arm(pydantic.BaseModel):
    name: ArtifactName = pydantic.Field(max_length=255)


class _Study(pydantic.BaseModel):
    arms: list[_Arm] = pydantic.Field(min_length=1)


def arms_of(study: Path) -> list[str]:
    """The smallest k comes first."""
    return [arm.name for arm in read_json(study / STUDY, _Study, "Build the study again.").arms]


def arms_in(study: bytes) -> list[str]:
    """For a study.json that is known to be as it was written."""
    return [arm.name for arm in _Study.model_validate_json(study).arms]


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
    around = manifest_paths(parent)
    if around and name in (*around, "data"):
        return parent
    raise TopkError(f"{folder} holds no manifests. Give the `out` folder of a build.")
