"""The keys of a source that say how its files are read. What is left out is detected."""

import codecs
from typing import Annotated, Literal

import pydantic
from pydantic import Field, StrictBool

from topk_assets.recipe.section import Count, Positive, Section, Text


class ReadingSpec(Section):
    column: Text | Annotated[tuple[Text, ...], Field(min_length=1)] | None = None
    format: (
        Literal["parquet", "arrow", "jsonl", "json", "csv", "tsv", "text", "markdown", "ids"] | None
    ) = None
    separator: Literal["endoftext", "blank_lines", "lines", "files"] | None = None
    encoding: Text | None = None
    delimiter: Annotated[str, Field(pattern=r'^[^"\r\n]$')] | None = None
    header_line: Count | None = None  # 0: there is no header
    quoted: StrictBool | None = None
    skip_bad_rows: StrictBool = False
    max_document_bytes: Annotated[Positive, Field(le=1 << 30)] = 10_000_000

    @property
    def text_columns(self) -> list[str]:
        """The columns that `column` names. Several are joined with a space."""
        return [self.column] if isinstance(self.column, str) else list(self.column or ())

    @pydantic.field_validator("column", mode="wrap")
    @classmethod
    def _names_columns(cls, value: object, check: pydantic.ValidatorFunctionWrapHandler) -> object:
        try:
            return check(value)
        except pydantic.ValidationError:  # it would report each half of the union
            raise ValueError("expected a name or a list of names. Put a number in quotes") from None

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
