"""Calling fsspec, for sources and mirrors alike.

A URL may hold a password or a signature, and backends quote URLs in their errors. So every call
goes through `call`, which words the error anew.
"""

import importlib.metadata
import re
from collections.abc import Callable
from typing import TypeVar

import fsspec

from topk_assets.engine.errors import NO_ROOM, TopkError, missing_extra, pip_install

_MAY_BE_SECRET = re.compile(r"\S*(://|[@?])\S*|(?=[\w+/=%-]*\d)[\w+/=%-]{20,}|[A-Z]{20,}")

_Result = TypeVar("_Result")


def require_backends(shown: str) -> None:
    """Refuse a URL, or a chain of them, with a scheme that no installed package opens."""
    for scheme in re.findall(r"(?:^|::)([\w+-]+)://", shown):
        try:
            fsspec.get_filesystem_class(scheme)
        except ValueError:
            raise TopkError(
                f"{shown} cannot be used: fsspec knows no {scheme}://.\n"
                "Check the URL, or install the package that adds this scheme."
            ) from None
        except ImportError as error:
            if scheme in ("s3", "s3a"):
                raise missing_extra(shown, "s3") from None
            extra, fix = {"az": "abfs"}.get(scheme, scheme), str(error)
            if extra in importlib.metadata.metadata("fsspec").get_all("Provides-Extra", []):
                fix = f"Run: {pip_install(f'fsspec[{extra}]')}"
            raise TopkError(f"{shown} needs another package.\n{fix}") from None


def call(action: Callable[[], _Result], verb: str, shown: str) -> _Result:
    """Run `action`. If it fails: "Cannot <verb> <shown>", with the reason and the fix."""
    try:
        return action()
    except Exception as error:  # noqa: BLE001 - every backend has errors of its own
        problem = f"Cannot {verb} {shown}: {_reason(error, verb)}.\n{_fix(error, verb, shown)}"
    raise TopkError(problem)  # out here, so that the backend's error is not kept as its context


def _reason(error: BaseException, verb: str) -> str:
    """What the system or the server said, without URLs and anything as long as a key."""
    cause = error.__cause__
    if cause and (isinstance(cause, OSError) or type(cause).__module__.startswith("aiohttp")):
        error = cause  # over HTTP, every failure is wrapped as a missing file
    status = getattr(error, "status", None)
    if isinstance(error, FileNotFoundError) or status == 404:
        return "its bucket or folder does not exist" if verb == "write" else "it does not exist"
    if status:
        return f"the server answered HTTP {status}"
    said = (error.strerror or str(error)) if isinstance(error, OSError) else ""
    return (
        " ".join(_MAY_BE_SECRET.sub("<hidden>", said).split()).rstrip(".") or type(error).__name__
    )


def _fix(error: Exception, verb: str, shown: str) -> str:
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        return "Free some space there, then run again. What was copied is kept."
    if "://" not in shown:
        return f"Check that you may {verb} it."
    if isinstance(error, PermissionError):
        return "Check your credentials, and that they give access to this place."
    return "Check the URL, the network and your access."
