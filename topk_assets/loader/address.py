"""From a local path, a mirror's URL or a pinned `hf://` address to an open blocks folder."""

import glob
import os
import re
import weakref
from pathlib import Path

from topk_assets.errors import TopkError
from topk_assets.paths import local_path
from topk_assets.store.cache_space import cache_folder
from topk_assets.store.verify import refuse_half_copied
from topk_assets.tokens.block_folder import BlockFolder

Address = str | os.PathLike[str] | BlockFolder

_FORM = "hf://datasets/<user>/<repo>@<commit>/blocks512"
_HUB = re.compile(r"hf:/+datasets/([^/@]+/[^/@]+)(?:@([^/]*))?/([^@]+?)/*")  # Path drops a slash


def open_blocks(address: Address) -> BlockFolder:
    if isinstance(address, BlockFolder):
        return address
    text = os.fspath(address)
    if text.startswith("hf:/"):
        return BlockFolder.open(_download(text))
    if "://" in text:
        return _fetch(text)
    refuse_half_copied(path := local_path(text))
    folder = BlockFolder.open(path)
    refuse_half_copied(path)  # a copy may have begun meanwhile
    return folder


def _fetch(url: str) -> BlockFolder:
    """Into our cache, where its files stay for as long as the folder is open."""
    from topk_assets.mirror.reading import fetch_blocks

    path, claim = fetch_blocks(url, cache_folder())
    folder = BlockFolder.open(path)
    weakref.finalize(folder, lambda _: None, claim)  # which keeps the claim alive
    return folder


def _download(address: str) -> Path:
    """Into the Hugging Face cache. Once there, the folder opens without a request."""
    parts = _HUB.fullmatch(address)
    if not parts or ".." in parts[3].split("/"):
        raise TopkError(f"{address} is not the address of a blocks folder.\nWrite it as {_FORM}")
    repo, commit, folder = parts.groups()
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit or ""):
        raise TopkError(
            f"{address} is not pinned, so its data could change between ranks or restarts.\n"
            f"Use hf://datasets/{repo}@<commit>/{folder}, with the whole commit id that "
            "publishing printed or that the repo's history lists."
        )

    from huggingface_hub import snapshot_download  # slow to import

    from topk_assets.hub_client import call_hub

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
