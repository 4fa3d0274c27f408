"""Encode columns of documents into one stream of ids, with the end token after each.

gigatoken does the work, about 100 times faster than `tokenizers`. It is young, so `tokenizers`
stays the judge: it encodes the first documents of every stream too, and a difference is an error.
"""

import importlib.util
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc
from tokenizers import Tokenizer

from topk_assets.errors import TopkError
from topk_assets.text.columns import Array, Texts, matches
from topk_assets.tokenization.files import TokenizerFiles
from topk_assets.tokenization.special import is_placeholder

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
        model = json.loads(files.model) | {"truncation": None, "padding": None}
        added = model.get("added_tokens") or []
        for token in added:
            is_control = token["special"] or token["content"] == files.end_token
            token["special"] = is_control and not is_placeholder(token["content"])
        self._control = "|".join(_literal(token["content"]) for token in added if token["special"])
        self.judge = Tokenizer.from_str(text := json.dumps(model))
        self.judge.encode_special_tokens = True
        self.vocab_size: int = max(self.judge.get_vocab().values()) + 1
        self.end_id: int = self.judge.token_to_id(files.end_token)
        self.dtype = id_type(self.vocab_size)
        self._fast: Any = None
        self.why_slow: str | None = "gigatoken is not installed"
        if has_gigatoken():
            import gigatoken

            try:
                self._fast, self.why_slow = gigatoken.Tokenizer.from_json(text), None
            except (ValueError, RuntimeError) as error:
                self.why_slow = f"gigatoken cannot run this tokenizer ({str(error)[:200]})"

    def stream(self, batches: Iterable[Texts]) -> Iterator[Array]:
        for number, texts in enumerate(batches):
            if number == 0 and self._fast:
                self._compare(
                    pc.utf8_slice_codeunits(texts[:_JUDGED_DOCUMENTS], 0, _JUDGED_CHARACTERS)
                )
            ids, lengths = self.encode(texts)
            yield np.insert(ids, np.cumsum(lengths), self.end_id)

    def encode(self, texts: Texts) -> Encoded:
        if self._fast is None:
            return self._encode_slowly(texts)
        literal = matches(texts, self._control) if self._control else np.zeros(len(texts), bool)
        if not literal.any():
            return self._encode_quickly(texts)
        parts = (
            self._encode_quickly(texts.filter(~literal)),
            self._encode_slowly(texts.filter(literal)),
        )
        lengths = np.empty(len(texts), np.int64)
        lengths[~literal], lengths[literal] = (part[1] for part in parts)
        is_literal = np.repeat(literal, lengths)
        ids = np.empty(len(is_literal), self.dtype)
        ids[~is_literal], ids[is_literal] = (part[0] for part in parts)
        return ids, lengths

    def decode(self, ids: Sequence[int]) -> str:
        """The text, control tokens included."""
        return str(self.judge.decode(ids, skip_special_tokens=False))

    def _compare(self, texts: Texts) -> None:
        if not np.array_equal(self.encode(texts)[0], self._encode_slowly(texts)[0]):
            raise TopkError(
                "gigatoken and tokenizers give different ids for this tokenizer.\n"
                "Run `pip uninstall gigatoken` to encode with tokenizers alone."
            )

    def _encode_quickly(self, texts: Texts) -> Encoded:
        if not len(texts):
            return self._encode_slowly(texts)
        rows = self._fast.encode_batch(texts.to_pylist(), parallel=False).layout
        offsets = np.asarray(rows.offsets)
        return rows.content.data[: offsets[-1]].astype(self.dtype), np.diff(offsets)

    def _encode_slowly(self, texts: Texts) -> Encoded:
        encoded = self.judge.encode_batch_fast(texts.to_pylist(), add_special_tokens=False)
        ids = np.array([n for each in encoded for n in each.ids], self.dtype)
        return ids, np.array([len(each) for each in encoded], np.int64)


def _literal(text: str) -> str:
    """An RE2 pattern for exactly this text."""
    return re.sub(r"[^A-Za-z0-9]", lambda found: f"\\x{{{ord(found[0]):x}}}", text)
