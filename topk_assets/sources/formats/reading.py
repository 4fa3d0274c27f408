"""What every format's reader is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.errors import TopkError
from topk_assets.recipe import ReadingSpec
from topk_assets.sources.files import DataFile
from topk_assets.text.columns import Array

BLOCK_BYTES = 1 << 20
SAMPLE_BYTES = 1 << 20  # what is detected is detected from this much
HAS_NUL = (
    "it holds a zero byte: the file is damaged, or is not text.\nRepair it, or set `encoding`."
)
CUT_SHORT = "If the file was cut short, write or download it again."


class Fault(Exception):
    """A cause and its fix, raised by code that does not know the file or the place."""


@dataclass
class Reading:
    """One pass over one file."""

    file: DataFile
    spec: ReadingSpec
    extra: Sequence[str] = ()
    skip: int = 0  # leading rows yet to be left out; a reader that can jump over some lowers it
    line: int = 1  # the first one not yet read
    choices: dict[str, str] = field(default_factory=dict)
    passed_over: Sequence[str] = ()  # columns of strings that were not taken for the text

    @property
    def max_record_bytes(self) -> int:
        """Room for a document within the limit, with every byte escaped, and its other columns."""
        return 6 * self.spec.max_document_bytes + (1 << 20)

    def error(self, place: str, problem: object) -> TopkError:
        return TopkError(f"{self.file}, {place}: {problem}")

    def too_long(self, what: str = "the document") -> str:
        return (
            f"{what} is over the limit of {self.spec.max_document_bytes:,} bytes.\n"
            "Divide it, or raise the source's `max_document_bytes`."
        )

    def undecodable(self, byte: int) -> str:
        encoding = self.spec.encoding or self.choices.get("encoding", "utf-8")
        what = f"byte 0x{byte:02X}" if encoding.lower() in ("utf-8", "utf8") else "a character"
        return (
            f"{what} is not {encoding.upper()}.\n"
            "Repair it, or set the source's `encoding` if the file has another, "
            "such as windows-1252."
        )


@dataclass
class Batch:
    """Rows as a reader found them. Those with a problem may hold anything."""

    texts: pa.LargeStringArray
    place: Callable[[int], str]  # of a row, for messages
    extra: Mapping[str, pa.Array] = field(default_factory=dict)
    problems: dict[int, str] = field(default_factory=dict)  # by row: the cause, then the fix
    boilerplate: Array | None = None  # which rows are a Project Gutenberg header or licence

    @classmethod
    def of_problem(cls, place: str, problem: str, types: Mapping[str, pa.DataType]) -> "Batch":
        extra = {name: pa.nulls(1, kind) for name, kind in types.items()}
        return cls(pa.nulls(1, pa.large_string()), lambda _: place, extra, {0: problem})


def refuse_lfs_pointer(file: DataFile, stream: BinaryIO) -> None:
    if file.size >= 1024:  # no pointer is, so a large remote file is spared the request
        return
    if stream.read(64).startswith(b"version https://git-lfs.github.com/spec/"):
        raise TopkError(
            f"{file} is a Git LFS pointer, not the data that it stands for.\n"
            "Install Git LFS, and run `git lfs pull` in its repository."
        )
    stream.seek(0)


def longer_than(limit: int, texts: pa.Array) -> list[int]:
    if texts.get_total_buffer_size() <= limit:
        return []
    return np.flatnonzero(pc.binary_length(texts).fill_null(0).to_numpy() > limit).tolist()
