"""Files on disk or behind a URL, through fsspec: a file, a folder or a glob."""

import glob
import io
import logging
import math
import os
import posixpath
import re
import socket
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar
from urllib.parse import unquote

import fsspec
from fsspec.implementations.local import LocalFileSystem

from topk_assets.engine.errors import TopkError
from topk_assets.engine.filesystems import call, require_backends
from topk_assets.engine.manifest import fingerprint
from topk_assets.engine.paths import local_path, without_secrets
from topk_assets.sources.files import Place, hash_bytes, hash_values, read_span
from topk_assets.sources.splits import is_ignored_folder, match_path

log = logging.getLogger(__name__)

OUTPUT_MARKER = ".topk"
TIMEOUT_SECONDS = 30  # of silence
_CHECKSUM_KEYS = ("md5Hash", "Content-MD5", "Digest")
# On Linux `created` is the ctime, which catches writers that put the mtime back, such as `cp -p`.
_STAMP_KEYS = ("size", "ETag", "etag", "Last-Modified", "LastModified", "mtime", "created")
# A shorter ETag is made of the time and size, which two files can share.
_DIGEST_ETAG = re.compile(r'"?[0-9a-f]{32,}(-\d+)?"?', re.IGNORECASE)
_FINE_TICK, _COARSE_TICK = 0.02, 2  # seconds, of times with and without a fraction
_DISK = LocalFileSystem()

_Result = TypeVar("_Result")


def locate(source: str) -> Place:
    system, path, shown = _connect(source)
    is_http = _is_http(system)
    bare = re.split("[?#]", path)[0] if is_http else path
    is_folder = bare.endswith("/") if is_http else _read(lambda: system.isdir(path), shown)
    if is_folder:
        return Place(Folder(shown, system, bare and bare.rstrip("/") + "/"))
    pattern = _read(lambda: _pattern_in(system, bare), shown)
    if pattern:
        folder = Folder(shown.removesuffix(pattern) or ".", system, bare.removesuffix(pattern))
        names = folder.walk("", math.inf if "**" in pattern else pattern.count("/"))
        return Place(folder, match_path(names, pattern))
    if system == _DISK and not os.path.lexists(path):
        raise TopkError(
            f"The source {source} does not exist (looked for {path}).\n"
            "Give a file, a folder, a glob, a URL, an adapter, or a Hub dataset as owner/name."
        )
    name = posixpath.basename(unquote(bare) if is_http else bare)
    return Place(Folder(shown, system, "", {name: path}), [name])


def _connect(source: str) -> tuple[fsspec.AbstractFileSystem, str, str]:
    """The file system, the path in it, and the source as messages show it."""
    if "://" not in source:
        return _DISK, str(local_path(source).absolute()), str(local_path(source))
    shown, options = without_secrets(source), dict[str, Any]()
    require_backends(shown)
    if source.startswith(("http://", "https://")):
        from aiohttp import ClientTimeout

        # aiohttp's own limit is five minutes for a whole transfer.
        timeout = ClientTimeout(sock_connect=TIMEOUT_SECONDS, sock_read=TIMEOUT_SECONDS)
        options = {
            "client_kwargs": {"timeout": timeout, "trust_env": True},
            "headers": {"Accept-Encoding": "identity"},
            "encoded": "?" in source,  # quoting a signed URL again would break its signature
        }
    system, path = _read(lambda: fsspec.url_to_fs(source, **options), shown)
    if isinstance(system, LocalFileSystem):
        return _connect(path if system.exists(path) else unquote(path))
    return system, path, shown


def _pattern_in(system: fsspec.AbstractFileSystem, path: str) -> str:
    """All from the first part with a wildcard. A name that exists, such as `a [1]`, has none."""
    parts = path.split("/")
    for number, part in enumerate(parts):
        may_exist = system == _DISK or not re.search("[*?]", part)
        is_host = _is_http(system) and number < 3  # IPv6 has brackets
        if not glob.has_magic(part) or is_host:
            continue
        if not (may_exist and system.exists("/".join(parts[: number + 1]))):
            return "/".join(parts[number:])
    return ""


@dataclass(frozen=True)
class Folder:
    shown: str
    system: fsspec.AbstractFileSystem = field(repr=False)
    root: str = field(repr=False)  # ends in "/", or is empty
    paths: dict[str, str] = field(default_factory=dict, repr=False)  # of the files listed

    def __str__(self) -> str:
        return self.shown

    def names(self, folder: str, *, recursive: bool) -> list[str]:
        if folder.startswith(("/", "../")):  # a card's patterns reach only its own folder
            return []
        return list(self.walk(folder, math.inf if recursive else 0))

    def find(self, name: str) -> "File | None":
        if not self.paths:
            self._list("")
        path = self.paths.get(name)
        if path is None:
            return None
        is_whole_url = not self.root and unquote(self.shown).endswith(name)
        shown = self.shown if is_whole_url else f"{self.shown.rstrip('/')}/{name}"
        return File.at(self.system, path, name, path if self.system == _DISK else shown)

    def walk(self, start: str, depth: float) -> Iterator[str]:
        """Links come last, so a folder is read under its own name if it can be, and only once."""
        waiting, seen = deque([start]), set[str]()
        top = self._real(start)
        while waiting:
            folder = waiting.popleft()
            real = self._real(folder)
            is_too_deep = folder.count("/") - start.count("/") > depth
            if is_too_deep or real in seen or (seen and top.startswith(real)):
                yield folder
                continue
            seen.add(real)
            for name, is_link in self._list(folder).items():
                if not name.endswith("/"):
                    yield name
                elif not is_ignored_folder(name.removeprefix(folder)):
                    waiting.insert(len(waiting) if is_link else 0, name)

    def _real(self, folder: str) -> str:
        path = self.root + folder
        return os.path.join(os.path.realpath(path), "") if self.system == _DISK else path

    def _list(self, folder: str) -> dict[str, bool]:
        """The names in one folder, each with whether it is a link."""

        def entries() -> list[dict[str, Any]]:
            try:
                return list(self.system.ls(self.root + folder, detail=True))
            except (FileNotFoundError, NotADirectoryError):
                return []

        names = {}
        for entry in _read(entries, posixpath.join(self.shown, folder)):
            name, is_link = entry["name"].removeprefix(self.root).rstrip("/"), entry.get("islink")
            if _is_http(self.system):
                name = "" if "?" in name else unquote(name)  # an index links to its sort orders
            if not name or posixpath.dirname(name) != folder.rstrip("/"):
                continue
            if entry["type"] == "directory" or (is_link and self.system.isdir(entry["name"])):
                name += "/"
            names[name], self.paths[name] = bool(is_link), entry["name"]
        if not folder and f"{OUTPUT_MARKER}/" in names:
            raise TopkError(
                f"{self} is the output of a build (it holds {OUTPUT_MARKER}), not a source.\n"
                "Keep the source apart from `out`, or name the data files themselves."
            )
        return {} if f"{folder}{OUTPUT_MARKER}/" in names else names


@dataclass(frozen=True)
class File:
    name: str
    shown: str
    size: int
    checksum: str | None
    stamp: tuple[str, ...]
    system: fsspec.AbstractFileSystem = field(repr=False, compare=False)
    path: str = field(repr=False)
    is_dated: bool = field(default=False, compare=False)  # its stamp will show any later change

    @classmethod
    def at(cls, system: fsspec.AbstractFileSystem, path: str, name: str, shown: str) -> Self:
        info = _read(lambda: system.info(path), shown)
        if info["type"] == "other":
            raise TopkError(f"{shown} is a pipe or device, but is read twice. Save it to a file.")
        size = info.get("size")
        if size is None:  # a server need not say
            size = _read(lambda: sum(map(len, _stream(system, path))), shown)
        return cls(name, shown, size, _checksum(info), _stamp(info), system, path, _is_dated(info))

    @classmethod
    def on_disk(cls, path: Path) -> Self:
        return cls.at(_DISK, str(path.absolute()), path.name, str(path.absolute()))

    def __str__(self) -> str:
        return self.shown

    def version(self) -> str | None:
        """A file that has only just been written has none: it could change again in the same tick
        of the clock, and keep its times."""
        if self.system != _DISK:
            return fingerprint(self.shown, self.path, self.stamp) if self.is_dated else None
        found = _read(lambda: os.stat(self.path), self.shown)
        changed = found.st_ctime_ns  # no program can put it back, as `cp -p` does the mtime
        if time.time() - changed / 1e9 < (_FINE_TICK if changed % 10**9 else _COARSE_TICK):
            return None
        return fingerprint(self.path, self.stamp, found.st_ino, changed)

    @contextmanager
    def open(self, share: float) -> Iterator[BinaryIO]:
        self.check_unchanged()
        try:
            with ExitStack() as stack:
                yield _read(lambda: self._open(stack, share), self.shown)
        except TopkError:
            self.check_unchanged()  # what looks like damage may be a writer at work
            raise
        self.check_unchanged()

    def digest(self, offset: int, content: Iterable[bytes]) -> str:
        return hash_values([self.checksum, offset]) if self.checksum else hash_bytes(content)

    def identity(self) -> str:
        if self.checksum:
            return hash_values([self.checksum, self.size])
        with self.open(share=1) as stream:
            return hash_bytes(read_span(stream, 0, self.size))

    def check_unchanged(self) -> None:
        if self.system == _DISK and not os.path.exists(self.path):
            raise TopkError(
                f"{self} changed or was removed while it was being read, or cannot be seen "
                f"from {socket.gethostname()}.\nEvery worker needs the source at the same path."
            )
        self.system.invalidate_cache(self.path)
        if _stamp(_read(lambda: self.system.info(self.path), self.shown)) != self.stamp:
            raise TopkError(
                f"{self} changed while it was being read.\nRun again once nothing is writing to it."
            )

    def _open(self, stack: ExitStack, share: float) -> BinaryIO:
        stream: BinaryIO = stack.enter_context(self.system.open(self.path, cache_type="none"))
        if self.system == _DISK:
            stack.enter_context(reporting_os_errors(self.path))
            return stream
        if _is_http(self.system) and not _serves_ranges(stream):
            log.warning("%s is fetched whole for each read: its server sends no ranges.", self)
            stream = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            stream.writelines(_stream(self.system, self.path))

        def fetch(offset: int, size: int) -> bytes:
            return _read(lambda: b"".join(read_span(stream, offset, size, size)), self.shown)

        return open_ranges(self.shown, self.size, share, fetch)


def open_ranges(
    shown: str, size: int, share: float, fetch: Callable[[int, int], bytes]
) -> BinaryIO:
    """fsspec's read-ahead over `fetch(offset, size)`, which words its own errors."""

    class Ranges(fsspec.spec.AbstractBufferedFile):  # type: ignore[misc]
        def _fetch_range(self, start: int, end: int) -> bytes:
            content = fetch(start, end - start)
            if len(content) != end - start:
                raise TopkError(f"The server of {shown} sent another range than asked.\nRun again.")
            return content

    # Small blocks keep a short read cheap, and large ones a long read under a request quota.
    block = min(max(int(share * size / 8), 1 << 20), 32 << 20)
    return io.BufferedReader(Ranges(None, shown, block_size=block, size=size))


@contextmanager
def reporting_os_errors(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TopkError(
            f"Cannot read {error.filename or path}: {error.strerror or error}.\n"
            "Check that it exists and that you may read it."
        ) from error


def _read(action: Callable[[], _Result], shown: str) -> _Result:
    return call(action, "read", shown)


def _is_http(system: fsspec.AbstractFileSystem) -> bool:
    return "http" in system.protocol


def _serves_ranges(remote: BinaryIO) -> bool:
    try:
        remote.seek(1)
        remote.read(1)
    except ValueError:  # how fsspec says that it does not
        return False
    return True


def _stream(system: fsspec.AbstractFileSystem, path: str) -> Iterator[bytes]:
    with system.open(path, block_size=0) as whole:
        yield from iter(lambda: whole.read(1 << 20), b"")


def _checksum(info: dict[str, Any]) -> str | None:
    etags = filter(_DIGEST_ETAG.fullmatch, (str(info.get(key)) for key in ("ETag", "etag")))
    return next((str(info[key]) for key in _CHECKSUM_KEYS if info.get(key)), next(etags, None))


def _stamp(info: dict[str, Any]) -> tuple[str, ...]:
    return tuple(str(info.get(key)) for key in _STAMP_KEYS)


def _is_dated(info: dict[str, Any]) -> bool:
    """Of a server's file. Its ETag may be made of its time, which is in whole seconds."""
    changed = parsedate_tz(info.get("Last-Modified"))
    if changed:
        return time.time() - mktime_tz(changed) > _COARSE_TICK
    return "ETag" in info
