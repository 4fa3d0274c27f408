"""A split's blocks, decoded once into a flat file that every rank and worker maps.

A shuffle over Parquet row groups would need no disk, but then each rank and worker would decode
1,024 blocks to use a few of them, or the order would depend on how many ranks there are.

The file holds the ids and then a hash of them. Its name comes from the shards' bytes, so it is
never stale. It is replaced only by rename, so a rebuild or a deletion never reaches a mapping.
"""

import logging
import mmap
import os
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import xxhash
from numpy.typing import NDArray

from topk_assets.errors import TopkError
from topk_assets.packing.folder import BlockFolder

log = logging.getLogger(__name__)

_HASH_BYTES = 16


class DecodedBlocks:
    def __init__(self, folder: BlockFolder, split: str) -> None:
        self.folder, self._split = folder, split
        self._size = folder.count(split) * folder.seq_len * folder.dtype.itemsize + _HASH_BYTES
        # The vocabulary's size is in the name because ids are checked against it only on decoding.
        self._file = _cache_folder() / f"{folder.digest(split)}-{folder.vocab_size}.v1"
        if self._file.is_relative_to(folder.path):
            raise TopkError(f"Set TOPK_CACHE to a folder outside {folder.path}.")
        self._map()

    def __len__(self) -> int:
        return len(self._blocks)

    def take(self, numbers: NDArray[np.int64]) -> NDArray[Any]:
        return self._blocks.take(numbers, axis=0)

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker gets the file's name, not its content."""
        return {key: value for key, value in vars(self).items() if key != "_blocks"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._map()

    def _map(self) -> None:
        try:
            if not self._is_whole():
                self._file.parent.mkdir(parents=True, exist_ok=True)
                with filelock.FileLock(self._file.with_suffix(".lock")):
                    if not self._is_whole():  # another rank may have held the lock
                        self._decode()
            with self._file.open("rb") as file:
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError as error:
            raise TopkError(
                f"Cannot keep the decoded blocks in {self._file.parent}: {error.strerror}.\n"
                f"Set TOPK_CACHE to a folder that you can write {self._size / 1e6:,.1f} MB to."
            ) from None
        if hasattr(mmap, "MADV_RANDOM"):
            mapped.madvise(mmap.MADV_RANDOM)  # or each block read from disk drags in its neighbours
        self.digest = mapped[-_HASH_BYTES:].hex()  # of the ids: the same under any Parquet writer
        ids = np.frombuffer(memoryview(mapped)[:-_HASH_BYTES], self.folder.dtype)
        self._blocks = ids.reshape(-1, self.folder.seq_len)

    def _is_whole(self) -> bool:
        return self._file.is_file() and self._file.stat().st_size == self._size

    def _decode(self) -> None:
        log.info("Decoding the %s blocks of %s into %s", self._split, self.folder.path, self._file)
        partial = self._file.with_suffix(".partial")
        hasher = xxhash.xxh3_128(f"{self.folder.seq_len} {self.folder.eos_id}".encode())
        try:
            with partial.open("wb") as file:
                for blocks in self.folder.read(self._split):
                    hasher.update(blocks.data)
                    file.write(blocks.data)
                file.write(hasher.digest())
                file.flush()
                os.fsync(file.fileno())  # or a power cut could leave zeros under the final name
            partial.replace(self._file)
        finally:
            partial.unlink(missing_ok=True)


def _cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "topk_assets"
    return Path(os.environ.get("TOPK_CACHE") or default).expanduser().resolve() / "blocks"
