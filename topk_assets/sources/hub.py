"""A Hub dataset as a source. The revision is resolved once, and every read names that commit.

A file is read from the Hugging Face cache if it is there. Otherwise it is downloaded into the cache
when much of it is needed, and read by range requests when little is.
"""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import httpx2
import huggingface_hub as hf
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from topk_assets.errors import TopkError
from topk_assets.sources.card import CARD_NAME, parse_card
from topk_assets.sources.files import Listing, hash_values
from topk_assets.sources.hub_client import RepoNotFound, call_hub
from topk_assets.sources.local import reporting_os_errors
from topk_assets.sources.splits import training_files

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# Ranges are not cached, and a build reads its rows more than once.
DOWNLOAD_SHARE = 0.25
READ_AHEAD_BYTES = 1 << 20


@dataclass(frozen=True)
class HubFile:
    name: str
    repo: str
    commit: str
    size: int
    content_id: str  # the LFS SHA-256, or the git blob id

    def __str__(self) -> str:
        return f"hf://datasets/{self.repo}@{self.commit}/{self.name}"

    @contextmanager
    def open(self, share: float) -> Iterator[BinaryIO]:
        path = self._cached() or (self._download() if share >= DOWNLOAD_SHARE else None)
        if path is None:
            with io.BufferedReader(_RangeReader(self), READ_AHEAD_BYTES) as stream:
                yield stream
            return
        with reporting_os_errors(path), path.open("rb") as stream:
            if path.stat().st_size != self.size:
                raise TopkError(f"The cached copy of {self} is damaged.\nDelete {path.resolve()}")
            yield stream

    def digest(self, offset: int, content: Iterable[bytes]) -> str:
        return hash_values([self.content_id, offset])

    def check_unchanged(self) -> None:
        """A commit cannot change."""

    def _cached(self) -> Path | None:
        path = hf.try_to_load_from_cache(
            self.repo, self.name, revision=self.commit, repo_type="dataset"
        )
        return Path(path) if isinstance(path, str) else None

    def _download(self) -> Path:
        def download() -> str:
            return hf.hf_hub_download(
                self.repo, self.name, repo_type="dataset", revision=self.commit
            )

        return Path(call_hub(download, f"download {self}"))


def list_hub(repo: str, revision: str | None) -> Listing:
    commit = _resolve_commit(repo, revision)
    api = hf.HfApi()
    tree = call_hub(
        lambda: list(
            api.list_repo_tree(repo, recursive=True, revision=commit, repo_type="dataset")
        ),
        f"list the files of the Hub dataset {repo}",
    )
    files = {
        entry.path: HubFile(
            entry.path, repo, commit, entry.size, entry.lfs.sha256 if entry.lfs else entry.blob_id
        )
        for entry in tree
        if isinstance(entry, hf.RepoFile)
    }
    readme = b""
    if CARD_NAME in files:
        with files[CARD_NAME].open(share=1) as stream:
            readme = stream.read()
    card = parse_card(readme, repo)
    names, skipped = training_files(files, card, repo)
    return Listing([files[name] for name in names], skipped, commit, card.license)


def _resolve_commit(repo: str, revision: str | None) -> str:
    at = f" at {revision!r}" if revision else ""
    try:
        info = call_hub(
            lambda: hf.HfApi().dataset_info(repo, revision=revision, expand=["sha"]),
            f"open the Hub dataset {repo}{at}",
        )
    except TopkError as error:
        if revision and not isinstance(error, RepoNotFound):
            raise
        raise TopkError(
            f"{error}\nIf you meant a local path: {Path(repo).absolute()} does not exist."
        ) from error
    if not info.sha:
        raise TopkError(f"The Hub dataset {repo} has no commits. Name one that holds data.")
    return info.sha


class _RangeReader(io.RawIOBase):
    """A Hub file in which each read is one range request."""

    def __init__(self, file: HubFile) -> None:
        self._file = file
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        size = min(len(view), self._file.size - self._position)
        if size <= 0:
            return 0
        view[:size] = call_hub(lambda: self._fetch(size), f"read {self._file}")
        self._position += size
        return size

    def _fetch(self, size: int) -> bytes:
        file = self._file
        url = hf.hf_hub_url(file.repo, file.name, repo_type="dataset", revision=file.commit)
        span = f"bytes={self._position}-{self._position + size - 1}"
        headers = {**build_hf_headers(), "Range": span, "Accept-Encoding": "identity"}
        with hf.get_session().stream("GET", url, headers=headers) as response:
            hf_raise_for_status(response)
            if response.status_code != httpx2.codes.PARTIAL_CONTENT and size != file.size:
                raise TopkError(
                    f"The server of {file} ignores range requests.\n"
                    f"Fetch it first: hf download {file.repo} --repo-type dataset"
                )
            content = response.read()
        if len(content) != size:
            raise httpx2.ReadError(f"got {len(content)} of {size} bytes")
        return content
