"""One source with its files pinned, read straight through as portions of about a megabyte."""

import logging
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from topk_assets.errors import TopkError
from topk_assets.paths import local_path
from topk_assets.recipe import SourceSpec
from topk_assets.recipe.source import Window
from topk_assets.sources.chunks import read_filtered
from topk_assets.sources.files import DataFile, name_some
from topk_assets.sources.listing import list_files
from topk_assets.sources.source import detect_across_files

log = logging.getLogger(__name__)

PORTION_BYTES = 1 << 20


class Portion(NamedTuple):
    rows: pa.RecordBatch  # as `chunks.ROWS`
    held_out: bool | None  # None leaves it to each text's hash


Portions = Generator[Portion, None, None]


@dataclass(frozen=True)
class StreamSource:
    spec: SourceSpec
    files: tuple[DataFile, ...]
    validation: tuple[DataFile, ...]  # its own split, if it has one
    commit: str | None

    @classmethod
    def open(cls, source: "SourceLike") -> "StreamSource":
        if isinstance(source, StreamSource):
            return source
        listing = list_files(spec := _only_spec(source))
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
        """As in a build, its own split is deduplicated against the training documents."""
        if deduplicate or not self.spec.has_own_validation:
            yield from self.training(None)
        if self.spec.validation_rows:
            held_out = self._read(self.files, self.spec.windows[-1])
        else:
            held_out = self._read(self.validation, Window())
        yield from (Portion(rows, True) for rows in held_out)

    def _read(self, files: Iterable[DataFile], window: Window) -> Iterator[pa.RecordBatch]:
        held, size, reported = [], 0, {("column", "text")}
        # A share of 0 reads a Hub file by ranges, where more would download it to disk.
        batches = (
            (file, *read) for file in files for read in read_filtered(file, self.spec, share=0)
        )
        position = 0
        for file, batch, choices in batches:
            rows = batch[
                max(window.start - position, 0) : int(min(window.stop - position, len(batch)))
            ]
            position += len(batch)
            for choice in choices.items() - reported:
                log.info("detected %s: %s (first in %s)", *choice, file.name)
                reported.add(choice)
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


SourceLike = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Any] | StreamSource


def _only_spec(source: object) -> SourceSpec:
    given = source if isinstance(source, list | tuple) else [source]
    specs = [SourceSpec.from_settings(_plain(each), origin="`source`") for each in given]
    if len(specs) != 1 or specs[0].weight or specs[0].per_shard_cap_tokens:
        raise TopkError(
            "A stream reads one source, with no `weight` or `per_shard_cap_tokens`.\n"
            "To mix sources, run `topk build` on a recipe that lists them, and use BlockLoader."
        )
    return specs[0]


def _plain(value: object) -> object:
    """As a recipe file would hold it. A `Path` is never taken for an adapter or a Hub id."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, os.PathLike):
        return os.path.abspath(local_path(value))
    return value
