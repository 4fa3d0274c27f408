"""What counting alone achieves."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from topk_assets.engine.texts import Array
from topk_assets.loader import BlockLoader
from topk_assets.loader.epochs import IGNORED
from topk_assets.tokens.blocks import BlockFolder

_MOST_TOKENS = 10_000_000  # that are counted


class Baselines:
    """A unigram and a bigram model of the train blocks.

    The unigrams add one to each count. The bigrams fall back on them, as by Witten and Bell.
    """

    def __init__(self, blocks: BlockFolder) -> None:
        self._size = size = blocks.vocab_size
        loader = BlockLoader(blocks, batch_size=1, labels="shifted")
        keys = [
            (batch["input_ids"] * size + batch["labels"])[batch["labels"] != IGNORED]
            for batch in islice(loader, max(_MOST_TOKENS // blocks.seq_len, 1))
        ]
        self._pairs, self._counts = np.unique(np.concatenate(keys), return_counts=True)
        before, after = np.divmod(self._pairs, size)
        uses = np.bincount(after, self._counts, size) + 1
        self._shares = uses / uses.sum()
        self._followed = np.bincount(before, self._counts, size)
        self._followers = np.maximum(np.bincount(before, minlength=size), 1)

    def unigram_losses(self, rows: Sequence[Sequence[int]]) -> list[Array]:
        return [-np.log(self._shares[np.array(row[1:])]) for row in rows]

    def bigram_losses(self, rows: Sequence[Sequence[int]]) -> list[Array]:
        return [self._bigram_losses(np.array(row[:-1]), np.array(row[1:])) for row in rows]

    def _bigram_losses(self, before: Array, after: Array) -> Array:
        keys = before * self._size + after
        at = np.searchsorted(self._pairs, keys) % len(self._pairs)
        seen, followers = self._counts[at] * (self._pairs[at] == keys), self._followers[before]
        shares = (seen + followers * self._shares[after]) / (self._followed[before] + followers)
        return np.asarray(-np.log(shares))
