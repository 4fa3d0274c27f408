"""Sources behind an fsspec URL: a file, a folder or a glob.

A URL may hold a password or a signature, and backends quote URLs in their errors. So every call
goes through `_call`, which words the error anew.
"""

import glob
import logging
import posixpath
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, BinaryIO, TypeVar
from urllib.parse import unquote

import fsspec

from topk_assets.errors import TopkError
from topk_assets.paths import without_secrets
from topk_assets.sources.files import Place, hash_bytes, hash_values, read_span
from topk_assets.sources.local import OUTPUT_MARKER, locate_on_disk, output_as_source
from topk_assets.sources.remote import open_ranges
from topk_assets.sources.splits import is_ignored, match_globs

TIMEOUT_SECONDS = 30  # of silence
_CHECKSUM_KEYS = ("md5Hash", "Content-MD5", "Digest")
_VERSION_KEYS = ("size", "ETag", "etag", "Last-Modified", "LastModified", "mtime", "created")
# A shorter ETag is made of the time and size, which two files can share.
_DIGEST_ETAG = re.compile(r'"?[0-9a-f]{32,}(-\d+)?"?', re.IGNORECASE)

_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class UrlFile:
    name: str
    shown: str
    size: int
    checksum: str | None
    stamp: tuple[str, ...]
    system: fsspec.AbstractFileSystem = field(repr=False)
    path: str = field(repr=False)

    def __str__(self) -> str:
        return self.shown

    @contextmanager
    def open(self, share: float) -> Iterator[BinaryIO]:
        self.check_unchanged()
        with ExitStack() as stack:
            remote = _call(lambda: self._open_seekable(stack), self.shown)

            def fetch(offset: int, size: int) -> bytes:
                content = _call(lambda: b"".join(read_span(remote, offset, size, size)), self.shown)
                if len(content) != size:
                    self.check_unchanged()
                    raise TopkError(f"{self} ended before its {self.size:,} bytes.\nRun again.")
                return content

            yield stack.enter_context(open_ranges(self.size, fetch))
        self.check_unchanged()

    def digest(self, offset: int, content: Iterable[bytes]) -> str:
        return hash_values([self.checksum, offset]) if self.checksum else hash_bytes(content)

    def identity(self) -> str:
        if self.checksum:
            return hash_values([self.checksum, self.size])
        with self.open(share=1) as stream:
            return hash_bytes(read_span(stream, 0, self.size, 8 << 20))

    def check_unchanged(self) -> None:
        self.system.invalidate_cache(self.path)
        if _version(_call(lambda: self.system.info(self.path), self.shown)) != self.stamp:
            raise TopkError(
                f"{self} changed while it was being read.\nRun again once nothing is writing to it."
            )

    def _open_seekable(self, stack: ExitStack) -> BinaryIO:
        remote: BinaryIO = stack.enter_context(self.system.open(self.path, cache_type="none"))
        if not _is_http(self.system) or _serves_ranges(remote):
            return remote
        _log.warning("%s is fetched whole for each read: its server sends no ranges.", self)
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with self.system.open(self.path, block_size=0) as whole:
            shutil.copyfileobj(whole, copy)
        return copy


@dataclass(frozen=True)
class UrlTree:
    shown: str
    system: fsspec.AbstractFileSystem = field(repr=False)
    root: str = field(repr=False)  # ends in "/", or is empty
    paths: dict[str, str] = field(default_factory=dict, repr=False)  # of the names listed

    def __str__(self) -> str:
        return self.shown

    def names(self, folder: str, *, recursive: bool) -> list[str]:
        def listed() -> list[dict[str, Any]]:
            try:
                return list(self.system.ls(self.root + folder, detail=True))
            except FileNotFoundError:
                return []

        names = []
        for entry in _call(listed, self.shown):
            name = entry["name"].removeprefix(self.root).rstrip("/")
            if _is_http(self.system):
                name = "" if "?" in name else unquote(name)  # an index links to its sort orders
            if name and posixpath.dirname(name) == folder.rstrip("/"):
                self.paths[name] = entry["name"]
                names.append(f"{name}/" if entry["type"] == "directory" else name)
        if f"{folder}{OUTPUT_MARKER}/" in names:
            if not folder:
                raise output_as_source(self.shown)
            return []
        if not recursive:
            return names
        inner = [name for name in names if name.endswith("/") and not is_ignored(name)]
        files = [name for name in names if not name.endswith("/")]
        return files + [name for child in inner for name in self.names(child, recursive=True)]

    def find(self, name: str) -> UrlFile | None:
        if not self.paths:
            self.names("", recursive=False)
        if (path := self.paths.get(name)) is None:
            return None
        is_whole_url = self.shown.endswith(("/" + name, path))
        shown = self.shown if is_whole_url else f"{self.shown.rstrip('/')}/{name}"
        info = _call(lambda: self.system.info(path), shown)
        size = info.get("size")
        if size is None:
            size = _call(lambda: self._measure(path), shown)
        return UrlFile(name, shown, size, _checksum(info), _version(info), self.system, path)

    def _measure(self, path: str) -> int:
        with self.system.open(path, block_size=0) as whole:
            return sum(map(len, iter(lambda: whole.read(1 << 20), b"")))


def locate_url(url: str) -> Place:
    shown = without_secrets(url)
    system, path = _connect(url, shown)
    if isinstance(system, fsspec.get_filesystem_class("file")):
        is_escaped = "%" in path and not system.exists(path)
        return locate_on_disk(unquote(path) if is_escaped else path)
    is_http = _is_http(system)
    bare = re.split("[?#]", path)[0] if is_http else path
    parts = bare.split("/")
    fixed = list(takewhile(lambda part: not _is_pattern(part), parts))
    if pattern := "/".join(parts[len(fixed) :]):
        cut = shown.removesuffix(pattern)
        tree = UrlTree(cut, system, "".join(f"{part}/" for part in fixed))
        names = tree.names("", recursive="/" in pattern or "**" in pattern)
        files = [name for name in names if not (name.endswith("/") or is_ignored(name))]
        return Place(tree, match_globs(files, [pattern]))
    if bare.endswith("/") if is_http else _call(lambda: system.isdir(path), shown):
        return Place(UrlTree(shown, system, bare and bare.rstrip("/") + "/"))
    name = unquote(parts[-1]) if is_http else parts[-1]
    return Place(UrlTree(shown, system, "", {name: path}), [name])


def _is_pattern(part: str) -> bool:
    return glob.has_magic(part) and not re.fullmatch(r"\[[\da-f:]+\](:\d+)?", part)  # IPv6


def _connect(url: str, shown: str) -> tuple[fsspec.AbstractFileSystem, str]:
    for scheme in re.findall(r"(?:^|::)([\w+-]+)://", shown):
        try:
            fsspec.get_filesystem_class(scheme)
        except ImportError as error:
            raise TopkError(f"Reading {shown} needs another package.\n{error}") from error
        except ValueError as error:
            raise TopkError(
                f"{shown} cannot be read: fsspec knows no {scheme}://.\n"
                "Check the URL, or install the package that adds this scheme."
            ) from error
    options: dict[str, Any] = {}
    if url.startswith(("http://", "https://")):
        from aiohttp import ClientTimeout

        # aiohttp's own limit is five minutes for a whole transfer.
        timeout = ClientTimeout(sock_connect=TIMEOUT_SECONDS, sock_read=TIMEOUT_SECONDS)
        options = {
            "client_kwargs": {"timeout": timeout, "trust_env": True},
            "headers": {"Accept-Encoding": "identity"},
            "encoded": "?" in url,  # quoting a signed URL again would break its signature
        }
    return _call(lambda: fsspec.url_to_fs(url, **options), shown)  # type: ignore[no-any-return]


def _call(action: Callable[[], _Result], shown: str) -> _Result:
    try:
        return action()
    except Exception as error:  # noqa: BLE001 - every backend has errors of its own
        cause = _explain(error)
    # Raised out here, so that the backend's error is not kept as its context.
    raise TopkError(f"Cannot read {shown}: {cause}.\nCheck the URL, the network and your access.")


def _explain(error: BaseException) -> str:
    error = error.__cause__ or error  # over HTTP, every failure is wrapped as a missing file
    status = getattr(error, "status", None)
    if isinstance(error, FileNotFoundError) or status == 404:
        return "it does not exist"
    if status:
        return f"the server answered HTTP {status}"
    return getattr(error, "strerror", None) or type(error).__name__


def _is_http(system: fsspec.AbstractFileSystem) -> bool:
    return "http" in system.protocol


def _serves_ranges(remote: BinaryIO) -> bool:
    try:
        remote.seek(1)
        remote.read(1)
    except ValueError:  # how fsspec says that it does not
        return False
    return True


def _checksum(info: dict[str, Any]) -> str | None:
    etags = filter(_DIGEST_ETAG.fullmatch, (str(info.get(key)) for key in ("ETag", "etag")))
    return next((str(info[key]) for key in _CHECKSUM_KEYS if info.get(key)), next(etags, None))


def _version(info: dict[str, Any]) -> tuple[str, ...]:
    return tuple(str(info.get(key)) for key in _VERSION_KEYS)
