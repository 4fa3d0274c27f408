"""A Hub dataset as a source. The revision is resolved once, and every read names that commit.

A file is read from the Hugging Face cache if it is there. Otherwise it is downloaded into the cache
when much of it is needed, and read by range requests when little is. Listings are kept too, so a
source that is pinned to a commit, and whose files are cached, needs no request.
"""

import glob
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from urllib.parse import unquote

import fsspec
import huggingface_hub as hf
import pydantic

from topk_assets.engine.errors import TopkError
from topk_assets.engine.hub_client import HubUnreachable, RepoNotFound, call_hub, download_progress
from topk_assets.sources.access import open_ranges, reporting_os_errors
from topk_assets.sources.files import Place, hash_values, read_span
from topk_assets.sources.memo import read_cached, remembered
from topk_assets.sources.splits import match_path, names_near

# Ranges are not cached, and a build reads its rows more than once.
DOWNLOAD_SHARE = 0.25
_ADDRESS = re.compile(
    r"(?:hf://datasets/|(?!hf:))(?P<repo>[^/@]+/[^/@]+)"
    r"(?:@(?P<revision>refs/(?:convert/\w+|pr/\d+)|[^/]+))?(?P<inner>/.*)?"
)
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}", re.IGNORECASE)
# A file's size and content id by its name. A folder's name ends in `/`, and has None.
_Entries = dict[str, tuple[int, str] | None]
_Result = TypeVar("_Result")


def locate_on_hub(path: str, revision: str | None) -> Place:
    """`path` is `owner/name`, or `hf://datasets/owner/name[@revision][/file, folder or glob]`."""
    parts = _ADDRESS.fullmatch(path)
    if not parts:
        raise TopkError(
            f"{path} is not the address of a Hub dataset.\n"
            "Write hf://datasets/owner/name, then a file, folder or glob if you want one."
        )
    if parts["revision"]:
        in_url = unquote(parts["revision"])
        if revision not in (None, in_url):
            raise TopkError(f"{path} and `revision: {revision}` disagree. Remove one of them.")
        revision = in_url
    if revision and _COMMIT.fullmatch(revision):
        tree = HubTree(parts["repo"], revision.lower(), is_pinned=True)
    else:
        tree = HubTree(parts["repo"], _resolve_commit(parts["repo"], revision), is_pinned=False)
    inner = (parts["inner"] or "").strip("/")
    if inner and tree.find(inner):
        return Place(tree, [inner], commit=tree.commit)
    if glob.has_magic(inner):
        named = match_path(names_near(tree, [inner]), inner)
        if named or not tree.names(f"{inner}/", recursive=False):  # a folder such as `a [1]`
            return Place(tree, named, commit=tree.commit)
    return Place(tree, folder=inner and f"{inner}/", commit=tree.commit)


def _resolve_commit(repo: str, revision: str | None) -> str:
    at = f" at {revision!r}" if revision else ""
    try:
        info = call_hub(
            lambda: hf.HfApi().dataset_info(repo, revision=revision, expand=["sha"]),
            f"open the Hub dataset {repo}{at}",
        )
    except TopkError as error:
        lines = [str(error)]
        if isinstance(error, HubUnreachable):
            lines.append("To build from the cache, set `revision` to a 40-digit commit id.")
        if not revision or isinstance(error, RepoNotFound):
            lines.append(f"If you meant a local path: {Path(repo).absolute()} does not exist.")
        raise type(error)("\n".join(lines)) from None
    if not info.sha:
        raise TopkError(f"The Hub dataset {repo} has no commits. Name one that holds data.")
    return info.sha


@dataclass(frozen=True)
class HubFile:
    name: str
    repo: str
    commit: str
    size: int
    content_id: str  # the LFS SHA-256, or the git blob id

    def __str__(self) -> str:
        return f"hf://datasets/{self.repo}@{self.commit}/{self.name}"

    @property
    def stamp(self) -> str:
        return self.content_id

    def version(self) -> None:
        """Its listing has its digest."""

    @contextmanager
    def open(self, share: float) -> Iterator[BinaryIO]:
        path = self._cached() or (self._download() if share >= DOWNLOAD_SHARE else None)
        if path is None:
            yield open_ranges(str(self), self.size, share, self._fetch)
            return
        if path.stat().st_size != self.size:
            raise TopkError(f"The cached copy of {self} is damaged.\nDelete {path.resolve()}")
        with reporting_os_errors(path), path.open("rb") as stream:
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
            with download_progress(self.name, self.size) as bar:
                return hf.hf_hub_download(
                    self.repo, self.name, repo_type="dataset", revision=self.commit, tqdm_class=bar
                )

        return Path(self._call(download, "download"))

    def _fetch(self, offset: int, size: int) -> bytes:
        def fetch() -> bytes:
            system, path = fsspec.url_to_fs(f"hf://datasets/{self.repo}@{self.commit}")
            with system.open(f"{path}/{self.name}", size=self.size, cache_type="none") as remote:
                return b"".join(read_span(remote, offset, size, size))

        return self._call(fetch, "read")

    def _call(self, action: Callable[[], _Result], verb: str) -> _Result:
        command = ["hf", "download", self.repo, self.name, "--repo-type", "dataset"]
        fix = shlex.join([*command, "--revision", self.commit])
        advice = f"This file is not cached. To build offline, first run: {fix}"
        return _call_online(action, f"{verb} {self}", advice)


class HubTree:
    def __init__(self, repo: str, commit: str, *, is_pinned: bool) -> None:
        self.repo, self.commit, self._is_pinned = repo, commit, is_pinned
        self._seen: _Entries = {}
        # With more workers it would send a request for each folder, and spend the rate limit.
        self._system, self._root = fsspec.url_to_fs(
            f"hf://datasets/{repo}@{commit}", max_workers=1, skip_instance_cache=True
        )

    def __str__(self) -> str:
        return self.repo

    def names(self, folder: str, *, recursive: bool) -> list[str]:
        def listed() -> Iterable[dict[str, Any]]:
            system, path = self._system, f"{self._root}/{folder}"
            return list(system.find(path, detail=True).values() if recursive else system.ls(path))

        doing = f"list {folder or 'the files'} of the Hub dataset {self}"
        names = set()
        for name in self._ask(listed, doing, ("list", folder, recursive)):
            if name.startswith(folder) and not (recursive and name.endswith("/")):
                end = 0 if recursive else name.find("/", len(folder)) + 1
                names.add(name[:end] or name)
        return sorted(names)

    def find(self, name: str) -> HubFile | None:
        def look_up() -> Iterable[dict[str, Any]]:
            # Without `refresh`, it would list all of the file's folder.
            return [self._system.info(f"{self._root}/{name}", refresh=True, expand_info=True)]

        if name not in self._seen:
            self._ask(look_up, f"look for {name} in the Hub dataset {self}", ("find", name))
        file = self._seen.get(name)
        return file and HubFile(name, self.repo, self.commit, *file)

    def _ask(
        self, request: Callable[[], Iterable[dict[str, Any]]], doing: str, key: Iterable[str | int]
    ) -> _Entries:
        """Only a whole answer is kept, for that question alone: cached files prove no listing."""

        def ask() -> _Entries:
            self._system.resolve_path(self._root)  # a missing commit is not a missing folder
            try:
                return dict(map(self._entry, request()))
            except FileNotFoundError:
                return {}

        advice = "This listing is not cached. To build offline, first build online."
        entries: _Entries = self._whole or remembered(
            "listings",
            _Entries,
            [self.repo, self.commit, *key],
            lambda: _call_online(ask, doing, advice),
            anew=not self._is_pinned,
        )
        self._seen |= entries
        return entries

    def _entry(self, info: dict[str, Any]) -> tuple[str, tuple[int, str] | None]:
        name = info["name"].removeprefix(f"{self._root}/")
        if info["type"] == "directory":
            return f"{name}/", None
        return name, (info["size"], info["lfs"].sha256 if info["lfs"] else info["blob_id"])

    @cached_property
    def _whole(self) -> _Entries:
        """Every file of the commit, if `hf download` has recorded them.

        `get_cached_repo_tree` reads the same record, but leaves out the LFS digests.
        """
        repo = f"datasets--{self.repo.replace('/', '--')}"
        path = Path(hf.constants.HF_HUB_CACHE, repo, "trees", f"{self.commit}.json")
        is_noted = self._is_pinned and path.exists()
        if not (is_noted and read_cached(path, dict[str, Any]).get("format_version") == 1):
            return {}
        files = read_cached(path, _NotedTree).files
        return {name: (file.size, file.lfs_sha256 or file.blob_id) for name, file in files.items()}


class _NotedFile(pydantic.BaseModel):
    size: int
    blob_id: str
    lfs_sha256: str | None = None


class _NotedTree(pydantic.BaseModel):
    files: dict[str, _NotedFile]


def _call_online(action: Callable[[], _Result], doing: str, advice: str) -> _Result:
    try:
        return call_hub(action, doing)
    except HubUnreachable as error:
        raise HubUnreachable(f"{error}\n{advice}") from None
