"""The shuffle family: a sentence's own tokens in another order."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.random import Generator, default_rng

from topk_assets.perturbation.prepared import Prepared
from topk_assets.perturbation.sentences import Sentences
from topk_assets.text.columns import Array, compiled

MOST_TOKENS = 350
_MASKS = np.array([(1 << bound.bit_length()) - 1 for bound in range(MOST_TOKENS)], np.uint16)


def control(prepared: Prepared) -> Sentences:
    return prepared.sentences


def nondeterministic(prepared: Prepared, generator: Generator) -> Sentences:
    """What `generator.shuffle` does to each sentence in turn."""
    ids, lengths = prepared.sentences.ids.copy(), prepared.sentences.lengths
    _swap(ids, lengths, draw_swaps(lengths, generator))
    return Sentences(ids, lengths)


def deterministic(prepared: Prepared, *, seed: int) -> Sentences:
    return _by_length(prepared.sentences, _window_orders(MOST_TOKENS, seed))


def local(prepared: Prepared, *, window: int) -> Sentences:
    return _by_length(prepared.sentences, _window_orders(window, 0))


def even_odd(prepared: Prepared) -> Sentences:
    return _by_length(prepared.sentences, _even_odd_orders())


def draw_swaps(lengths: Array, generator: Generator) -> Array:
    """The draws of NumPy's Fisher-Yates shuffle: for each token but the first, from the last down,
    the position that it swaps with. The generator ends where NumPy would leave it."""
    swaps = _positions_downward(lengths)
    done = 0
    while done < len(swaps):  # a swap takes at least one number, so this never draws too many
        numbers = generator.integers(1 << 32, size=min(len(swaps) - done, 1 << 16), dtype=np.uint32)
        done = _accept(numbers, swaps, done, _MASKS)
    return swaps


def _orders(order: Callable[[int], Array]) -> Array:
    """Row n holds the order for a sentence of n tokens."""
    table = np.zeros((MOST_TOKENS + 1, MOST_TOKENS), np.uint16)
    for length in range(1, MOST_TOKENS + 1):
        table[length, :length] = order(length)
    return table


@cache
def _window_orders(window: int, seed: int) -> Array:
    within = [default_rng(seed).permutation(size) for size in range(window + 1)]

    def order(length: int) -> Array:
        whole, rest = divmod(length, window)
        starts = np.arange(length) // window * window
        return starts + np.append(np.tile(within[window], whole), within[rest])

    return _orders(order)


@cache
def _even_odd_orders() -> Array:
    return _orders(lambda length: np.r_[0:length:2, 1:length:2])


def _by_length(sentences: Sentences, orders: Array) -> Sentences:
    return Sentences(_reorder(sentences.ids, sentences.lengths, orders), sentences.lengths)


@compiled
def _reorder(ids: Array, lengths: Array, orders: Array) -> Array:
    out, start = np.empty_like(ids), 0
    for length in lengths:
        for at in range(length):
            out[start + at] = ids[start + orders[length, at]]
        start += length
    return out


@compiled
def _positions_downward(lengths: Array) -> Array:
    positions, count = np.empty(lengths.sum(), np.uint16), 0
    for length in lengths:
        for position in range(length - 1, 0, -1):
            positions[count] = position
            count += 1
    return positions[:count]


@compiled
def _accept(numbers: Array, swaps: Array, done: int, masks: Array) -> int:
    """Replaces each bound with the first masked number that does not pass it."""
    for number in numbers:
        bound = swaps[done]
        drawn = number & masks[bound]
        swaps[done] = min(drawn, bound)
        done += drawn <= bound
    return done


@compiled
def _swap(ids: Array, lengths: Array, swaps: Array) -> None:
    start = count = 0
    for length in lengths:
        for at in range(start + length - 1, start, -1):
            other = start + swaps[count]
            ids[at], ids[other] = ids[other], ids[at]
            count += 1
        start += length
