"""Errors meant for users: shown as a few lines, without a traceback."""

import errno
import importlib.util
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_REFUSED = errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST


class TopkError(Exception):
    """Something the user can put right. The message names the cause and the fix."""


@contextmanager
def explain_disk_errors(folder: Path) -> Iterator[None]:
    """Turn what a disk can refuse while `folder` is being written into a TopkError."""
    try:
        yield
    except OSError as error:
        # `shutil.rmtree` gives a bare name, which says less than the folder does.
        path = Path(str(error.filename))
        if error.errno in NO_ROOM:
            raise TopkError(
                f"No room to write in {folder}: {error.strerror}.\n"
                "Free some space or set another `out`, then run again. Finished work is kept."
            ) from None
        if error.errno in _REFUSED or path.is_relative_to(folder):
            raise TopkError(
                f"Cannot use {path if path.is_absolute() else folder}: {error.strerror}.\n"
                "Set `out` (or --out) to a folder that you can write to."
            ) from None
        raise


@contextmanager
def explain_unreadable(file: Path, fix: str) -> Iterator[None]:
    """For reading a file of a build that nothing has verified, so that it may hold anything."""
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged ({error!s:.200})"
        raise TopkError(f"Cannot read {file}: {cause}.\n{fix}") from None


def missing_extra(what: str, extra: str) -> TopkError:
    return TopkError(f"{what} needs the `{extra}` extra.\nRun: {install_command(extra)}")


def install_command(extra: str) -> str:
    """Once the package is installed, an extra is added by name without a search for it."""
    checkout = Path(__file__).parents[2]
    if (checkout / "pyproject.toml").exists():
        return pip_install("-e", f"{checkout}[{extra}]")
    return pip_install(f"topk_assets[{extra}]")


def pip_install(*package: str) -> str:
    """Names this Python: the `pip` on PATH may be another's, and uv's environments have none."""
    if importlib.util.find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *package])
    return shlex.join(["uv", "pip", "install", *package, "--python", sys.executable])
