"""Seeded shuffles of more documents than memory holds.

`in_piles` deals documents into random piles on disk and shuffles each, in two passes whatever the
size. `as_a_list` gives the order of a shuffled list, which defines the impossible languages.
It works out each document's place from the lengths alone, then fills the output a window at a time.
The window grows with the number of documents, so the passes depend only on their mean length.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from topk_assets.text.columns import Array, compiled
from topk_assets.tokens.tokenized import TokenFile, Tokenized, offsets_of

TOKENS_AT_ONCE = 1 << 23
_WINDOW_TOKENS_A_DOCUMENT = 4
_SMALLEST_WINDOW = 1 << 24


def in_order(files: Iterable[TokenFile]) -> Iterator[Tokenized]:
    for file in files:
        yield from file.batches(TOKENS_AT_ONCE)


def in_piles(files: Sequence[TokenFile], seed: int, scratch: Path) -> Iterator[Tokenized]:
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
    """The documents in the order of `default_rng(seed).shuffle`, each with `end_id` added."""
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
