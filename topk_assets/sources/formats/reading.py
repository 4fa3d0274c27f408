"""What the readers share: the format that a name promises, a `Reading` in and `Batch`es out."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.engine.errors import TopkError
from topk_assets.engine.texts import Array
from topk_assets.recipe import ReadingSpec
from topk_assets.sources.files import DataFile

# In the order that `datasets` breaks ties with.
FORMAT_NAMES = ("parquet", "arrow", "jsonl", "json", "csv", "text", "tsv", "markdown")
READABLE = (
    "Parquet (.parquet), Arrow (.arrow), JSON Lines (.jsonl, .ndjson), JSON (.json), CSV (.csv), "
    "TSV (.tsv), text (.txt) and Markdown (.md), plain or compressed (.gz, .zst)"
)
COMPRESSED = (".gz", ".gzip", ".zst", ".zstd")
_FORMATS = {
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "tsv",
    ".txt": "text",
    ".train": "text",  # BabyLM's names
    ".dev": "text",
    ".test": "text",
    ".md": "markdown",
    ".markdown": "markdown",
}
# Data, though perhaps unreadable: a `train.zip` still decides what the training split is.
_PACKED = (*COMPRESSED, ".bz2", ".xz", ".zip")
# A story may have such a name too, so these count only beside other data.
_NOTES = re.compile(
    r"(?i:(readme|licen[cs]e|copying|changelog|contributing|requirements)([-_.].*)?|changes|notes?"
    r"|notice|authors|citation|todo|about|training|evaluation|datasheet|data(set)?[-_]?card|stats"
    r"|statistics|meta(data)?|manifest|vocab(ulary)?|merges|tokenizer(_config)?|(md5|sha\d*)sums?)"
)
_ABOUT_THE_DATA = re.compile(r"(?i)(readme|licen[cs]e|copying)([-_.].*)?\.(md|markdown)")
BLOCK_BYTES = 1 << 20
SAMPLE_BYTES = 1 << 20  # what is detected is detected from this much
HAS_NUL = (
    "it holds a zero byte: the file is damaged, or is not text.\nRepair it, or set `encoding`."
)
CUT_SHORT = "If the file was cut short, write or download it again."


def stem_and_ending(name: str) -> tuple[str, str]:
    """
    >>> stem_and_ending("a/b.c.CSV.gz")
    ('a/b.c', '.csv')
    """
    stem, ending = posixpath.splitext(name)
    if ending.lower() in COMPRESSED:
        stem, ending = posixpath.splitext(stem)
    return stem, ending.lower()


def format_name(name: str, spec: ReadingSpec | None = None) -> str | None:
    """
    >>> format_name("data/Train.JSONL.zst"), format_name("notes.pdf")
    ('jsonl', None)
    """
    if spec and spec.format:
        return spec.format
    return _FORMATS.get(stem_and_ending(name)[1])


def looks_like_data(name: str) -> bool:
    return format_name(name) is not None or name.lower().endswith(_PACKED)


def is_named_as_notes(name: str) -> bool:
    stem, ending = stem_and_ending(posixpath.basename(name))
    return bool(_NOTES.fullmatch(stem)) or (ending == ".md" and bool(re.fullmatch("[A-Z_]+", stem)))


def without_notes(names: list[str], spec: ReadingSpec) -> list[str]:
    """Beside other data, Markdown is notes if it is named as such, or after a data file.

    >>> without_notes(["CHANGES.md", "a.csv", "a.md", "owl.md"], ReadingSpec())
    ['a.csv', 'owl.md']
    >>> without_notes(["README_de.md", "owl.md"], ReadingSpec())
    ['owl.md']
    """
    markdown = {name for name in names if format_name(name) == "markdown"}
    data = {stem_and_ending(n)[0] for n in names if n not in markdown and looks_like_data(n)}
    if data and spec.format != "markdown":
        notes = {
            n
            for n in markdown
            if spec.format or is_named_as_notes(n) or stem_and_ending(n)[0] in data
        }
        names = [name for name in names if name not in notes]
    return [name for name in names if not _ABOUT_THE_DATA.fullmatch(posixpath.basename(name))]


def is_plain_parquet(name: str, spec: ReadingSpec | None = None) -> bool:
    """Whether it can be read from its middle, which a compressed file cannot."""
    return format_name(name, spec) == "parquet" and not name.lower().endswith(COMPRESSED)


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
    chats: Sequence[str] = ()  # the columns of the text that hold lists of turns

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
