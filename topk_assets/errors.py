"""Errors meant for users: shown as a few lines, without a traceback."""

import errno
import importlib.util
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise TopkError(
                f"No room to write in {folder}: {error.strerror}.\n"
                "Free some space or set another `out`, then run again. Finished work is kept."
            ) from None
        is_refused = error.errno in (
            errno.EACCES,
            errno.EPERM,
            errno.EROFS,
            errno.ENOTDIR,
            errno.EEXIST,
        )
        if is_refused or path.is_relative_to(folder):
            raise TopkError(
                f"Cannot use {path if path.is_absolute() else folder}: {error.strerror}.\n"
                "Set `out` (or --out) to a folder that you can write to."
            ) from None
        raise


def missing_extra(what: str, extra: str) -> TopkError:
    return TopkError(f"{what} needs the `{extra}` extra.\nRun: {install_command(extra)}")


def install_command(extra: str) -> str:
    """Names this Python: the `pip` on PATH may be another's, and uv's environments have none.

    Once the package is installed, both add an extra by name without looking for it elsewhere.
    """
    checkout = Path(__file__).parents[1]
    editable = (checkout / "pyproject.toml").exists()
    package = ["-e", f"{checkout}[{extra}]"] if editable else [f"topk_assets[{extra}]"]
    if importlib.util.find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *package])
    return shlex.join(["uv", "pip", "install", *package, "--python", sys.executable])
