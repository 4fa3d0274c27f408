"""Encode columns of documents into token ids.

gigatoken does the work where it can, about 100 times faster than `tokenizers`; else each distinct
chunk is encoded once. The tokenizer's own library has the last word: it encodes the first
documents of every file or stream too, and a difference is an error.
"""

import importlib.util
from collections.abc import Callable, Collection, Sequence
from functools import cache
from itertools import chain
from typing import Any
from unicodedata import ucd_3_2_0

import numpy as np
import pyarrow.compute as pc

from topk_assets.engine.errors import TopkError
from topk_assets.engine.scan import CROWDED, LEAD, LETTER, Scanner, classify
from topk_assets.engine.texts import (
    Array,
    Texts,
    as_texts,
    buffers,
    compiled,
    from_buffers,
    matches,
)
from topk_assets.engine.workers import reused
from topk_assets.tokens.backends import Backend
from topk_assets.tokens.byte_level import literal
from topk_assets.tokens.files import TokenizerFiles
from topk_assets.tokens.train import SPACE_AFTER_WHITESPACE

_CHECKED_DOCUMENTS = 16
_CHECKED_CHARACTERS = 10_000

Encoded = tuple[Array, Array]  # all the ids, and how many each document has


def has_gigatoken() -> bool:
    return importlib.util.find_spec("gigatoken") is not None


def id_type(vocab_size: int) -> np.dtype[Any]:
    return np.dtype(np.uint16 if vocab_size <= 1 << 16 else np.uint32)


class Encoder:
    """A control token in a document's text is encoded as text. A placeholder is not one."""

    def __init__(self, files: TokenizerFiles) -> None:
        self._backend, self._origin = files.load(), files.origin
        self.vocab_size = self._backend.vocab_size
        self.end_id = self.token_id(self._backend.end_token)
        self.dtype = id_type(self.vocab_size)
        self._fast: Callable[[Texts], Encoded] | None = None
        self._needs_library: Callable[[Texts], Array] | None = None  # `_fast` gets them wrong
        self.why_slow = self._use_gigatoken()
        if self.why_slow and self._backend.can_cut:
            self._fast = ByChunk(self._backend)
            self._needs_library = lambda texts: matches(texts, SPACE_AFTER_WHITESPACE)
            self.why_slow = None

    def token_id(self, token: str) -> int:
        found = self._backend.token_id(token)
        if found is None:
            raise TopkError(f"{self._origin} has no token {token!r}. Name one of its tokens.")
        return found

    def check(self, texts: Texts) -> None:
        """Raise if the quick way and the library disagree on the first of these texts."""
        if not self._fast:
            return
        texts = pc.utf8_slice_codeunits(texts[:_CHECKED_DOCUMENTS], 0, _CHECKED_CHARACTERS)
        if not np.array_equal(self.encode(texts)[0], self._encode_slowly(texts)[0]):
            raise TopkError(
                f"The quick encoder and the library of {self._origin} give different ids.\n"
                "Run `pip uninstall gigatoken` to encode without it."
            )

    def encode_with_ends(self, texts: Texts) -> Encoded:
        """With the end token after each document."""
        ids, lengths = self.encode(texts)
        return np.insert(ids, np.cumsum(lengths), self.end_id), lengths + 1

    def encode(self, texts: Texts) -> Encoded:
        is_slow = self._needs_library(texts) if self._needs_library else None
        if is_slow is None or not is_slow.any():
            return self._encode_quickly(texts)
        parts = (
            self._encode_quickly(texts.filter(~is_slow)),
            self._encode_slowly(texts.filter(is_slow)),
        )
        lengths = np.empty(len(texts), np.int64)
        lengths[~is_slow], lengths[is_slow] = (part[1] for part in parts)
        is_slow_id = np.repeat(is_slow, lengths)
        ids = np.empty(len(is_slow_id), self.dtype)
        ids[~is_slow_id], ids[is_slow_id] = (part[0] for part in parts)
        return ids, lengths

    def decode(self, ids: Sequence[int]) -> str:
        """The text, control tokens included."""
        return self._backend.decode(np.asarray(ids, np.int64).tolist())

    def _use_gigatoken(self) -> str | None:
        """Returns why it cannot be used, if so."""
        if not has_gigatoken():
            return "gigatoken is not installed"
        model = self._backend.to_json()
        if model is None:
            return "this tokenizer has no tokenizer.json for gigatoken to run"
        import gigatoken

        try:
            fast = gigatoken.Tokenizer.from_json(model)
        except (ValueError, RuntimeError) as error:
            return f"gigatoken cannot run this tokenizer ({str(error)[:200]})"

        def encode(texts: Texts) -> Encoded:
            rows = fast.encode_batch(texts.to_pylist(), parallel=False).layout
            offsets = np.asarray(rows.offsets)
            return rows.content.data[: offsets[-1]], np.diff(offsets)

        controls = "|".join(map(literal, self._backend.controls))
        is_normalized = getattr(self._backend.library, "normalizer", None) is not None

        def needs_library(texts: Texts) -> Array:
            recent = has_recent(texts, is_normalized=is_normalized)
            return recent | matches(texts, controls) if controls else recent

        self._fast, self._needs_library = encode, needs_library
        return None

    def _encode_quickly(self, texts: Texts) -> Encoded:
        if self._fast is None or not len(texts):
            return self._encode_slowly(texts)
        ids, lengths = self._fast(texts)
        return ids.astype(self.dtype), lengths

    def _encode_slowly(self, texts: Texts) -> Encoded:
        rows = self._backend.encode(texts.to_pylist())
        ids = np.fromiter(chain.from_iterable(rows), self.dtype)
        return ids, np.fromiter(map(len, rows), np.int64)


encoder_for = reused(Encoder)  # making one takes up to a second


def evaluate(encoder: Encoder, texts: list[str], forms: Collection[str]) -> dict[str, Any]:
    """How well a tokenizer fits held-out stories: the fields of `tokenizer_stats.json`."""
    if not texts:
        return {"vocab_size": encoder.vocab_size}
    ids, lengths = encoder.encode(as_texts(texts))
    decoded = [encoder.decode(row.tolist()) for row in np.split(ids, np.cumsum(lengths)[:-1])]
    stats = {
        "vocab_size": encoder.vocab_size,
        "tokens_per_story": round(len(ids) / len(texts), 1),
        "tokens_per_word": round(len(ids) / max(sum(len(text.split()) for text in texts), 1), 3),
        "roundtrip_exact": f"{sum(map(str.__eq__, texts, decoded))}/{len(texts)}",
    }
    if forms:
        whole = int((encoder.encode(as_texts([f" {form}" for form in forms]))[1] == 1).sum())
        stats["lexicon_forms_single_token"] = round(whole / len(forms), 4)
    return stats


_MOST_IDS = 1 << 23  # remembered; only text without spaces reaches this before CROWDED


class ByChunk:
    """Encodes each distinct chunk once, and copies its ids wherever it occurs.

    For tokenizers whose text can be cut, and not for texts that match SPACE_AFTER_WHITESPACE.
    """

    # Chunk n has _ids[_starts[n]:_starts[n + 1]]. Chunk 0 is the empty one between texts.
    _starts: Array
    _ids: Array

    def __init__(self, backend: Backend) -> None:
        self._backend, self._classes = backend, classify(LETTER, (LEAD, " "))
        self._forget()

    def __call__(self, texts: Texts) -> tuple[Array, Array]:
        if len(self._scanner) > CROWDED or len(self._ids) > _MOST_IDS:
            self._forget()
        scan = self._scanner.scan(texts)
        new = self._backend.encode(self._scanner.tokens(len(self._starts) - 1).to_pylist())
        ends = len(self._ids) + np.cumsum(np.fromiter(map(len, new), np.int64))
        self._starts = np.concatenate([self._starts, ends])
        self._ids = np.concatenate([self._ids, np.fromiter(chain.from_iterable(new), np.uint32)])
        lengths = np.add.reduceat(np.diff(self._starts)[scan.ids], scan.bounds[:-1])
        ids = np.empty(lengths.sum(), np.uint32)
        _copy(scan.ids, self._starts, self._ids, ids)
        return ids, lengths

    def _forget(self) -> None:
        self._scanner = Scanner(self._classes)
        self._starts, self._ids = np.zeros(2, np.int64), np.zeros(0, np.uint32)


@compiled
def _copy(chunks: Array, starts: Array, known: Array, ids: Array) -> None:
    written = 0
    for chunk in chunks:
        for at in range(starts[chunk], starts[chunk + 1]):
            ids[written] = known[at]
            written += 1


# Unassigned in RE2's tables, which are no newer than those of any library that splits text here.
_UNASSIGNED = r"[^\pL\pM\pN\pP\pS\pZ\p{Cc}\p{Cf}\p{Co}]"
# That takes a millisecond to compile, which Latin letters and common punctuation are spared.
_BEYOND_LATIN = r"[^\x00-\x{2ff}\x{2000}-\x{205f}]"


def has_recent(texts: Texts, *, is_normalized: bool) -> Array:
    """Which texts hold a character so recent that gigatoken and a library can disagree on it.

    Each has its own Unicode tables: one splits at a new letter that the other keeps in its word.
    """
    pattern = f"{_UNASSIGNED}|{_recent_marks()}" if is_normalized else _UNASSIGNED
    data, offsets = buffers(texts)
    data = data[offsets[0] : offsets[-1]]
    beyond_ascii = data[data > 127]  # whole characters, and far fewer to search than the texts
    joined = from_buffers(beyond_ascii, np.array([0, len(beyond_ascii)], np.int64))
    if matches(joined, _BEYOND_LATIN)[0] and matches(joined, pattern)[0]:
        return matches(texts, pattern)
    return np.zeros(len(texts), np.bool_)


@cache
def _recent_marks() -> str:
    """The normalizers of `tokenizers` have far older tables, so they order fewer marks."""
    old = (each for each in map(chr, range(1 << 16)) if ucd_3_2_0.category(each)[0] == "M")
    return rf"[^\PM{literal(''.join(old))}]"
