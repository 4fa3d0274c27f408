"""What a file's name says about its format."""

import posixpath
import re

from topk_assets.recipe import ReadingSpec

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
