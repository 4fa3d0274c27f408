"""Paths and URLs that users give: as they are opened, written, shown and published."""

import glob
import os
import re
import uuid
from pathlib import Path

from topk_assets.engine.errors import TopkError

# A password may hold a slash; `host:8000/a@b` is a port and a path.
_USER = re.compile(r"(?<=://)(?:[^/?\s]*|[^/?:\s]*:(?!\d+/)[^@\s]*)@")
# Outside HTTP, a `?` with no `=` after it is a wildcard.
_QUERY = re.compile(r"(https?://[^?#]*)[?#].*|(://[^?]*)\?.*=.*", re.IGNORECASE | re.DOTALL)
_HOP = re.compile(r"::(?=[\w+-]+://)")  # fsspec chains URLs: zip://a.txt::https://b.org/c.zip
_SCHEME = re.compile(r"([A-Za-z][\w+-]+):/+")  # pathlib leaves one of the two slashes
_LOCAL_SCHEME = re.compile(r"^((file|local):/|[\w+-]+:///)", re.IGNORECASE)


def local_path(given: str | os.PathLike[str]) -> Path:
    """The path with `~` expanded. A URL is refused, since it would be taken for a folder's name."""
    text = os.fspath(given)
    if scheme := _SCHEME.match(text):
        url = without_secrets(f"{scheme[1]}://{text[scheme.end() :]}")
        raise TopkError(f"{url} is a URL. Give a path on this machine, or on a mounted disk.")
    return Path(os.path.expanduser(text))


def write_whole(path: Path, content: bytes) -> None:
    """Write beside the file and rename, so that no reader and no crash sees a part of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        aside.write_bytes(content)
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def shared_name(given: str) -> str:
    """A path or URL as it may be published: without secrets, or where it lies on this machine.

    >>> [shared_name(path) for path in ("/home/ada/a.csv", "~/tales/*.txt", "tales/a.csv")]
    ['./a.csv', './*.txt', 'tales/a.csv']
    """
    return "::".join(map(_without_folders, without_secrets(given).split("::")))


def _without_folders(path: str) -> str:
    if not (path.startswith(("/", "~")) or ".." in Path(path).parts or _LOCAL_SCHEME.match(path)):
        return path
    parts = Path(_LOCAL_SCHEME.sub("/", path)).parts
    first = next((n for n, part in enumerate(parts) if glob.has_magic(part)), len(parts) - 1)
    kept = (part for part in parts[first:] if part not in ("/", "..", "~"))
    return "./" + "/".join(kept)


def without_secrets(text: str) -> str:
    """Take the user, password and query out of a URL. Other text is left alone.

    >>> without_secrets("https://ada:s3cret@example.org/a.csv?token=s3cret")
    'https://example.org/a.csv'
    """
    return "::".join(_QUERY.sub(r"\1\2", _USER.sub("", hop)) for hop in _HOP.split(text))
