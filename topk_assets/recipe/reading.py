"""The keys of a source that say how its files are read. What is left out is detected."""

import codecs
from typing import Annotated, Literal

import pydantic
from pydantic import Field, StrictBool

from topk_assets.recipe.section import Count, Positive, Section, Text


class ReadingSpec(Section):
    column: Text | None = None
    format: Literal["parquet", "arrow", "jsonl", "json", "csv", "tsv", "text", "ids"] | None = None
    separator: Literal["endoftext", "blank_lines", "lines", "files"] | None = None
    encoding: Text | None = None
    delimiter: Annotated[str, Field(pattern=r'^[^"\r\n]$')] | None = None
    header_line: Count | None = None  # 0: there is no header
    quoted: StrictBool | None = None
    skip_bad_rows: StrictBool = False
    max_document_bytes: Annotated[Positive, Field(le=1 << 30)] = 10_000_000

    @pydantic.field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str | None) -> str | None:
        if name is not None:
            try:
                "a".encode(name).decode(name, "replace")
                codecs.getincrementaldecoder(name)
            except (LookupError, ValueError):
                raise ValueError(f"{name!r} is not an encoding such as windows-1252") from None
        return name
