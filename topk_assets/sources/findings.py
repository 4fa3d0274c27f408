"""What was found by reading a source's files, kept so that an unchanged file is not read again.

A finding, such as a digest, is kept under the file's `version`. They are one file of JSON in the
build's cache, which starts with a checksum.
"""

import json
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from topk_assets.sources.files import DataFile, hash_bytes

Found = TypeVar("Found")


class Findings:
    def __init__(self, path: Path | None = None) -> None:
        """Without a path, nothing is kept."""
        self._path, self._is_saved = path, True
        self._by_version: dict[str, dict[str, Any]] = _load(path) if path else {}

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
        content = json.dumps({k: v for k, v in self._by_version.items() if k in current}).encode()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        aside = self._path.with_name(f".{uuid.uuid4().hex}")
        aside.write_bytes(hash_bytes([content]).encode() + content)
        aside.replace(self._path)
        self._is_saved = True


def _load(path: Path) -> dict[str, dict[str, Any]]:
    """Nothing if it is missing or damaged, so that the files are read again."""
    stored = path.read_bytes() if path.is_file() else b""
    checksum, content = stored[:32], stored[32:]
    return dict(json.loads(content)) if checksum == hash_bytes([content]).encode() else {}
