"""One source with its files pinned, read straight through as portions of about a megabyte."""

import logging
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from topk_assets.paths import local_path
from topk_assets.recipe import SourceSpec
from topk_assets.recipe.source import Window
from topk_assets.sources.chunks import read_filtered
from topk_assets.sources.files import DataFile, name_some
from topk_assets.sources.formats import ColumnsTaken
from topk_assets.sources.listing import list_files
from topk_assets.sources.source import detect_across_files

log = logging.getLogger(__name__)

PORTION_BYTES = 1 << 20


class Portion(NamedTuple):
    rows: pa.RecordBatch  # as `chunks.ROWS`
    held_out: bool | None  # None leaves it to each text's hash
    source: int = 0  # its number in a mix
    is_mended: bool = True  # False turns `Cleaning.mend` off
    is_guarded: bool = False  # against copies of validation documents


Portions = Generator[Portion, None, None]


@dataclass(frozen=True)
class StreamSource:
    spec: SourceSpec
    files: tuple[DataFile, ...]
    validation: tuple[DataFile, ...]  # its own split, if it has one
    commit: str | None
    _reported: set[tuple[str, str]] = field(default_factory=lambda: {("column", "text")})
    _columns_taken: ColumnsTaken = field(default_factory=ColumnsTaken, compare=False)

    @classmethod
    def open(cls, spec: SourceSpec) -> "StreamSource":
        listing = list_files(spec)
        spec = spec.model_copy(update=detect_across_files(listing, spec))
        if skipped := listing.skipped:
            log.warning(
                "%d file(s) of the source are not read: %s", len(skipped), name_some(skipped)
            )
        return cls(spec, tuple(listing.files), tuple(listing.validation), listing.commit)

    def training(self, random: np.random.RandomState | None) -> Portions:
        """All but its own validation split. With `random`, files and portions are shuffled."""
        files: Sequence[DataFile] = self.files
        if random and not self.spec.has_rows:  # rows are counted through the files in order
            files = [files[number] for number in random.permutation(len(files))]
        for window in (window for window in self.spec.windows if not window.held_out):
            for rows in self._read(files, window):
                rows = rows.take(random.permutation(len(rows))) if random else rows
                yield Portion(rows, window.held_out)

    def holding_validation(self, deduplicate: bool) -> Portions:
        """With `deduplicate`, its own split comes after the training documents."""
        if deduplicate or not self.spec.has_own_validation:
            yield from self.training(None)
        if self.spec.validation_rows:
            held_out = self._read(self.files, self.spec.windows[-1])
        else:
            held_out = self._read(self.validation, Window())
        yield from (Portion(rows, True) for rows in held_out)

    def read_file(self, file: DataFile, skip: int = 0) -> Iterator[pa.RecordBatch]:
        # A share of 0 reads a Hub file by ranges, where more would download it to disk.
        for rows, choices in read_filtered(file, self.spec, skip=skip, share=0):
            self._columns_taken.add(file, self.spec, choices)
            for choice in choices.items() - self._reported:
                log.info("detected %s: %s (first in %s)", *choice, file.name)
                self._reported.add(choice)
            yield rows

    def _read(self, files: Iterable[DataFile], window: Window) -> Iterator[pa.RecordBatch]:
        held, size = [], 0
        position = 0
        for batch in (batch for file in files for batch in self.read_file(file)):
            rows = batch[
                max(window.start - position, 0) : int(min(window.stop - position, len(batch)))
            ]
            position += len(batch)
            if len(rows):
                held.append(rows)
                size += rows.nbytes
            if size >= PORTION_BYTES:
                yield pa.concat_batches(held)
                held, size = [], 0
            if position >= window.stop:
                break
        if held:
            yield pa.concat_batches(held)


SourceLike = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Any]


def specs_of(source: SourceLike) -> list[SourceSpec]:
    return [
        each.spec
        if isinstance(each, StreamSource)
        else SourceSpec.from_settings(_plain(each), origin="`source`")
        for each in _listed(source)
    ]


def open_sources(source: SourceLike) -> list[StreamSource]:
    """Those that are open already stay as they are, so that two loaders read one revision."""
    return [
        each if isinstance(each, StreamSource) else StreamSource.open(spec)
        for each, spec in zip(_listed(source), specs_of(source), strict=True)
    ]


def shown(sources: Iterable[StreamSource]) -> str:
    return ", ".join(source.spec.shown_path for source in sources)


def _listed(source: object) -> Sequence[object]:
    return source if isinstance(source, list | tuple) else [source]


def _plain(value: object) -> object:
    """As a recipe file would hold it. A `Path` is never taken for an adapter or a Hub id."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, os.PathLike):
        return os.path.abspath(local_path(value))
    return value
