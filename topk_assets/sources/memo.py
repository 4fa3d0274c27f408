"""What is slow to find out about a source, kept as JSON so that it is found out once."""

import json
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from topk_assets.engine.manifest import read_json
from topk_assets.engine.paths import write_whole
from topk_assets.sources.files import DataFile, hash_bytes, hash_values

Answer = TypeVar("Answer")

_CHECKSUM_BYTES = 32
_log = logging.getLogger(__name__)


class Memo:
    """What reading a build's files has shown, such as their digests, by each file's `version`."""

    def __init__(self, path: Path | None = None) -> None:
        """Without a path, nothing is kept."""
        self._path, self._is_saved = path, True
        stored = read_checked(path) if path else None
        self._by_version: dict[str, dict[str, Any]] = json.loads(stored) if stored else {}

    def of(self, file: DataFile, question: str, read: Callable[[], Answer]) -> Answer:
        """What `read` returns, or once returned. That comes back as JSON has it."""
        version = file.version() if self._path else None
        if not version:
            return read()
        known = self._by_version.setdefault(version, {})
        if question not in known:
            known[question] = read()
            self._is_saved = False
        answer: Answer = known[question]
        return answer

    def save(self, files: Iterable[DataFile]) -> None:
        """For the holder of the folder's lock. Other files and versions are forgotten."""
        if self._is_saved or not self._path:
            return
        current = {file.version() for file in files}
        kept = {version: known for version, known in self._by_version.items() if version in current}
        write_checked(self._path, json.dumps(kept).encode())
        self._is_saved = True


def remembered(
    kind: str,
    shape: type[Answer],
    question: Iterable[str | int],
    ask: Callable[[], Answer],
    *,
    anew: bool = False,
) -> Answer:
    """An answer that never changes. It lies beside the Hub's cache, for every build to use."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    path = Path(HF_ASSETS_CACHE, "topk_assets", kind, f"{hash_values(question)}.json")
    if path.exists() and not anew:
        return read_cached(path, shape)
    answer = ask()
    try:
        write_whole(path, json.dumps(answer, default=dict).encode())
    except OSError as error:
        _log.warning("The source's %s are not kept for offline builds and reruns: %s", kind, error)
    return answer


def read_cached(path: Path, shape: type[Answer]) -> Answer:
    return read_json(path, shape, f"It is a cached file about the source. Delete {path}")


def write_checked(path: Path, *parts: bytes) -> None:
    """The parts, after their checksum."""
    write_whole(path, b"".join([hash_bytes(parts).encode(), *parts]))


def read_checked(path: Path) -> bytes | None:
    """None if it is missing or damaged, so that it is made again."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        checksum, content = file.read(_CHECKSUM_BYTES), file.read()
    return content if checksum == hash_bytes([content]).encode() else None
