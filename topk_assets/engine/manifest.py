"""What an artifact is made of and from: its files' digests, its inputs' fingerprints, its facts.

A manifest, like any small JSON file of ours, may have been edited or damaged since.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic

from topk_assets.engine.errors import TopkError, explain_unreadable

FORMAT = 1
BOOKKEEPING = ".topk"
MANIFESTS = f"{BOOKKEEPING}/manifests"


def _can_exist(path: str) -> str:
    if max(map(len, path.encode().split(b"/"))) > 255:
        raise ValueError("a part is longer than a file name can be")
    return path


# No part may start with a dot, so a manifest cannot point outside its folder.
_RELATIVE_PATH = r"^\w[\w.-]*(/\w[\w.-]*)*$"
RelativePath = Annotated[
    str, pydantic.Field(pattern=_RELATIVE_PATH), pydantic.AfterValidator(_can_exist)
]
ArtifactName = Annotated[str, pydantic.Field(pattern=r"^\w[\w-]*$")]


class DamagedManifest(TopkError):
    """A manifest that cannot be read. A build replaces it; `topk verify` reports it."""


def fingerprint(*parts: object) -> str:
    """A short digest of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class FileRecord(pydantic.BaseModel, frozen=True):
    size: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "FileRecord":
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return cls(size=path.stat().st_size, sha256=digest)

    def difference(self, path: Path, *, by_size: bool = False) -> str | None:
        """How the file at `path` differs from this record, if it does."""
        try:
            if not path.is_file():
                return "is missing"
            size = path.stat().st_size
            if size != self.size:
                return f"has {size:,} bytes instead of {self.size:,}"
            return None if by_size or self.of(path) == self else "has changed (its SHA-256 differs)"
        except OSError as error:
            return f"cannot be read ({error.strerror})"


def digest_of(files: Mapping[str, FileRecord]) -> str:
    """Of their names and contents."""
    return fingerprint({name: record.sha256 for name, record in files.items()})


class Manifest(pydantic.BaseModel, frozen=True):
    format: int = FORMAT
    name: ArtifactName
    fingerprint: str
    inputs: dict[ArtifactName, str]
    files: dict[RelativePath, FileRecord]
    facts: dict[str, Any]
    stays_unlisted: bool = False  # once the recipe leaves it out, for as long as its inputs stay

    @property
    def size(self) -> int:
        return sum(record.size for record in self.files.values())

    def write(self, path: Path) -> None:
        content = self.model_dump(mode="json")
        path.write_text(json.dumps(content | {"checksum": fingerprint(content)}, indent=1))

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        try:
            return cls.parse(path.read_bytes(), str(path))
        except OSError as error:
            raise TopkError(
                f"Cannot read {path}: {error.strerror}.\n"
                "Check that it is a file that you may read, and that no build is running."
            ) from None

    @classmethod
    def parse(cls, written: bytes, place: str) -> "Manifest":
        damaged = DamagedManifest(f"{place} is damaged. Build again to replace it.")
        try:
            content = json.loads(written)
            checksum = content.pop("checksum")
            if checksum != fingerprint(content):
                raise damaged
            if content["format"] > FORMAT:
                raise TopkError(
                    f"{place} has format {content['format']}, and this topk_assets reads up to "
                    f"{FORMAT}. Upgrade topk_assets, or set another `out`."
                )
            return cls.model_validate(content)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise damaged from None


@dataclass(frozen=True)
class Draft:
    """A finished artifact in a scratch folder, laid out as it will be in the store."""

    folder: Path
    files: dict[str, FileRecord]
    facts: dict[str, Any]


def seal(
    folder: Path, facts: dict[str, Any], *, known: dict[str, FileRecord] | None = None
) -> Draft:
    """Record every file under `folder`. Workers do their own and pass them on as `known`."""
    names = sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())
    if odd := [name for name in names if not re.fullmatch(_RELATIVE_PATH, name)]:
        raise TopkError(
            f"Cannot store {odd[0]!r}: a name may have letters, digits, `_`, `.` and `-`."
        )
    files = {name: (known or {}).get(name) or FileRecord.of(folder / name) for name in names}
    return Draft(folder, files, facts)


def manifest_paths(root: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted((root / MANIFESTS).glob("*.json"))}


Shape = TypeVar("Shape")
_adapter: Any = cache(pydantic.TypeAdapter)


def read_json(path: Path, shape: type[Shape], fix: str) -> Shape:
    with explain_unreadable(path, fix):
        return _parse(path.read_bytes(), shape)


def read_json_lines(path: Path, shape: type[Shape], fix: str) -> list[Shape]:
    with explain_unreadable(path, fix):
        lines = enumerate(path.read_bytes().splitlines(), 1)
        return [_parse(line, shape, f"line {n}, ") for n, line in lines if line.strip()]


def _parse(content: bytes, shape: type[Shape], place: str = "") -> Shape:
    try:
        parsed: Shape = _adapter(shape).validate_python(json.loads(content))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "the whole"
        raise ValueError(f"{place}{key:.80}: {first['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{place}{error}") from None
    return parsed
