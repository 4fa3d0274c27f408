"""The folder that holds a mirror, on a disk or behind a URL."""

import hashlib
import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar

import fsspec

from topk_assets.engine.errors import TopkError
from topk_assets.engine.filesystems import call, require_backends
from topk_assets.engine.manifest import BOOKKEEPING, FileRecord
from topk_assets.engine.paths import local_path, without_secrets

INCOMING = f"{BOOKKEEPING}/incoming"
# An upload to these appears whole or not at all, and `makedirs` would create a bucket.
_OBJECT_STORES = {"s3", "gs", "abfs"}
_VERSION_KEYS = ("ETag", "etag", "LastModified", "mtime", "created")
_CHUNK = 8 << 20

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Remote:
    shown: str
    system: fsspec.AbstractFileSystem = field(repr=False)
    root: str = field(repr=False)

    @classmethod
    def at(cls, address: str) -> Self:
        shown = without_secrets(address).rstrip("/")
        url = address if "://" in address else str(local_path(address).absolute())
        require_backends(shown)
        system, root = call(lambda: fsspec.url_to_fs(url, skip_instance_cache=True), "open", shown)
        # What the backend did not take for its own use would become part of a file's name.
        has_secret = "://" in url and without_secrets(f"any://{root}") != f"any://{root}"
        if has_secret and ("?" in root or "http" not in system.protocol):
            raise TopkError(
                f"{shown} was given with a password or a query, which its backend does not take.\n"
                "Leave that out, and give credentials in the environment, such as AWS_PROFILE."
            )
        return cls(shown, system, root.rstrip("/"))

    def __str__(self) -> str:
        return self.shown

    @property
    def name(self) -> str:
        return posixpath.basename(self.root)

    @property
    def parent(self) -> "Remote":
        return Remote(posixpath.dirname(self.shown), self.system, posixpath.dirname(self.root))

    def __truediv__(self, folder: str) -> "Remote":
        return Remote(f"{self.shown}/{folder}", self.system, self._path(folder))

    def listing(self, folder: str = "") -> dict[str, str | None]:
        """Every file, with a stamp that changes when it does if the backend has one. Folders end
        in a slash. Not `find`, which takes a folder that it cannot list for an empty one."""
        entries = self._if_there(lambda path: self.system.ls(path, detail=True), folder)
        found: dict[str, str | None] = {}
        for entry in entries or ():
            if entry["name"].strip("/") == self._path(folder).strip("/"):
                continue  # an object that stands for the folder
            name = folder + posixpath.basename(entry["name"].rstrip("/"))
            if entry["type"] == "directory":
                found |= {f"{name}/": None} | self.listing(f"{name}/")
            else:
                found[name] = _stamp(entry)
        return found

    def read(self, name: str, start: int | None = None) -> bytes | None:
        """A small file, or None if it is not there."""
        return self._if_there(lambda path: self.system.cat_file(path, start=start), name)

    def record(self, name: str, copy: BinaryIO | None = None) -> FileRecord | None:
        """Read a file through, into `copy` if there is one. None if it is not there."""
        stream = self._if_there(lambda path: self.system.open(path, cache_type="none"), name)
        if stream is None:
            return None
        hasher, size = hashlib.sha256(), 0
        with stream:
            while chunk := call(lambda: stream.read(_CHUNK), "read", f"{self}/{name}"):
                hasher.update(chunk)
                size += len(chunk)
                if copy:
                    copy.write(chunk)
        return FileRecord(size=size, sha256=hasher.hexdigest())

    def write(self, name: str, content: Path | bytes) -> None:
        """The file is whole at every moment."""
        system, place = self.system, self._path(name)

        def put(path: str) -> None:
            if isinstance(content, Path):
                system.put_file(str(content), path)
            else:
                system.pipe_file(path, content)

        def put_whole() -> None:
            if self._is_object_store:
                put(place)
                return
            incoming = self._path(INCOMING)
            for path in (incoming, place):
                system.makedirs(posixpath.dirname(path), exist_ok=True)
            put(incoming)
            system.mv(incoming, place)

        call(put_whole, "write", f"{self}/{name}")

    def delete(self, name: str) -> None:
        """With the folders that this leaves empty."""

        def remove() -> None:
            self.system.rm_file(self._path(name))
            for folder in () if self._is_object_store else Path(name).parents[:-1]:
                self.system.invalidate_cache()
                path = self._path(folder.as_posix())
                if not self.system.ls(path):
                    self.system.rmdir(path)

        call(remove, "delete", f"{self}/{name}")

    @property
    def _is_object_store(self) -> bool:
        protocol = self.system.protocol
        return not _OBJECT_STORES.isdisjoint([protocol] if isinstance(protocol, str) else protocol)

    def _path(self, name: str) -> str:
        return f"{self.root}/{name}".rstrip("/")

    def _if_there(self, action: Callable[[str], _Result], name: str) -> _Result | None:
        def attempt() -> _Result | None:
            self.system.invalidate_cache()  # not `use_listings_cache`, which SFTP refuses
            try:
                return action(self._path(name))
            except FileNotFoundError:
                return None

        return call(attempt, "read", f"{self}/{name}")


def _stamp(entry: dict[str, Any]) -> str | None:
    versions = [str(entry[key]) for key in _VERSION_KEYS if entry.get(key)]
    return " ".join([str(entry["size"]), *versions]) if versions else None
