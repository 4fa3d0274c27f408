"""What was found by reading a source's files, kept so that an unchanged file is not read again.

A finding, such as a digest, is kept under the file's `version`. They are one file of JSON in the
build's cache.
"""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from topk_assets.sources.cache_files import read_checked, write_checked
from topk_assets.sources.files import DataFile

Found = TypeVar("Found")


class Findings:
    def __init__(self, path: Path | None = None) -> None:
        """Without a path, nothing is kept."""
        self._path, self._is_saved = path, True
        stored = read_checked(path) if path else None
        self._by_version: dict[str, dict[str, Any]] = json.loads(stored) if stored else {}

    def of(self, file: DataFile, question: str, read: Callable[[], Found]) -> Found:
        """What `read` returns, or once returned. That comes back as JSON has it."""
        if not (self._path and (version := file.version())):
            return read()
        if question not in (known := self._by_version.setdefault(version, {})):
            known[question], self._is_saved = read(), False
        found: Found = known[question]
        return found

    def save(self, files: Iterable[DataFile]) -> None:
        """For the holder of the folder's lock. Findings on other files or versions are dropped."""
        if self._is_saved or not self._path:
            return
        current = {file.version() for file in files}
        kept = {version: found for version, found in self._by_version.items() if version in current}
        write_checked(self._path, json.dumps(kept).encode())
        self._is_saved = True
