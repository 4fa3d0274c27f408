"""A Hub dataset as a source. The revision is resolved once, and every read names that commit.

A file is read from the Hugging Face cache if it is there. Otherwise it is downloaded into the cache
when much of it is needed, and read by range requests when little is.
"""

import glob
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

import httpx2
import huggingface_hub as hf
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from topk_assets.errors import TopkError
from topk_assets.hub_client import RepoNotFound, call_hub
from topk_assets.sources.files import Place, hash_values
from topk_assets.sources.local import reporting_os_errors
from topk_assets.sources.remote import open_ranges
from topk_assets.sources.splits import match_globs, names_near

# Ranges are not cached, and a build reads its rows more than once.
DOWNLOAD_SHARE = 0.25
_ADDRESS = re.compile(
    r"(?:hf://datasets/|(?!hf:))(?P<repo>[^/@]+/[^/@]+)"
    r"(?:@(?P<revision>refs/(?:convert/\w+|pr/\d+)|[^/]+))?(?P<inner>/.*)?"
)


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
            with open_ranges(self.size, self._read_range) as stream:
                yield stream
            return
        with reporting_os_errors(path), path.open("rb") as stream:
            if path.stat().st_size != self.size:
                raise TopkError(f"The cached copy of {self} is damaged.\nDelete {path.resolve()}")
            yield stream

    def digest(self, offset: int, content: Iterable[bytes]) -> str:
        return hash_values([self.content_id, offset])

    def identity(self) -> str:
        return self.content_id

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

    def _read_range(self, offset: int, size: int) -> bytes:
        return call_hub(lambda: self._fetch(offset, size), f"read {self}")

    def _fetch(self, offset: int, size: int) -> bytes:
        url = hf.hf_hub_url(self.repo, self.name, repo_type="dataset", revision=self.commit)
        span = f"bytes={offset}-{offset + size - 1}"
        headers = {**build_hf_headers(), "Range": span, "Accept-Encoding": "identity"}
        with hf.get_session().stream("GET", url, headers=headers) as response:
            hf_raise_for_status(response)
            if response.status_code != httpx2.codes.PARTIAL_CONTENT and size != self.size:
                raise TopkError(
                    f"The server of {self} ignores range requests.\n"
                    f"Fetch it first: hf download {self.repo} --repo-type dataset"
                )
            content = response.read()
        if len(content) != size:
            raise httpx2.ReadError(f"got {len(content)} of {size} bytes")
        return content


@dataclass
class HubTree:
    repo: str
    commit: str
    _seen: dict[str, HubFile] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        return self.repo

    def names(self, folder: str, *, recursive: bool) -> list[str]:
        def list_tree() -> list[hf.RepoFile | hf.RepoFolder]:
            pages = hf.HfApi().list_repo_tree(
                self.repo,
                folder.rstrip("/") or None,
                recursive=recursive,
                revision=self.commit,
                repo_type="dataset",
            )
            try:
                return list(pages)
            except EntryNotFoundError:
                return []

        entries = call_hub(list_tree, f"list {folder or 'the files'} of the Hub dataset {self}")
        folders = [f"{entry.path}/" for entry in entries if isinstance(entry, hf.RepoFolder)]
        return self._remember(entries) + ([] if recursive else folders)

    def find(self, name: str) -> HubFile | None:
        def look_up() -> list[hf.RepoFile | hf.RepoFolder]:
            return hf.HfApi().get_paths_info(
                self.repo, name, revision=self.commit, repo_type="dataset"
            )

        if name not in self._seen:
            self._remember(call_hub(look_up, f"look for {name} in the Hub dataset {self}"))
        return self._seen.get(name)

    def _remember(self, entries: list[hf.RepoFile | hf.RepoFolder]) -> list[str]:
        files = [entry for entry in entries if isinstance(entry, hf.RepoFile)]
        for file in files:
            content_id = file.lfs.sha256 if file.lfs else file.blob_id
            self._seen[file.path] = HubFile(
                file.path, self.repo, self.commit, file.size, content_id
            )
        return [file.path for file in files]


def locate_on_hub(path: str, revision: str | None) -> Place:
    """`path` is `owner/name`, or `hf://datasets/owner/name[@revision][/file, folder or glob]`."""
    if not (parts := _ADDRESS.fullmatch(path)):
        raise TopkError(
            f"{path} is not the address of a Hub dataset.\n"
            "Write hf://datasets/owner/name, then a file, folder or glob if you want one."
        )
    if parts["revision"]:
        if revision not in (None, in_url := unquote(parts["revision"])):
            raise TopkError(f"{path} and `revision: {revision}` disagree. Remove one of them.")
        revision = in_url
    tree = HubTree(parts["repo"], _resolve_commit(parts["repo"], revision))
    inner = (parts["inner"] or "").strip("/")
    if inner and tree.find(inner):
        return Place(tree, [inner], commit=tree.commit)
    if glob.has_magic(inner):
        return Place(tree, match_globs(names_near(tree, [inner]), [inner]), commit=tree.commit)
    return Place(tree, folder=inner and f"{inner}/", commit=tree.commit)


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
