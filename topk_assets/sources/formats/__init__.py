"""File formats, each read once from its start as batches of rows, in bounded memory."""

from topk_assets.sources.formats.read import ColumnsTaken, Rows, read_rows
from topk_assets.sources.formats.reading import (
    FORMAT_NAMES,
    READABLE,
    format_name,
    is_plain_parquet,
    looks_like_data,
    without_notes,
)
from topk_assets.sources.formats.text import holds_a_document_a_file

__all__ = [
    "FORMAT_NAMES",
    "READABLE",
    "ColumnsTaken",
    "Rows",
    "format_name",
    "holds_a_document_a_file",
    "is_plain_parquet",
    "looks_like_data",
    "read_rows",
    "without_notes",
]
