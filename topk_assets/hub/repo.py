"""Make a Hub repo hold a set of files, in one commit or none.

An attempt lists the tree at the head, and commits the difference with that head as its parent.
After a conflict or a failure it starts over, so a commit that landed unacknowledged is a no-op.
"""

import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import huggingface_hub as hf

from topk_assets.errors import TopkError
from topk_assets.hub import editing, ownership
from topk_assets.hub.cards import SIGNATURE, made_from_in
from topk_assets.hub.ownership import CARD, RECORD, Content, Digests, Tree
from topk_assets.hub_client import LOG_IN, RepoNotFound, call_hub, upload_progress
from topk_assets.recipe.made_from import MadeFrom

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Repo:
    id: str
    kind: str  # dataset or model
    claimed: str  # a pattern of the paths that we may write, or that readers take with ours
    made_from: MadeFrom

    @property
    def url(self) -> str:
        prefix = "datasets/" if self.kind == "dataset" else ""
        return f"{hf.constants.ENDPOINT}/{prefix}{self.id}"

    def head(self) -> str:
        return str(hf.HfApi().repo_info(self.id, repo_type=self.kind).sha)

    def tree(self, commit: str, *, with_commits: bool = False) -> Tree:
        entries = hf.list_repo_tree(
            self.id, repo_type=self.kind, revision=commit, recursive=True, expand=with_commits
        )
        return {entry.path: entry for entry in entries if isinstance(entry, hf.RepoFile)}

    def read(self, commit: str, file: str) -> bytes:
        path = hf.hf_hub_download(self.id, file, repo_type=self.kind, revision=commit)
        return Path(path).read_bytes()

    def our_files(self, commit: str, tree: Tree) -> dict[str, Digests]:
        """The files that we wrote. Another dataset, or any other file on a claimed path, is a
        refusal."""
        ours: dict[str, Digests] = {}
        earlier = None
        if RECORD in tree:
            try:
                record = ownership.Record.model_validate_json(self.read(commit, RECORD))
            except ValueError:
                raise TopkError(
                    f"{RECORD} in {self.url} is not a record of the files that we wrote.\n"
                    "Restore it from the repo's history, or choose another `name`."
                ) from None
            ours = {path: was for path, was in record.files.items() if was.match(tree.get(path))}
            earlier = record.made_from
        elif SIGNATURE in self._card(commit, tree):
            ours = ownership.release_1_files(self.tree(commit, with_commits=True))
        if ours and not self.made_from.may_replace:
            earlier = earlier or made_from_in(self._card(commit, tree), self.url, "name")
            self.made_from.refuse_to_replace(earlier, self.url, "name")
        if others := [p for p in sorted(tree) if p not in ours and re.fullmatch(self.claimed, p)]:
            raise TopkError(
                f"{self.url} holds {len(others)} file(s) that we did not write, or that were "
                f"changed since: {', '.join(others[:5])}. Publishing would replace them, or mix "
                "them with ours.\nChoose another `name` (--name), or move them in that repo."
            )
        return ours

    def card_with(self, commit: str, tree: Tree, ours: str) -> bytes:
        """The repo's card with `ours` as our part of it, and all that others wrote."""
        card = self._card(commit, tree)
        try:
            if SIGNATURE in card and not editing.has_our_part(card):  # of release 1 or 2
                [file] = hf.get_paths_info(
                    self.id, CARD, expand=True, revision=commit, repo_type=self.kind
                )
                if not (isinstance(file, hf.RepoFile) and ownership.is_from_our_commit(file)):
                    raise editing.Edited("it was edited after an earlier release wrote it")
                card = ""
            version = metadata.version("topk_assets")
            ours += f"\nPublished with topk_assets {version}.\n"
            return editing.with_our_part(card, ours).encode(errors="surrogateescape")
        except editing.Edited as error:
            raise TopkError(
                f"The card of {self.url} cannot be updated: {error}.\nIn its {CARD}, put a line "
                f"`{editing.BEGIN}` before the part that may be replaced, instead of any such "
                f"line, and `{editing.END}` after it. All outside them is kept, but for `configs`."
            ) from None

    def _card(self, commit: str, tree: Tree) -> str:
        return (
            self.read(commit, CARD).decode("utf-8-sig", "surrogateescape") if CARD in tree else ""
        )


@dataclass(frozen=True)
class Published:
    commit: str
    files: int
    uploaded: int
    deleted: tuple[str, ...]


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
    commit = str(info.sha)

    def rehearse() -> None:
        repo.our_files(commit, tree := repo.tree(commit))
        repo.card_with(commit, tree, "---\nconfigs: []\n---\n" if repo.kind == "dataset" else "")

    call_hub(rehearse, f"list {repo.id}")


def publish(
    repo: Repo, content: Callable[[str, Collection[str]], Mapping[str, Content]], *, message: str
) -> Published:
    """`content` gives the files, from the head commit and the paths that we wrote earlier.

    Of those, the claimed ones that it leaves out are deleted.
    """
    uploaded: set[str] = set()
    deleted: set[str] = set()
    digests_of = cache(Digests.of)

    def differing(files: Mapping[str, Content], tree: Tree) -> list[str]:
        return [path for path in files if not digests_of(files[path]).match(tree.get(path))]

    def attempt() -> Published:
        commit = repo.head()
        tree = repo.tree(commit)
        ours = repo.our_files(commit, tree)
        files = dict(content(commit, ours))
        assert all(path == CARD or re.fullmatch(repo.claimed, path) for path in files)
        card = files[CARD]
        assert isinstance(card, bytes)
        files[CARD] = repo.card_with(commit, tree, card.decode())
        stale = [path for path in ours if path not in files and re.fullmatch(repo.claimed, path)]
        staying = {path: ours[path] for path in ours.keys() - stale}
        written = {path: digests_of(files[path]) for path in files.keys() - {CARD}}
        files[RECORD] = ownership.write_record(staying | written, repo.made_from)
        if (changed := differing(files, tree)) or stale:
            uploaded.update(changed)
            deleted.update(stale)
            operations: list[hf.CommitOperation] = [
                *(hf.CommitOperationAdd(path, files[path]) for path in changed),
                *(hf.CommitOperationDelete(path) for path in stale),
            ]
            with upload_progress(repo.id, len(changed)):
                commit = hf.create_commit(
                    repo.id,
                    operations,
                    repo_type=repo.kind,
                    commit_message=message,
                    parent_commit=commit,
                ).oid
            if lost := differing(files, repo.tree(commit)):
                raise TopkError(
                    f"{repo.id} lacks {len(lost)} file(s) after commit {commit}, such as {lost[0]}."
                    "\nThe Hub drops what the repo's .gitignore matches: remove that line and "
                    "publish again."
                )
        return Published(commit, len(files), len(uploaded), tuple(sorted(deleted)))

    return call_hub(attempt, f"publish to {repo.id}", also_retry=(409, 412))
