"""Make a Hub repo hold a set of files, in one commit or none.

An attempt lists the tree at the head, and commits the difference with that head as its parent.
After a conflict or a failure it starts over, so a commit that landed unacknowledged is a no-op.
"""

import hashlib
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub as hf

from topk_assets.errors import TopkError
from topk_assets.hub_client import LOG_IN, RepoNotFound, call_hub

log = logging.getLogger(__name__)

Content = Path | bytes
Tree = Mapping[str, hf.RepoFile]


@dataclass(frozen=True)
class Repo:
    id: str
    kind: str  # dataset or model

    @property
    def url(self) -> str:
        return f"{hf.constants.ENDPOINT}/{'datasets/' * (self.kind == 'dataset')}{self.id}"

    def head(self) -> str:
        return str(hf.HfApi().repo_info(self.id, repo_type=self.kind).sha)

    def tree(self, commit: str) -> Tree:
        entries = hf.list_repo_tree(self.id, repo_type=self.kind, revision=commit, recursive=True)
        return {entry.path: entry for entry in entries if isinstance(entry, hf.RepoFile)}

    def read(self, commit: str, file: str) -> bytes:
        path = hf.hf_hub_download(self.id, file, repo_type=self.kind, revision=commit)
        return Path(path).read_bytes()


@dataclass(frozen=True)
class Published:
    repo: Repo
    commit: str
    files: int
    uploaded: int
    deleted: int


def token_owner() -> str:
    """The token stays with the client's own lookup: it is tested here, and never held."""
    if not hf.get_token():
        raise TopkError(f"Publishing needs a Hugging Face token with write access: {LOG_IN}.")
    who = call_hub(hf.HfApi().whoami, "check the Hugging Face token")
    access = who.get("auth", {}).get("accessToken", {})
    if access.get("role") == "read":
        raise TopkError(
            f"The Hugging Face token is read-only. Get one that can write, and {LOG_IN}."
        )
    return str(who["name"])


def prepare(repos: Sequence[Repo], *, public: bool) -> None:
    """Prove that each repo can be written, creating none until the existing ones have passed."""
    missing = []
    for repo in repos:
        try:
            _check(repo, public)
        except RepoNotFound:
            missing.append(repo)
    for repo in missing:
        _create(repo, public)
        _check(repo, public)  # exist_ok hides a refusal, and leaves a public repo public


def _create(repo: Repo, public: bool) -> None:
    call_hub(
        lambda: hf.create_repo(repo.id, repo_type=repo.kind, private=not public, exist_ok=True),
        f"create {repo.id}",
    )


def _check(repo: Repo, public: bool) -> None:
    info = call_hub(lambda: hf.HfApi().repo_info(repo.id, repo_type=repo.kind), f"open {repo.id}")
    if not info.private and not public:
        raise TopkError(
            f"{repo.url} is public, and the recipe asks for private repos.\n"
            "Make it private, choose another `name`, or set hub.public (--public)."
        )
    if info.private and public:
        log.warning("%s is private and stays so. Change that in its settings on the Hub.", repo.id)
    call_hub(lambda: hf.auth_check(repo.id, repo_type=repo.kind, write=True), f"write to {repo.id}")


def publish(
    repo: Repo,
    content: Callable[[str, Tree], Mapping[str, Content]],
    *,
    ours: str,
    message: str,
) -> Published:
    """`content` gives the files, from the head commit and its tree. Other files whose path
    matches the pattern `ours` are deleted; the rest stay."""
    uploaded: set[str] = set()
    deleted: set[str] = set()

    def attempt() -> Published:
        commit = repo.head()
        tree = repo.tree(commit)
        files = content(commit, tree)
        changed = _differing(files, tree)
        stale = [path for path in tree if path not in files and re.fullmatch(ours, path)]
        if changed or stale:
            uploaded.update(changed)
            deleted.update(stale)
            operations: list[hf.CommitOperation] = [
                *(hf.CommitOperationAdd(path, files[path]) for path in changed),
                *(hf.CommitOperationDelete(path) for path in stale),
            ]
            commit = hf.create_commit(
                repo.id,
                operations,
                repo_type=repo.kind,
                commit_message=message,
                parent_commit=commit,
            ).oid
            if lost := _differing({path: files[path] for path in changed}, repo.tree(commit)):
                raise TopkError(
                    f"{repo.id} lacks {len(lost)} file(s) after commit {commit}, such as {lost[0]}."
                    "\nThe Hub drops what the repo's .gitignore matches: remove that line and "
                    "publish again."
                )
        return Published(repo, commit, len(files), len(uploaded), len(deleted))

    return call_hub(attempt, f"publish to {repo.id}", also_retry=(409, 412))


def _differing(files: Mapping[str, Content], tree: Tree) -> list[str]:
    return [path for path in files if path not in tree or not _same(files[path], tree[path])]


def _same(content: Content, remote: hf.RepoFile) -> bool:
    size = len(content) if isinstance(content, bytes) else content.stat().st_size
    if size != remote.size:
        return False
    digest = hashlib.sha256() if remote.lfs else hashlib.sha1(b"blob %d\0" % size)
    if isinstance(content, bytes):
        digest.update(content)
    else:
        with content.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest() == (remote.lfs.sha256 if remote.lfs else remote.blob_id)
