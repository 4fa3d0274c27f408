"""Documents as token ids, in memory and on disk: encoded once, and shuffled by a seed.

A worker encodes each story file, and caches it under its digest and the tokenizer's. Both shuffles
work on more documents than memory holds.
"""

import logging
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import xxhash

from topk_assets.engine.errors import TopkError
from topk_assets.engine.manifest import fingerprint
from topk_assets.engine.progress import track_files
from topk_assets.engine.story_files import read_texts
from topk_assets.engine.texts import Array, Texts, compiled
from topk_assets.engine.workers import Workers
from topk_assets.tokens.encode import Encoder, encoder_for
from topk_assets.tokens.files import TokenizerFiles

log = logging.getLogger(__name__)

CACHE = "token-ids"  # in a store's cache
ENCODING_VERSION = 1  # raise it when the same stories and tokenizer can give other ids

_LENGTH = np.dtype(np.uint32)
TOKENS_AT_ONCE = 1 << 23
_BYTES_A_FAULT = 1 << 15
_WINDOW_TOKENS_A_DOCUMENT = 4
_SMALLEST_WINDOW = 1 << 24


@dataclass(frozen=True)
class Tokenized:
    ids: Array  # end to end, with any end tokens
    lengths: Array  # int64

    def take(self, rows: Array) -> "Tokenized":
        # Slices, because Arrow's `take` and NumPy's indexing hold 8 bytes a token besides.
        offsets = offsets_of(self.lengths)
        spans = map(slice, offsets[rows].tolist(), offsets[rows + 1].tolist())
        return Tokenized(np.concatenate([self.ids[span] for span in spans]), self.lengths[rows])

    def cut(self, rows: Array) -> Iterator["Tokenized"]:
        """The runs between these ascending row numbers, without a copy."""
        offsets = offsets_of(self.lengths)
        for start, stop in pairwise(rows):
            yield Tokenized(self.ids[offsets[start] : offsets[stop]], self.lengths[start:stop])


@dataclass(frozen=True)
class TokenFile:
    """A file of bare ids, with a file of the documents' lengths beside it."""

    path: Path
    dtype: np.dtype[Any]

    @property
    def lengths_path(self) -> Path:
        return self.path.with_name(f"{self.path.name}.lengths")

    @property
    def tokens(self) -> int:
        return self.path.stat().st_size // self.dtype.itemsize

    @property
    def documents(self) -> int:
        return self.lengths_path.stat().st_size // _LENGTH.itemsize

    def lengths(self) -> Array:
        return np.fromfile(self.lengths_path, _LENGTH).astype(np.int64)

    def open(self) -> Tokenized:
        """The ids are mapped, not read."""
        if not self.tokens:  # an empty file cannot be mapped
            return Tokenized(np.zeros(0, self.dtype), self.lengths())
        return Tokenized(np.asarray(np.memmap(self.path, self.dtype, "r")), self.lengths())

    def read_into(self, out: Array, targets: Array, starts: Array, lengths: Array) -> None:
        """Copy spans of ids to places in `out`, which is taken as flat.

        Spans that lie close share the page faults of a map. The larger the corpus, the farther
        apart its shuffled blocks lie, and then a read for each costs less.
        """
        if not lengths.any():  # an empty file cannot be mapped
            return
        room, width = out.data.cast("B"), self.dtype.itemsize
        spans = zip(*((each * width).tolist() for each in (targets, starts, lengths)), strict=True)
        if self.tokens * width < _BYTES_A_FAULT * len(starts):
            ids = np.memmap(self.path, np.uint8, "r").data
            for target, start, size in spans:
                room[target : target + size] = ids[start : start + size]
            return
        with self.path.open("rb") as file:
            for target, start, size in spans:
                if os.preadv(file.fileno(), [room[target : target + size]], start) < size:
                    raise TopkError(f"{self.path} was cut short during the build.\nBuild again.")

    def batches(self, tokens_at_once: int) -> Iterator[Tokenized]:
        """The documents, in batches of about this size."""
        lengths = self.lengths()
        batch_numbers = offsets_of(lengths)[:-1] // tokens_at_once
        firsts = np.flatnonzero(np.diff(batch_numbers, prepend=-1))
        with self.path.open("rb") as file:
            for start, stop in pairwise([*firsts, len(lengths)]):
                batch = lengths[start:stop]
                yield Tokenized(np.fromfile(file, self.dtype, batch.sum()), batch)

    def write(self, batches: Iterable[Tokenized], *, append: bool = False) -> Self:
        mode = "ab" if append else "wb"
        with self.path.open(mode) as ids, self.lengths_path.open(mode) as lengths:
            for batch in batches:
                ids.write(np.ascontiguousarray(batch.ids, self.dtype).data)
                lengths.write(batch.lengths.astype(_LENGTH).data)
        return self

    def delete(self) -> None:
        self.path.unlink()
        self.lengths_path.unlink()


def offsets_of(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def cache_key(sha256: str, tokenizer_fingerprint: str) -> str:
    """Each cached file's name is this, or starts with this and a dot."""
    return fingerprint(ENCODING_VERSION, sha256, tokenizer_fingerprint)


def encode_files(
    digests: Mapping[Path, str], tokenizer: Path, workers: Workers, *, cache: Path, into: Path
) -> Iterator[TokenFile]:
    """In order. `digests` has each story file's SHA-256. What `cache` lacks is written `into`."""
    into.mkdir(parents=True, exist_ok=True)
    of_tokenizer = TokenizerFiles.read(tokenizer).fingerprint
    distinct = {sha256: file for file, sha256 in digests.items()}  # all empty files are alike
    tasks = [(file, cache_key(sha256, of_tokenizer)) for sha256, file in distinct.items()]
    results = workers.map(partial(_find_or_encode, tokenizer, cache, into), tasks)
    tracked, files, encoded = track_files(results, "encoding", len(tasks)), {}, 0
    for sha256 in digests.values():
        if sha256 not in files:
            files[sha256], is_new = next(tracked)
            encoded += files[sha256].tokens if is_new else 0
        yield files[sha256]
    if encoded:
        log.info(f"encoded {encoded:,} tokens")


def _find_or_encode(
    tokenizer: Path, cache: Path, into: Path, task: tuple[Path, str]
) -> tuple[TokenFile, bool]:
    stories, key = task
    encoder = encoder_for(TokenizerFiles.read(tokenizer))
    cached = TokenFile(cache / key, encoder.dtype)
    if _is_whole(cached):
        return cached, False
    # Aside, since a task may run twice at once, and two story files may have the same bytes.
    aside = TokenFile(into / f".{uuid.uuid4().hex}", encoder.dtype).write(_encode(encoder, stories))
    _checksum_path(aside).write_bytes(_checksum(aside))
    file = TokenFile(into / key, encoder.dtype)
    for written, place in zip(_paths(aside), _paths(file), strict=True):
        written.replace(place)
    return file, True


def _encode(encoder: Encoder, stories: Path) -> Iterator[Tokenized]:
    for number, texts in enumerate(_read(stories)):
        if number == 0:
            encoder.check(texts)
        yield Tokenized(*encoder.encode_with_ends(texts))


def _read(stories: Path) -> Iterator[Texts]:
    again = "Build or copy the folder again."
    try:
        for texts in filter(len, read_texts(stories)):
            if texts.null_count:
                raise TopkError(f"{stories} has nulls in its `text` column.\n{again}")
            yield texts
    except (OSError, KeyError, pa.ArrowException) as error:
        raise TopkError(f"Cannot read the `text` column of {stories}: {error}\n{again}") from None


def _is_whole(file: TokenFile) -> bool:
    exists = all(path.is_file() for path in _paths(file))
    return exists and _checksum_path(file).read_bytes() == _checksum(file)


def _paths(file: TokenFile) -> list[Path]:
    return [file.path, file.lengths_path, _checksum_path(file)]


def _checksum_path(file: TokenFile) -> Path:
    return file.path.with_name(f"{file.path.name}.checksum")


def _checksum(file: TokenFile) -> bytes:
    hasher = xxhash.xxh3_128()
    for path in (file.path, file.lengths_path):
        with path.open("rb") as stream:
            while part := stream.read(1 << 20):
                hasher.update(part)
    return hasher.digest()


def in_order(files: Iterable[TokenFile]) -> Iterator[Tokenized]:
    for file in files:
        yield from file.batches(TOKENS_AT_ONCE)


def in_piles(files: Sequence[TokenFile], seed: int, scratch: Path) -> Iterator[Tokenized]:
    """Deals the documents into random piles on disk and shuffles each: two passes at any size."""
    random = np.random.default_rng(seed)
    count = -(-sum(file.tokens for file in files) // TOKENS_AT_ONCE)
    piles = [TokenFile(scratch / f"pile-{n}", files[0].dtype).write([]) for n in range(count)]
    for documents in in_order(files):
        chosen = random.integers(count, size=len(documents.lengths))
        by_pile = documents.take(np.argsort(chosen, kind="stable"))
        edges = offsets_of(np.bincount(chosen, minlength=count))
        for pile, run in zip(piles, by_pile.cut(edges), strict=True):
            pile.write([run], append=True)
    for pile in piles:
        for whole in pile.batches(pile.tokens + 1):
            yield whole.take(random.permutation(len(whole.lengths)))
        pile.delete()


def as_a_list(files: Sequence[TokenFile], out: TokenFile, *, seed: int, end_id: int) -> TokenFile:
    """The documents in the order of `default_rng(seed).shuffle`, each with `end_id` added.

    Each one's place is worked out from the lengths alone, and the output filled a window at a time.
    The window grows with the number of documents, so the passes depend only on their mean length.
    """
    counts = [file.documents for file in files]
    total = sum(file.tokens for file in files) + sum(counts)
    out.write([])
    if not total:
        return out
    starts = np.concatenate([file.lengths() + 1 for file in files])
    order = np.random.default_rng(seed).permutation(len(starts))
    for low in range(0, len(order), TOKENS_AT_ONCE):
        lengths = starts[order[low : low + TOKENS_AT_ONCE]]
        out.write([Tokenized(np.zeros(0, out.dtype), lengths)], append=True)
    _sizes_to_starts(starts, order)
    del order
    size = max(_WINDOW_TOKENS_A_DOCUMENT * len(starts), _SMALLEST_WINDOW)
    for low in range(0, total, size):
        window = np.full(min(size, total - low), end_id, out.dtype)
        for file, places in zip(
            files, np.split(starts, np.cumsum(counts[:-1], dtype=int)), strict=True
        ):
            documents = file.open()
            _scatter(documents.ids, documents.lengths, places, window, low)
        out.write([Tokenized(window, np.zeros(0, np.int64))], append=True)
    return out


@compiled
def _sizes_to_starts(sizes: Array, order: Array) -> None:
    start = 0
    for row in order:
        sizes[row], start = start, start + sizes[row]


@compiled
def _scatter(ids: Array, lengths: Array, targets: Array, window: Array, low: int) -> None:
    start = 0
    for row in range(len(lengths)):
        target = targets[row] - low
        for at in range(max(-target, 0), min(lengths[row], len(window) - target)):
            window[target + at] = ids[start + at]
        start += lengths[row]
