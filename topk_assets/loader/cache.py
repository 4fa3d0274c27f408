"""A blocks folder, with each split decoded once into a flat file that every rank and worker maps.

A shuffle over Parquet row groups would need no disk, but then each rank and worker would decode
1,024 blocks to use a few of them, or the order would depend on how many ranks there are.

The file is named after the shards' bytes, so it is never stale. It holds the ids, the lengths of
padded blocks, and then a hash of that, which is checked on opening. It is replaced only by
rename, so a mapping never changes.
"""

import glob
import logging
import mmap
import os
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import numpy as np
import xxhash
from numpy.typing import NDArray

from topk_assets.engine.cache import cache_folder, make_room, mark_used
from topk_assets.engine.errors import TopkError
from topk_assets.engine.paths import local_path
from topk_assets.engine.store import refuse_half_copied
from topk_assets.tokens.blocks import BlockFolder

log = logging.getLogger(__name__)

Address = str | os.PathLike[str] | BlockFolder

_HUB_EXAMPLE = "hf://datasets/<user>/<repo>@<commit>/blocks512"
# A `Path` drops one of the two slashes.
_HUB_ADDRESS = re.compile(r"hf:/+datasets/([^/@]+/[^/@]+)(?:@([^/]*))?/([^@]+?)/*")
_HASH_BYTES = 16
_MOST_THREADS = 8  # each holds one row group


def open_blocks(address: Address) -> BlockFolder:
    """From a local path, a mirror's URL or a pinned `hf://` address."""
    if isinstance(address, BlockFolder):
        return address
    text = os.fspath(address)
    if text.startswith("hf:/"):
        return BlockFolder.open(_download(text))
    if "://" in text:
        from topk_assets.publish.mirror import fetch_blocks

        return BlockFolder.open(fetch_blocks(text, cache_folder()))
    path = local_path(text)
    refuse_half_copied(path)
    folder = BlockFolder.open(path)
    refuse_half_copied(path)  # a copy may have begun meanwhile
    return folder


def _download(address: str) -> Path:
    """Into the Hugging Face cache. Once there, the folder opens without a request."""
    parts = _HUB_ADDRESS.fullmatch(address)
    if not parts or ".." in parts[3].split("/"):
        raise TopkError(
            f"{address} is not the address of a blocks folder.\nWrite it as {_HUB_EXAMPLE}"
        )
    repo, commit, folder = parts.groups()
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit or ""):
        raise TopkError(
            f"{address} is not pinned, so its data could change between ranks or restarts.\n"
            f"Use hf://datasets/{repo}@<commit>/{folder}, with the whole commit id that "
            "publishing printed or that the repo's history lists."
        )

    from huggingface_hub import snapshot_download  # slow to import

    from topk_assets.engine.hub_client import call_hub

    def download() -> str:
        wanted = f"{glob.escape(folder)}/*"
        return snapshot_download(repo, repo_type="dataset", revision=commit, allow_patterns=wanted)

    path = Path(call_hub(download, f"download {address}")) / folder
    if not (path / "meta.json").is_file():
        raise TopkError(
            f"{repo} has no {folder}/meta.json at that commit.\n"
            "Name a folder that the card of the `-tokenized` repo lists, such as blocks512."
        )
    return path


class DecodedBlocks:
    def __init__(self, folder: BlockFolder, split: str) -> None:
        self._folder, self._split = folder, split
        self.seq_len = folder.seq_len
        self._block_bytes = folder.seq_len * folder.dtype.itemsize
        self._id_bytes = folder.count(split) * self._block_bytes
        length_bytes = 4 * folder.count(split) if folder.is_padded else 0
        self._size = self._id_bytes + length_bytes  # up to the hash
        # With what decoding takes from meta.json: a shard is checked against it only then.
        name = f"{folder.digest(split)}-{folder.vocab_size}-{folder.eos_id}.v1"
        self._file = cache_folder() / "blocks" / name
        if self._file.is_relative_to(folder.path):
            raise TopkError(f"Set TOPK_CACHE to a folder outside {folder.path}.")
        self._map(is_checked=False)

    def __len__(self) -> int:
        return len(self._blocks)

    def take(self, numbers: NDArray[np.int64]) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """The blocks, and their lengths if they are padded."""
        lengths = self._lengths[numbers] if self._folder.is_padded else None
        return self._blocks.take(numbers, axis=0), lengths

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker gets the file's name, not its content."""
        own = "_blocks", "_lengths"
        return {name: value for name, value in vars(self).items() if name not in own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._map(is_checked=True)

    def _map(self, is_checked: bool) -> None:
        cache, entry = self._file.parents[1], self._file.stem
        lock, partial = self._file.with_suffix(".lock"), self._file.with_suffix(".partial")
        try:
            mapped = self._open(is_checked)
            while mapped is None:
                self._file.parent.mkdir(parents=True, exist_ok=True)
                with filelock.FileLock(lock):
                    if self._open(is_checked=False) is None:  # another rank may have held the lock
                        make_room(
                            cache, entry, [self._file, lock, partial], self._size + _HASH_BYTES
                        )
                        self._decode()
                    mapped = self._open(is_checked=True)
            mark_used(cache, entry, [self._file, lock])
        except OSError as error:
            raise TopkError(
                f"Cannot keep the decoded blocks in {self._file.parent}: {error.strerror}.\n"
                f"Set TOPK_CACHE to a writable folder with {self._size / 1e6:,.1f} MB free."
            ) from None
        if hasattr(mmap, "MADV_RANDOM"):
            mapped.madvise(mmap.MADV_RANDOM)  # or each block read from disk drags in its neighbours
        self.digest = mapped[self._size :].hex()  # the same under any Parquet writer
        ids = np.frombuffer(memoryview(mapped)[: self._id_bytes], self._folder.dtype)
        self._blocks = ids.reshape(-1, self._folder.seq_len)
        self._lengths = np.frombuffer(memoryview(mapped)[self._id_bytes : self._size], np.uint32)

    def _open(self, is_checked: bool) -> mmap.mmap | None:
        """None if the file is missing or damaged. The mapping outlives the file's eviction."""
        try:
            file = self._file.open("rb")
        except FileNotFoundError:
            return None
        with file:
            if not is_checked:
                file.seek(self._size)
                stored = file.read(_HASH_BYTES + 1)  # one more, to notice a file that is too long
                if len(stored) != _HASH_BYTES or self._hash_ids(file) != stored:
                    return None
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def _hash_ids(self, file: BinaryIO) -> bytes:
        hasher = xxhash.xxh3_128(f"{self._folder.seq_len} {self._folder.eos_id}".encode())
        with mmap.mmap(file.fileno(), self._size, access=mmap.ACCESS_READ) as content:
            hasher.update(content)
        return hasher.digest()

    def _decode(self) -> None:
        if self._file.exists():
            log.warning("%s is damaged, and will be replaced.", self._file)
        log.info("Decoding the %s blocks of %s into %s", self._split, self._folder.path, self._file)
        partial, shards = self._file.with_suffix(".partial"), self._folder.files(self._split)
        starts = accumulate(map(self._folder.count_shard, shards), initial=0)

        def decode(shard: Path, start: int) -> None:
            with partial.open("r+b") as file:
                file.seek(start * self._block_bytes)
                file.writelines(blocks.data for blocks in self._folder.read_shard(shard))

        try:
            with partial.open("w+b") as file:
                with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
                    list(threads.map(decode, shards, starts))
                if self._folder.is_padded:
                    file.seek(self._id_bytes)
                    file.writelines(self._folder.read_lengths(shard).data for shard in shards)
                file.seek(self._size)  # which also flushes
                file.write(self._hash_ids(file))
            partial.replace(self._file)
        finally:
            partial.unlink(missing_ok=True)
