"""A small tmpfs that only this process and its children see, to fill or to make read-only."""

import errno
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_UNSHARE = ["unshare", "--map-root-user", "--mount"]
_INSIDE = "TOPK_FAULTS_NAMESPACE"
_BYTES, _INODES = 8 << 20, 1000


def why_no_mounts() -> str | None:
    try:
        with tempfile.TemporaryDirectory() as folder:
            mount = ["mount", "-t", "tmpfs", "tmpfs", folder]
            trial = subprocess.run([*_UNSHARE, *mount], capture_output=True, text=True)
    except FileNotFoundError as error:
        return str(error)
    return trial.stderr.strip() if trial.returncode else None


def enter_namespace() -> None:
    """Start the program again where its mounts end with it, however it ends."""
    if _INSIDE not in os.environ:
        if reason := why_no_mounts():
            sys.exit(f"A tmpfs cannot be mounted here ({reason}). Choose faults with --fault.")
        command = [*_UNSHARE, sys.executable, *sys.orig_argv[1:]]
        os.execvpe(command[0], command, os.environ | {_INSIDE: "1"})


@contextmanager
def small_disk(folder: Path) -> Iterator[None]:
    with _mounted(folder, "-t", "tmpfs", "-o", f"size={_BYTES},nr_inodes={_INODES}", "tmpfs"):
        yield


@contextmanager
def without_space(disk: Path, *, spare_blocks: int) -> Iterator[None]:
    with (disk / "filler").open("wb", buffering=0) as filler:
        written = filler.write(bytes(_BYTES))  # as much as fits, even while workers write too
        filler.truncate(written - spare_blocks * os.statvfs(disk).f_frsize)
    try:
        yield
    finally:
        (disk / "filler").unlink()


@contextmanager
def without_inodes(disk: Path) -> Iterator[None]:
    """A folder takes no space on a tmpfs. Here, as on a full ext4, making one fails too."""
    (disk / "filler").mkdir()
    try:
        for number in range(_INODES):
            (disk / "filler" / str(number)).touch()
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
    try:
        yield
    finally:
        shutil.rmtree(disk / "filler")


@contextmanager
def mounted_read_only(disk: Path) -> Iterator[None]:
    """Over itself, because a remount is refused while a file is open for writing."""
    with _mounted(disk, "--bind", "-o", "ro", str(disk)):
        yield


@contextmanager
def without_permission(disk: Path) -> Iterator[None]:
    _set_folder_modes(disk, 0o555)
    try:
        yield
    finally:
        _set_folder_modes(disk, 0o755)


def _set_folder_modes(disk: Path, mode: int) -> None:
    for folder, _, _ in os.walk(disk):
        os.chmod(folder, mode)


@contextmanager
def _mounted(folder: Path, *arguments: str) -> Iterator[None]:
    subprocess.run(["mount", *arguments, folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
