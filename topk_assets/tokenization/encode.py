"""Encode columns of documents into one stream of ids, with the end token after each.

gigatoken does the work where it can, about 100 times faster than `tokenizers`; else each distinct
chunk is encoded once. The tokenizer's own library stays the judge: it encodes the first documents
of every stream too, and a difference is an error.
"""

import importlib.util
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow.compute as pc

from topk_assets.errors import TopkError
from topk_assets.text.columns import Array, Texts, matches
from topk_assets.tokenization.by_chunk import ByChunk
from topk_assets.tokenization.byte_level import literal
from topk_assets.tokenization.counts import SPACE_AFTER_WHITESPACE
from topk_assets.tokenization.files import TokenizerFiles
from topk_assets.tokenization.recent_unicode import has_recent
from topk_assets.workers import reused

_JUDGED_DOCUMENTS = 16
_JUDGED_CHARACTERS = 10_000

Encoded = tuple[Array, Array]  # all the ids, and how many each document has


def has_gigatoken() -> bool:
    return importlib.util.find_spec("gigatoken") is not None


def id_type(vocab_size: int) -> np.dtype[Any]:
    return np.dtype(np.uint16 if vocab_size <= 1 << 16 else np.uint32)


class Encoder:
    """A control token in a document's text is encoded as text. A placeholder is not one."""

    def __init__(self, files: TokenizerFiles) -> None:
        self._judge, self._origin = files.load(), files.origin
        self.vocab_size = self._judge.vocab_size
        self.end_id = self.token_id(self._judge.end_token)
        self.dtype = id_type(self.vocab_size)
        self._fast: Callable[[Texts], Encoded] | None = None
        self._for_judge: Callable[[Texts], Array] | None = None  # those that `_fast` gets wrong
        self.why_slow = self._use_gigatoken()
        if self.why_slow and self._judge.can_cut:
            self._fast = ByChunk(self._judge)
            self._for_judge = lambda texts: matches(texts, SPACE_AFTER_WHITESPACE)
            self.why_slow = None

    def token_id(self, token: str) -> int:
        if (found := self._judge.token_id(token)) is None:
            raise TopkError(f"{self._origin} has no token {token!r}. Name one of its tokens.")
        return found

    def stream(self, batches: Iterable[Texts]) -> Iterator[Array]:
        for number, texts in enumerate(batches):
            if number == 0 and self._fast:
                self._compare(
                    pc.utf8_slice_codeunits(texts[:_JUDGED_DOCUMENTS], 0, _JUDGED_CHARACTERS)
                )
            ids, lengths = self.encode(texts)
            yield np.insert(ids, np.cumsum(lengths), self.end_id)

    def encode(self, texts: Texts) -> Encoded:
        if not self._for_judge or not (judged := self._for_judge(texts)).any():
            return self._encode_quickly(texts)
        parts = (
            self._encode_quickly(texts.filter(~judged)),
            self._encode_slowly(texts.filter(judged)),
        )
        lengths = np.empty(len(texts), np.int64)
        lengths[~judged], lengths[judged] = (part[1] for part in parts)
        is_judged = np.repeat(judged, lengths)
        ids = np.empty(len(is_judged), self.dtype)
        ids[~is_judged], ids[is_judged] = (part[0] for part in parts)
        return ids, lengths

    def decode(self, ids: Sequence[int]) -> str:
        """The text, control tokens included."""
        return self._judge.decode(np.asarray(ids, np.int64).tolist())

    def _use_gigatoken(self) -> str | None:
        """Returns why it cannot be used, if so."""
        if not has_gigatoken():
            return "gigatoken is not installed"
        if (model := self._judge.to_json()) is None:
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

        controls = "|".join(map(literal, self._judge.controls))
        is_normalized = getattr(self._judge.library, "normalizer", None) is not None

        def for_judge(texts: Texts) -> Array:
            recent = has_recent(texts, is_normalized=is_normalized)
            return recent | matches(texts, controls) if controls else recent

        self._fast, self._for_judge = encode, for_judge
        return None

    def _compare(self, texts: Texts) -> None:
        if not np.array_equal(self.encode(texts)[0], self._encode_slowly(texts)[0]):
            raise TopkError(
                f"The quick encoder and the library of {self._origin} give different ids.\n"
                "Run `pip uninstall gigatoken` to encode without it."
            )

    def _encode_quickly(self, texts: Texts) -> Encoded:
        if self._fast is None or not len(texts):
            return self._encode_slowly(texts)
        ids, lengths = self._fast(texts)
        return ids.astype(self.dtype), lengths

    def _encode_slowly(self, texts: Texts) -> Encoded:
        rows = self._judge.encode(texts.to_pylist())
        ids = np.fromiter(chain.from_iterable(rows), self.dtype)
        return ids, np.fromiter(map(len, rows), np.int64)


encoder_for = reused(Encoder)  # making one takes up to a second
