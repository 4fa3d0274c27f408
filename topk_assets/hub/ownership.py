"""Which files of a repo we wrote. Each repo carries a record of them, with their digests."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path

import huggingface_hub as hf
import pydantic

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
_RELEASE_1_TITLE = re.compile(r"Build \S+ from source revision \w+")


class Digests(pydantic.BaseModel, frozen=True):
    """The Hub lists a large file by its SHA-256 and a small one by its git id. It chooses."""

    sha256: str | None
    git: str | None

    @classmethod
    def of(cls, content: Content) -> "Digests":
        size = len(content) if isinstance(content, bytes) else content.stat().st_size
        digests = hashlib.sha256(), hashlib.sha1(b"blob %d\0" % size)
        for digest in digests:
            if isinstance(content, bytes):
                digest.update(content)
            else:
                with content.open("rb") as file:
                    while piece := file.read(1 << 20):
                        digest.update(piece)
        return cls(sha256=digests[0].hexdigest(), git=digests[1].hexdigest())

    def match(self, remote: hf.RepoFile | None) -> bool:
        if remote is None:
            return False
        return self.sha256 == remote.lfs.sha256 if remote.lfs else self.git == remote.blob_id


class Record(pydantic.BaseModel):
    written_by: str = pydantic.Field(pattern="^topk_assets$")
    files: dict[str, Digests]


def write_record(files: Mapping[str, Digests]) -> bytes:
    record = Record(written_by="topk_assets", files=dict(files))
    return json.dumps(record.model_dump(), indent=1, sort_keys=True).encode()


def recorded_files(record: bytes, tree: Tree) -> dict[str, Digests]:
    """The files of the record that are still as we wrote them. Raises ValueError if it is none."""
    files = Record.model_validate_json(record).files
    return {path: digests for path, digests in files.items() if digests.match(tree.get(path))}


def release_1_files(tree: Tree) -> dict[str, Digests]:
    """For a repo whose card is ours. `tree` gives each file's last commit, where the Hub does."""
    return {
        path: Digests(sha256=file.lfs.sha256, git=None)
        if file.lfs
        else Digests(sha256=None, git=file.blob_id)
        for path, file in tree.items()
        if _RELEASE_1_FILES.fullmatch(path)
        and (file.last_commit is None or _RELEASE_1_TITLE.fullmatch(file.last_commit.title))
    }
