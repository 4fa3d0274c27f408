"""Make a Hub repo hold a set of files, in one commit or none.

An attempt lists the tree at the head, and commits the difference with that head as its parent.
After a conflict or a failure it starts over, so a commit that landed unacknowledged is a no-op.
Each repo carries a record of the files that we wrote, and only those are replaced or deleted.
"""

import hashlib
import importlib.util
import json
import logging
import re
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import huggingface_hub as hf
import pydantic

from topk_assets.engine.errors import TopkError
from topk_assets.engine.hub_client import LOG_IN, RepoNotFound, call_hub, upload_progress
from topk_assets.publish import cards
from topk_assets.recipe.made_from import MadeFrom

log = logging.getLogger(__name__)

Content = Path | bytes
Tree = Mapping[str, hf.RepoFile]

RECORD, CARD = ".topk-files.json", "README.md"
_LARGEST_IN_GIT = 32 << 20  # the Hub's own limit is lower
_OUR_TITLE = re.compile(r"Build \S+ from source revision \w+")  # in every release
# The first release kept no record. It wrote only these names, in commits with this title.
_RELEASE_1_FILES = re.compile(
    r"data/(train|validation)-(\w+-)?\d{5,}\.parquet|stats\.json"
    r"|blocks\d\w*/((train|validation)-\d{5,}-of-\d{5,}\.parquet|meta\.json)"
    r"|(blocks\d\w*/tokenizer/)?"
    r"(tokenizer\.(json|pkl|model)|(tokenizer_config|tokenizer_stats|lexicon)\.json)"
)


class Digests(pydantic.BaseModel, frozen=True):
    """The Hub lists a large file by its SHA-256 or its Xet hash, and a small one by its git id,
    which is a SHA-1 or a SHA-256. It chooses."""

    sha256: str | None = None
    xet: str | None = None
    git: str | None = None
    git_sha256: str | None = None

    @classmethod
    def of(cls, content: Content) -> "Digests":
        if isinstance(content, bytes):
            with tempfile.NamedTemporaryFile() as aside:  # Xet hashes only files
                Path(aside.name).write_bytes(content)
                return cls.of(Path(aside.name))
        with content.open("rb") as file:
            digests = {"sha256": hashlib.file_digest(file, "sha256").hexdigest()}
        size = content.stat().st_size
        if size <= _LARGEST_IN_GIT:
            blob = b"blob %d\0%b" % (size, content.read_bytes())
            digests["git"] = hashlib.sha1(blob).hexdigest()
            digests["git_sha256"] = hashlib.sha256(blob).hexdigest()
        if importlib.util.find_spec("hf_xet"):  # without it, the client refuses repos that need it
            import hf_xet  # type: ignore[import-untyped]

            digests["xet"] = hf_xet.hash_files([str(content)])[0].hash
        return cls(**digests)

    @classmethod
    def listed(cls, remote: hf.RepoFile) -> "Digests":
        if remote.lfs:
            return cls(sha256=remote.lfs.sha256)
        if remote.xet_hash:
            return cls(xet=remote.xet_hash)
        is_sha256 = len(remote.blob_id) == 64
        return cls(git_sha256=remote.blob_id) if is_sha256 else cls(git=remote.blob_id)

    def match(self, remote: hf.RepoFile | None) -> bool:
        if remote is None:
            return False
        [(kind, digest)] = self.listed(remote).model_dump(exclude_none=True).items()
        return bool(getattr(self, kind) == digest)


class Record(pydantic.BaseModel):
    written_by: str = pydantic.Field(pattern="^topk_assets$")
    files: dict[str, Digests]
    # Release 2 wrote neither.
    version: str | None = None
    made_from: MadeFrom | None = None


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
                record = Record.model_validate_json(self.read(commit, RECORD))
            except ValueError:
                raise TopkError(
                    f"{RECORD} in {self.url} is not a record of the files that we wrote.\n"
                    "Restore it from the repo's history, or choose another `name`."
                ) from None
            ours = {path: was for path, was in record.files.items() if was.match(tree.get(path))}
            earlier = record.made_from
        elif cards.SIGNATURE in self._card(commit, tree):
            ours = _release_1_files(self.tree(commit, with_commits=True))
        if ours and not self.made_from.may_replace:
            earlier = earlier or cards.made_from_in(self._card(commit, tree), self.url, "name")
            self.made_from.refuse_to_replace(earlier, self.url, "name")
        others = [path for path in sorted(tree.keys() - ours) if re.fullmatch(self.claimed, path)]
        if others:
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
            if cards.SIGNATURE in card and not cards.has_our_part(card):  # of release 1 or 2
                [file] = hf.get_paths_info(
                    self.id, CARD, expand=True, revision=commit, repo_type=self.kind
                )
                if not (isinstance(file, hf.RepoFile) and _is_from_our_commit(file)):
                    raise cards.Edited("it was edited after an earlier release wrote it")
                card = ""
            version = metadata.version("topk_assets")
            ours += f"\nPublished with topk_assets {version}.\n"
            return cards.with_our_part(card, ours).encode(errors="surrogateescape")
        except cards.Edited as error:
            raise TopkError(
                f"The card of {self.url} cannot be updated: {error}.\nIn its {CARD}, put a line "
                f"`{cards.BEGIN}` before the part that may be replaced, instead of any such "
                f"line, and `{cards.END}` after it. All outside them is kept, but for `configs`."
            ) from None

    def _card(self, commit: str, tree: Tree) -> str:
        if CARD not in tree:
            return ""
        return self.read(commit, CARD).decode("utf-8-sig", "surrogateescape")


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
        tree = repo.tree(commit)
        repo.our_files(commit, tree)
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
        files[RECORD] = _encode_record(staying | written, repo.made_from)
        changed = differing(files, tree)
        if changed or stale:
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
            lost = differing(files, repo.tree(commit))
            if lost:
                raise TopkError(
                    f"{repo.id} lacks {len(lost)} file(s) after commit {commit}, such as {lost[0]}."
                    "\nThe Hub drops what the repo's .gitignore matches: remove that line and "
                    "publish again."
                )
        return Published(commit, len(files), len(uploaded), tuple(sorted(deleted)))

    return call_hub(attempt, f"publish to {repo.id}", also_retry=(409, 412))


def _encode_record(files: Mapping[str, Digests], made_from: MadeFrom) -> bytes:
    version = metadata.version("topk_assets")
    record = Record(
        written_by="topk_assets", files=dict(files), version=version, made_from=made_from
    )
    return json.dumps(record.model_dump(), indent=1, sort_keys=True).encode()


def _release_1_files(tree: Tree) -> dict[str, Digests]:
    """For a repo whose card is ours. `tree` gives each file's last commit, where the Hub does."""
    return {
        path: Digests.listed(file)
        for path, file in tree.items()
        if _RELEASE_1_FILES.fullmatch(path)
        and (file.last_commit is None or _is_from_our_commit(file))
    }


def _is_from_our_commit(file: hf.RepoFile) -> bool:
    return bool(file.last_commit and _OUR_TITLE.fullmatch(file.last_commit.title))
