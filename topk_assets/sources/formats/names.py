"""What a file's name says about its format."""

from pathlib import PurePosixPath

from topk_assets.recipe import ReadingSpec

# In the order that `datasets` breaks ties with.
FORMAT_NAMES = ("parquet", "arrow", "jsonl", "json", "csv", "text", "tsv")
READABLE = (
    "Parquet (.parquet), Arrow (.arrow), JSON Lines (.jsonl, .ndjson), JSON (.json), CSV (.csv), "
    "TSV (.tsv) and text (.txt), plain or compressed (.gz, .zst)"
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
}
# Data, though perhaps unreadable: a `train.zip` still decides what the training split is.
_PACKED = (*COMPRESSED, ".bz2", ".xz", ".zip")


def format_name(name: str, spec: ReadingSpec | None = None) -> str | None:
    """
    >>> format_name("data/Train.JSONL.zst"), format_name("notes.pdf")
    ('jsonl', None)
    """
    if spec and spec.format:
        return spec.format
    path = PurePosixPath(name.lower())
    return _FORMATS.get(
        PurePosixPath(path.stem).suffix if path.suffix in COMPRESSED else path.suffix
    )


def looks_like_data(name: str) -> bool:
    return format_name(name) is not None or name.lower().endswith(_PACKED)


def is_plain_parquet(name: str, spec: ReadingSpec | None = None) -> bool:
    return format_name(name, spec) == "parquet" and not name.lower().endswith(COMPRESSED)
