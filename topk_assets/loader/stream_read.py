"""From a stream's source to one split's token ids, by the steps of a build with no vocabulary.

A source is read in portions of about a megabyte. `Encoding` treats each alone, so any worker can
run it. `without_copies` goes in order.
"""

import logging
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from topk_assets.engine.errors import TopkError
from topk_assets.engine.paths import local_path
from topk_assets.engine.story_files import in_validation
from topk_assets.engine.texts import Array, count_words, hash_texts
from topk_assets.recipe import SourceSpec
from topk_assets.recipe.source import Window
from topk_assets.sources.files import DataFile, name_some
from topk_assets.sources.formats import ColumnsTaken
from topk_assets.sources.listing import list_files
from topk_assets.sources.rows import read_filtered
from topk_assets.sources.source import detect_across_files
from topk_assets.stories.documents import Documents
from topk_assets.stories.judge import DUPLICATE, Candidates, InOrder, Judge
from topk_assets.tokens.encode import Encoder
from topk_assets.tokens.files import TokenizerFiles
from topk_assets.vocabulary.rewriter import KEPT

log = logging.getLogger(__name__)

SourceLike = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Any]

PORTION_BYTES = 1 << 20
IN_VALIDATION, MAY_BE_IN_VALIDATION = "in_validation", "may_be_in_validation"


class Portion(NamedTuple):
    rows: pa.RecordBatch  # as `sources.rows.ROWS`
    held_out: bool | None  # None leaves it to each text's hash
    source: int = 0  # its number in a mix
    is_mended: bool = True  # False turns `Cleaning.mend` off
    is_guarded: bool = False  # against copies of validation documents


Portions = Generator[Portion, None, None]


@dataclass(frozen=True)
class StreamSource:
    """One source with its files pinned, read straight through."""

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
        skipped = listing.skipped
        if skipped:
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
            start, stop = max(window.start - position, 0), min(window.stop - position, len(batch))
            rows = batch[start : int(stop)]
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


def open_sources(source: SourceLike) -> list[StreamSource]:
    """Those that are open already stay as they are, so that two loaders read one revision."""
    return [
        each if isinstance(each, StreamSource) else StreamSource.open(spec)
        for each, spec in zip(_listed(source), specs_of(source), strict=True)
    ]


def specs_of(source: SourceLike) -> list[SourceSpec]:
    return [
        each.spec
        if isinstance(each, StreamSource)
        else SourceSpec.from_settings(_plain(each), origin="`source`")
        for each in _listed(source)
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


@dataclass(frozen=True)
class HeldOut:
    """Keeps exact copies of validation documents out of training.

    Where a text's hash decides its split, its copies share that split. So this is needed only if a
    source names its validation rows. Those stay whole, and training gives way.
    """

    hashes: bytes  # of the named validation documents: sorted, 8 bytes each
    val_frac: float  # of a mix's other sources. What they hold out is unknown until they are read.

    @classmethod
    def read(cls, sources: Sequence[StreamSource], judges: Sequence[Judge]) -> "HeldOut":
        hashes, val_frac = [np.zeros(0, np.uint64)], 0.0
        for source, judge in zip(sources, judges, strict=True):
            if not source.spec.has_own_validation:
                val_frac = judge.val_frac
                continue
            for portion in source.holding_validation(deduplicate=False):
                hashes.append(hash_texts(judge.clean(portion.rows, True).texts)[:, 0])
        return cls(np.unique(np.concatenate(hashes)).tobytes(), val_frac)

    @property
    def reasons(self) -> list[str]:
        return [IN_VALIDATION, MAY_BE_IN_VALIDATION] if self.val_frac else [IN_VALIDATION]

    def kept_from(self, documents: Documents) -> Documents:
        """The documents without the training ones that validation has, or may have."""
        known, own = np.frombuffer(self.hashes, np.uint64), hash_texts(documents.texts)[:, 0]
        is_known = known.searchsorted(own) < known.searchsorted(own, "right")
        documents = documents.dropping(IN_VALIDATION, is_known & _is_training(documents))
        if not self.val_frac:
            return documents
        is_drawn = in_validation(documents.texts, self.val_frac)
        return documents.dropping(MAY_BE_IN_VALIDATION, is_drawn & _is_training(documents))


def _is_training(documents: Documents) -> Array:
    return ~documents.held_out[documents.is_kept]


@dataclass(frozen=True)
class EncodedPortion:
    ids: Array  # with the end token after each document
    lengths: Array  # of each document, in ids
    candidates: Candidates  # of every row, since a validation one must not repeat a training one
    is_encoded: Array  # for each row
    dropped: dict[str, int]
    source: int

    @property
    def counts(self) -> dict[str, int]:
        kept = len(self.lengths)
        dropped = {f"dropped_{reason}": count for reason, count in self.dropped.items()}
        read = kept + sum(dropped.values())
        return {"read": read, "kept": kept, **dropped, "tokens": len(self.ids)}


Encode = Callable[[Iterable[Portion]], Iterator[EncodedPortion]]  # in order, perhaps in workers


@dataclass
class Encoding:
    judges: list[Judge]  # one for each source
    tokenizer: TokenizerFiles
    held_out: bool  # the split that is wanted
    avoided: HeldOut | None = None  # by the portions that are guarded
    _is_checked: bool = field(default=False, init=False)

    @cached_property
    def _encoder(self) -> Encoder:
        """Made where it is used, since it cannot be pickled for a worker."""
        return Encoder(self.tokenizer)

    def __call__(self, portion: Portion) -> EncodedPortion:
        judge = self.judges[portion.source]
        if not portion.is_mended:
            judge = replace(judge, cleaning=replace(judge.cleaning, mend=False))
        documents = judge.clean(portion.rows, portion.held_out)
        documents = documents.dropping("empty", count_words(documents.texts) == 0)
        reasons = [*judge.cleaning_reasons, "empty"]
        if self.avoided and portion.is_guarded:
            documents = self.avoided.kept_from(documents)
            reasons += self.avoided.reasons
        is_wanted = documents.held_out == self.held_out
        found = Counter(documents.reasons[is_wanted].tolist())
        dropped = {reason: found[reason] for reason in reasons}
        texts = documents.texts.filter(is_wanted[documents.is_kept])
        if len(texts) and not self._is_checked:
            self._encoder.check(texts)
            self._is_checked = True
        ids, lengths = self._encoder.encode_with_ends(texts)
        if portion.held_out is None:  # split by their hashes, the two splits share no text
            documents = documents.dropping("other_split", ~is_wanted[documents.is_kept])
        candidates = Candidates.of(documents, hashed=judge.deduplicate)
        is_encoded = is_wanted & documents.is_kept
        return EncodedPortion(ids, lengths, candidates, is_encoded, dropped, portion.source)


def without_copies(portions: Iterable[EncodedPortion]) -> Iterator[EncodedPortion]:
    with tempfile.TemporaryDirectory(prefix="topk-seen-") as folder:
        order = None
        for portion in portions:
            try:
                order = order or InOrder(partial(Path, folder), deduplicate=True)
                is_new = order.choose(portion.candidates).reasons[portion.is_encoded] == KEPT
            except OSError as error:
                raise TopkError(
                    f"Cannot keep the documents' hashes in {folder}: {error.strerror}.\n"
                    "Set TMPDIR to a folder with 100 bytes free for each document."
                ) from None
            yield replace(
                portion,
                ids=portion.ids[is_new.repeat(portion.lengths)],
                lengths=portion.lengths[is_new],
                dropped=portion.dropped | {DUPLICATE: int((~is_new).sum())},
            )
