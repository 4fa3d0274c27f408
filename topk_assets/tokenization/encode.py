"""Encode columns of documents into one stream of ids, with the end token after each.

gigatoken does the work, 40 times faster than `tokenizers`. It is young, so `tokenizers` stays
the judge: it encodes the first documents of every stream too, and any difference is an error.
"""

import importlib.util
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

from topk_assets.errors import TopkError
from topk_assets.text.columns import Array, Texts, buffers
from topk_assets.tokenization.files import MODEL_FILE
from topk_assets.tokenization.special import END

JUDGED_DOCUMENTS = 16


def has_gigatoken() -> bool:
    return importlib.util.find_spec("gigatoken") is not None


class Encoder:
    def __init__(self, folder: Path) -> None:
        model = (folder / MODEL_FILE).read_text(encoding="utf-8")
        self._judge = Tokenizer.from_str(model)
        self.vocab_size: int = self._judge.get_vocab_size()
        self.end_id: int = self._judge.token_to_id(END)
        self.dtype = np.dtype(np.uint16 if self.vocab_size <= 1 << 16 else np.uint32)
        self._fast = None
        if has_gigatoken():
            import gigatoken

            self._fast = gigatoken.Tokenizer.from_json(model)

    def encode(self, batches: Iterable[Texts]) -> Iterator[Array]:
        for number, texts in enumerate(batches):
            ids = self._encode_quickly(texts) if self._fast else self._encode_slowly(texts)
            if self._fast and number == 0:
                expected = self._encode_slowly(texts[:JUDGED_DOCUMENTS])
                if not np.array_equal(ids[: len(expected)], expected):
                    raise TopkError(
                        "gigatoken and tokenizers give different ids for this tokenizer.\n"
                        "Run `pip uninstall gigatoken` to encode with tokenizers alone."
                    )
            yield ids

    def _encode_quickly(self, texts: Texts) -> Array:
        assert self._fast is not None
        nothing, end = (pa.scalar(text, pa.large_string()) for text in ("", END))
        data, offsets = buffers(pc.binary_join_element_wise(texts, nothing, end))
        return np.asarray(self._fast.encode(data[: offsets[-1]].tobytes()), self.dtype)

    def _encode_slowly(self, texts: Texts) -> Array:
        encoded = self._judge.encode_batch_fast(texts.to_pylist(), add_special_tokens=False)
        return np.array([n for each in encoded for n in (*each.ids, self.end_id)], self.dtype)
