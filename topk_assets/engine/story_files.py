"""Story files: Parquet whose bytes do not depend on how the stories were batched.

Train or validation, by a hash of the text, so that a story's split never depends on others.

The first 32 bits of many texts' MD5 digests (RFC 1321).

One MD5 is a chain of dependent steps, so hashlib would take a tenth of a build at k=300. Here 128
texts of like length take each step side by side, in a loop that the compiler vectorizes.
"""

from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from topk_assets.engine.texts import Array, Texts, buffers, compiled

_LANES = 128
_STEPS = np.arange(64)
_ROUNDS = _STEPS // 16
_CONSTANTS = (np.abs(np.sin(_STEPS + 1)) * 2**32).astype(np.uint32)
_WORDS = (np.array([1, 5, 3, 7])[_ROUNDS] * _STEPS + np.array([0, 1, 5, 0])[_ROUNDS]) % 16
_SHIFTS = np.array([[7, 12, 17, 22], [5, 9, 14, 20], [4, 11, 16, 23], [6, 10, 15, 21]], np.uint32)
_START = np.array([0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476], np.uint32)


def md5_prefixes(texts: Texts) -> Array:
    """For each text, `int(hashlib.md5(text.encode()).hexdigest()[:8], 16)`."""
    data, offsets = buffers(texts)
    first_words = np.empty(len(texts), np.uint32)
    block, state, before = (np.empty((rows, _LANES), np.uint32) for rows in (16, 4, 4))
    longest_first = np.argsort(-np.diff(offsets))
    _hash(data, offsets, longest_first, block, state, before, first_words)
    return first_words.byteswap()


@compiled
def _hash(
    data: Array, offsets: Array, order: Array, block: Array, state: Array, before: Array, out: Array
) -> None:
    for first in range(0, len(order), _LANES):
        rows = order[first : first + _LANES]
        for word in range(4):
            for lane in range(_LANES):
                state[word, lane] = _START[word]
        active, done = len(rows), 0
        while active:
            for lane in range(active):
                _load(data, offsets[rows[lane]], offsets[rows[lane] + 1], done, block, lane)
            _compress(block, state, before, active)
            done += 64
            while active and offsets[rows[active - 1] + 1] - offsets[rows[active - 1]] + 9 <= done:
                active -= 1
                out[rows[active]] = state[0, active]


@compiled
def _load(data: Array, start: int, stop: int, done: int, block: Array, lane: int) -> None:
    """Bytes `done` to `done + 64` of the padded text, as little-endian words."""
    left = stop - start - done
    whole = max(min(left // 4, 16), 0)
    for word in range(whole):
        at, value = np.uint64(start + done + 4 * word), np.uint64(0)
        for i in range(4):
            value |= np.uint64(data[at + np.uint64(i)]) << np.uint64(8 * i)
        block[word, np.uint64(lane)] = value
    for word in range(whole, 16):
        block[word, lane] = 0
    if 0 <= left < 64:
        for i in range(4 * whole, left):
            block[whole, lane] |= np.int64(data[start + done + i]) << 8 * (i % 4)
        block[whole, lane] |= 0x80 << 8 * (left % 4)
    if left <= 55:
        block[14, lane], block[15, lane] = (stop - start) << 3, (stop - start) >> 29


@compiled
def _compress(block: Array, state: Array, before: Array, lanes: int) -> None:
    for word in range(4):
        for lane in range(lanes):
            before[word, lane] = state[word, lane]
    for step in range(64):
        a, b, c, d = (
            state[-step % 4],
            state[(1 - step) % 4],
            state[(2 - step) % 4],
            state[(3 - step) % 4],
        )
        words, constant, stage = block[_WORDS[step]], _CONSTANTS[step], step // 16
        shift = _SHIFTS[stage, step % 4]
        back = np.uint32(32 - shift)
        for lane in range(lanes):
            x, y, z = b[lane], c[lane], d[lane]
            if stage == 0:
                mixed = z ^ x & (y ^ z)
            elif stage == 1:
                mixed = y ^ z & (x ^ y)
            else:
                mixed = x ^ y ^ z if stage == 2 else y ^ (x | ~z)
            total = np.uint32(a[lane] + mixed + constant + words[lane])
            a[lane] = x + (np.uint32(total << (shift & 31)) | np.uint32(total >> (back & 31)))
    for word in range(4):
        for lane in range(lanes):
            state[word, lane] += before[word, lane]


SPLITS = ("train", "validation")
MANY_ROWS = 100_000
# For sources below so many rows. The steps are few, since crossing one rebuilds everything.
_SHARES = (5_000, 0.1), (20_000, 0.05), (50_000, 0.02), (MANY_ROWS, 0.01)


def usable_val_frac(rows: int, of_many: float) -> float:
    """A share that holds out 250 rows or more, but never more than a tenth.

    >>> [usable_val_frac(rows, 0.005) for rows in (2299, 11_441, 99_999, 100_000)]
    [0.1, 0.05, 0.01, 0.005]
    """
    return next((share for below, share in _SHARES if rows < below), of_many)


def in_validation(texts: Texts, val_frac: float) -> Array:
    """Which texts are held out: those whose MD5's first 32 bits, modulo a million, are low."""
    return md5_prefixes(texts) % 1_000_000 < val_frac * 1_000_000


_COLUMNS = [
    ("id", pa.int64(), "The row in the source, from 0"),
    ("text", pa.string(), "The rewritten story"),
    ("original", pa.string(), "The source's text, repaired; null without a vocabulary"),
    ("n_words", pa.int32(), "Words in the original"),
    ("n_oov", pa.int32(), "Words outside the lexicon"),
    ("n_unk", pa.int32(), "UNK placeholders"),
    ("n_unk_distinct", pa.int32(), "Different UNK placeholders"),
    ("n_names", pa.int32(), "NAME placeholders"),
    ("n_dropped", pa.int32(), "Deleted words"),
    ("unk_lemmas", pa.list_(pa.string()), "What each UNK stands for, in order"),
    ("status", pa.string(), "Always ok"),
]
_PART = ("part", pa.int32(), "The passage's number in its story, from 0")
MEANINGS = {name: meaning for name, _, meaning in (*_COLUMNS, _PART)}
_ROW_GROUP_BYTES = 2 << 20


def schema_of(*, passages: bool) -> pa.Schema:
    columns = [*_COLUMNS, _PART] if passages else _COLUMNS
    return pa.schema([(name, kind) for name, kind, _ in columns])


class StoryWriter:
    """Ends a row group at the story that brings its `text` column to a fixed size."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self._schema = schema
        path.parent.mkdir(exist_ok=True)
        self._writer = pq.ParquetWriter(
            path,
            schema,
            compression="zstd",
            use_dictionary=["status", "unk_lemmas.list.element"],
            write_statistics=[field.name for field in schema if pa.types.is_integer(field.type)],
        )
        self._waiting: list[pa.RecordBatch] = []
        self._room = _ROW_GROUP_BYTES

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._writer:
            if error is None:
                self._flush()

    def write(self, stories: pa.RecordBatch) -> None:
        stories = stories.select(self._schema.names).cast(self._schema)
        while stories.num_rows:
            filled = np.cumsum(pc.binary_length(stories["text"]))
            taken = min(int(np.searchsorted(filled, self._room)) + 1, stories.num_rows)
            self._waiting.append(stories[:taken])
            self._room -= int(filled[taken - 1])
            stories = stories[taken:]
            if self._room <= 0:
                self._flush()

    def _flush(self) -> None:
        if self._waiting:
            self._writer.write_table(pa.Table.from_batches(self._waiting).combine_chunks())
        self._waiting, self._room = [], _ROW_GROUP_BYTES


def read_texts(path: Path) -> Iterator[Texts]:
    """The `text` column, a row group at a time."""
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, columns=["text"], use_threads=False)
            yield table["text"].combine_chunks().cast(pa.large_string())
