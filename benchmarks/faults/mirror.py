"""Every way to read a mirror that is in a folder."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from topk_assets.engine.errors import TopkError
from topk_assets.engine.store import verify as verify_folder
from topk_assets.loader import BlockLoader
from topk_assets.publish import mirror as reading


def _verified(checked: int, problems: list[str]) -> int:
    if problems:
        raise TopkError(problems[0])  # as `topk verify` does
    return checked


def _blocks(address: str) -> list[bytes]:
    return [batch["input_ids"].tobytes() for batch in BlockLoader(address, batch_size=4)]


READERS: dict[str, Callable[[Path], object]] = {
    "verify by path": lambda mirror: _verified(*verify_folder(mirror)),
    "verify by URL": lambda mirror: _verified(*reading.verify(mirror.as_uri())),
    "a loader by path": lambda mirror: _blocks(f"{mirror}/blocks64"),
    "a loader by URL": lambda mirror: _blocks(f"{mirror.as_uri()}/blocks64"),
}


def as_read(mirror: Path) -> dict[str, object]:
    """What each reader gets. Those that refuse it are left out."""
    found = {}
    for name, read in READERS.items():
        with suppress(TopkError):
            found[name] = read(mirror)
    return found
