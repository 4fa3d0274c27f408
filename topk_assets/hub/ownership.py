"""Which files of a repo we wrote. Each repo carries a record of them, with their digests."""

import hashlib
import importlib.util
import json
import re
import tempfile
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

import huggingface_hub as hf
import pydantic

from topk_assets.recipe.made_from import MadeFrom

RECORD, CARD = ".topk-files.json", "README.md"

Content = Path | bytes
Tree = Mapping[str, hf.RepoFile]

# The first release kept no record. It wrote only these names, in commits with this title.
_RELEASE_1_FILES = re.compile(
    r"data/(train|validation)-(\w+-)?\d{5,}\.parquet|stats\.json"
    r"|blocks\d\w*/((train|validation)-\d{5,}-of-\d{5,}\.parquet|meta\.json)"
    r"|(blocks\d\w*/tokenizer/)?"
    r"(tokenizer\.(json|pkl|model)|(tokenizer_config|tokenizer_stats|lexicon)\.json)"
)
_OUR_TITLE = re.compile(r"Build \S+ from source revision \w+")  # in every release
_LARGEST_IN_GIT = 32 << 20  # the Hub's own limit is lower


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
        if (size := content.stat().st_size) <= _LARGEST_IN_GIT:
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


def write_record(files: Mapping[str, Digests], made_from: MadeFrom) -> bytes:
    version = metadata.version("topk_assets")
    record = Record(
        written_by="topk_assets", files=dict(files), version=version, made_from=made_from
    )
    return json.dumps(record.model_dump(), indent=1, sort_keys=True).encode()


def is_from_our_commit(file: hf.RepoFile) -> bool:
    return bool(file.last_commit and _OUR_TITLE.fullmatch(file.last_commit.title))


def release_1_files(tree: Tree) -> dict[str, Digests]:
    """For a repo whose card is ours. `tree` gives each file's last commit, where the Hub does."""
    return {
        path: Digests.listed(file)
        for path, file in tree.items()
        if _RELEASE_1_FILES.fullmatch(path)
        and (file.last_commit is None or is_from_our_commit(file))
    }
