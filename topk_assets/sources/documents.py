"""Rows become documents: cleaned, and each given a split. Every reader of a source comes here."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from topk_assets.recipe import Cleaning, Recipe, SourceSpec
from topk_assets.sources import chunks
from topk_assets.sources.ranges import RowRange
from topk_assets.text import clean
from topk_assets.text.columns import Array, Texts
from topk_assets.text.split import in_validation


@dataclass(frozen=True)
class Documents:
    """A batch of rows. `texts` holds only those that were not dropped."""

    texts: Texts
    dropped: Array  # for each row, -1 or an index into `DocumentReader.reasons`
    held_out: Array  # for each row

    @property
    def training_texts(self) -> Texts:
        return self.texts.filter(~self.held_out[self.dropped < 0])


@dataclass(frozen=True)
class DocumentReader:
    cleaning: Cleaning
    read_reasons: tuple[str, ...]
    val_frac: float

    @classmethod
    def of(cls, recipe: Recipe, source: SourceSpec) -> Self:
        return cls(recipe.clean.for_source(source), tuple(chunks.reasons(source)), recipe.val_frac)

    @property
    def reasons(self) -> tuple[str, ...]:
        return (*self.read_reasons, *clean.reasons(self.cleaning))

    def read(self, rows: RowRange, batch_size: int) -> Iterator[Documents]:
        return (self.documents(batch, rows.held_out) for batch in rows.read(batch_size))

    def documents(self, rows: pa.RecordBatch, held_out: bool | None) -> Documents:
        texts = clean.normalize(rows["text"], self.cleaning)
        unfit = clean.find_unfit(texts, self.cleaning)
        dropped = np.where(
            unfit >= 0, unfit + len(self.read_reasons), np.from_dlpack(rows["dropped"])
        )
        return Documents(
            texts.filter(dropped < 0) if (dropped >= 0).any() else texts,
            dropped,
            in_validation(texts, self.val_frac)
            if held_out is None
            else np.full(len(rows), held_out),
        )
