"""A Hub dataset as a source. The revision is resolved once, and every read names that commit.

A file is read from the Hugging Face cache if it is there. Otherwise it is downloaded into the cache
when much of it is needed, and read by range requests when little is. Listings are kept too, so a
source that is pinned to a commit, and whose files are cached, needs no request.
"""

import glob
import json
import logging
import re
import shlex
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, TypeVar
from urllib.parse import unquote

import httpx2
import huggingface_hub as hf
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from topk_assets.errors import TopkError
from topk_assets.hub_client import HubUnreachable, RepoNotFound, call_hub, download_progress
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
_COMMIT = re.compile(r"[0-9a-f]{40}", re.IGNORECASE)

# A file's size and content id by its name. A folder's name ends in `/`, and has None.
_Entries = dict[str, tuple[int, str] | None]
_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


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
            with download_progress(self.name, self.size) as bar:
                return hf.hf_hub_download(
                    self.repo, self.name, repo_type="dataset", revision=self.commit, tqdm_class=bar
                )

        return Path(self._call(download, "download"))

    def _read_range(self, offset: int, size: int) -> bytes:
        return self._call(lambda: self._fetch(offset, size), "read")

    def _call(self, action: Callable[[], _Result], verb: str) -> _Result:
        command = ["hf", "download", self.repo, self.name, "--repo-type", "dataset"]
        fix = shlex.join([*command, "--revision", self.commit])
        with _if_unreachable(f"This file is not cached. To build offline, first run: {fix}"):
            return call_hub(action, f"{verb} {self}")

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
    is_pinned: bool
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

        if self._whole is None:
            doing = f"list {folder or 'the files'} of the Hub dataset {self}"
            entries = self._ask(list_tree, doing, key=("list", folder, recursive))
        else:
            entries = _within(self._whole, folder, recursive)
        self._remember(entries)
        return sorted(name for name, file in entries.items() if file or not recursive)

    def find(self, name: str) -> HubFile | None:
        def look_up() -> list[hf.RepoFile | hf.RepoFolder]:
            return hf.HfApi().get_paths_info(
                self.repo, name, revision=self.commit, repo_type="dataset"
            )

        if self._whole is not None:
            self._remember({name: self._whole.get(name)})
        elif name not in self._seen:
            doing = f"look for {name} in the Hub dataset {self}"
            self._remember(self._ask(look_up, doing, key=("find", name)))
        return self._seen.get(name)

    def _remember(self, entries: _Entries) -> None:
        for name, file in entries.items():
            if file:
                self._seen[name] = HubFile(name, self.repo, self.commit, *file)

    def _ask(
        self,
        request: Callable[[], list[hf.RepoFile | hf.RepoFolder]],
        doing: str,
        key: tuple[str | int, ...],
    ) -> _Entries:
        """Only a whole answer is kept, for that question alone: cached files prove no listing."""
        folder = Path(hf.constants.HF_ASSETS_CACHE, "topk_assets", "listings")
        path = folder / f"{hash_values([self.repo, self.commit, *key])}.json"
        if self.is_pinned and path.exists():
            with _reading_listing(path):
                kept = json.loads(path.read_bytes())
                return {name: file and (file[0], file[1]) for name, file in kept.items()}
        with _if_unreachable("This listing is not cached. To build offline, first build online."):
            entries = dict(map(_entry, call_hub(request, doing)))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            aside = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
            aside.write_text(json.dumps(entries))
            aside.replace(path)
        except OSError as error:
            _log.warning("The listing of %s is not kept for offline builds: %s", self, error)
        return entries

    @cached_property
    def _whole(self) -> _Entries | None:
        """Every file of the commit, if `hf download` has recorded them.

        `get_cached_repo_tree` reads the same record, but leaves out the LFS digests.
        """
        repo = f"datasets--{self.repo.replace('/', '--')}"
        path = Path(hf.constants.HF_HUB_CACHE, repo, "trees", f"{self.commit}.json")
        if not (self.is_pinned and path.exists()):
            return None
        with _reading_listing(path):
            if (tree := json.loads(path.read_bytes()))["format_version"] != 1:
                return None
            return {
                name: (file["size"], file.get("lfs_sha256", file["blob_id"]))
                for name, file in tree["files"].items()
            }


def _entry(found: hf.RepoFile | hf.RepoFolder) -> tuple[str, tuple[int, str] | None]:
    if isinstance(found, hf.RepoFolder):
        return f"{found.path}/", None
    return found.path, (found.size, found.lfs.sha256 if found.lfs else found.blob_id)


def _within(files: _Entries, folder: str, recursive: bool) -> _Entries:
    entries: _Entries = {}
    for name, file in files.items():
        if name.startswith(folder):
            end = 0 if recursive else name.find("/", len(folder)) + 1
            entries[name[:end] or name] = None if end else file
    return entries


@contextmanager
def _reading_listing(path: Path) -> Iterator[None]:
    try:
        with reporting_os_errors(path):
            yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise TopkError(f"A cached listing of a Hub dataset is damaged.\nDelete {path}") from error


@contextmanager
def _if_unreachable(advice: str) -> Iterator[None]:
    try:
        yield
    except HubUnreachable as error:
        raise HubUnreachable(f"{error}\n{advice}") from None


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
    if revision and _COMMIT.fullmatch(revision):
        tree = HubTree(parts["repo"], revision.lower(), is_pinned=True)
    else:
        tree = HubTree(parts["repo"], _resolve_commit(parts["repo"], revision), is_pinned=False)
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
        lines = [str(error)]
        if isinstance(error, HubUnreachable):
            lines.append("To build from the cache, set `revision` to a 40-digit commit id.")
        if not revision or isinstance(error, RepoNotFound):
            lines.append(f"If you meant a local path: {Path(repo).absolute()} does not exist.")
        raise type(error)("\n".join(lines)) from None
    if not info.sha:
        raise TopkError(f"The Hub dataset {repo} has no commits. Name one that holds data.")
    return info.sha
