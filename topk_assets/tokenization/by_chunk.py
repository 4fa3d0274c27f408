"""Encode each distinct chunk of text once, and copy its ids wherever it occurs.

This is the quick path for tokenizers whose text can be cut, but whose pattern gigatoken lacks.
"""

from itertools import chain

import numpy as np

from topk_assets.text.columns import Array, Texts, compiled
from topk_assets.text.scan import CROWDED, LEAD, LETTER, Scanner, classify
from topk_assets.tokenization.backend import Backend

_MOST_IDS = 1 << 23  # remembered; only text without spaces reaches this before CROWDED


class ByChunk:
    """Not for texts that match `counts.SPACE_AFTER_WHITESPACE`."""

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
