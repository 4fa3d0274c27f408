"""Cached files, which appear whole or not at all. Most start with a checksum of the rest."""

import uuid
from pathlib import Path

from topk_assets.sources.files import hash_bytes

_CHECKSUM_BYTES = 32


def write_whole(path: Path, *parts: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{uuid.uuid4().hex}")
    with aside.open("wb") as file:
        file.writelines(parts)
    aside.replace(path)


def write_checked(path: Path, *parts: bytes) -> None:
    write_whole(path, hash_bytes(parts).encode(), *parts)


def read_checked(path: Path) -> bytes | None:
    """None if it is missing or damaged, so that it is made again."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        checksum, content = file.read(_CHECKSUM_BYTES), file.read()
    return content if checksum == hash_bytes([content]).encode() else None
