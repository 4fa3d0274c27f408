"""The 15 languages by name. A family's sentences are prepared once, and then perturbed for each.

Four languages draw from one generator through a whole split. `generators` finds where it stands at
the start of each shard, so shards can be perturbed in any order, and their size changes nothing.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from numpy.random import Generator, default_rng

from topk_assets.engine.texts import Array, Texts, compiled, matches
from topk_assets.languages import hop
from topk_assets.languages.sentences import (
    VERB,
    Family,
    Prepared,
    Sentences,
    TextEncoder,
    saved_lengths,
    split_sentences,
)

MARKERS: dict[Family, tuple[str, ...]] = {
    "shuffle": (),
    "reverse": ("\U0001f141",),  # 🅁
    "hop": ("\U0001f142", "\U0001f13f"),  # 🅂 and 🄿
}
_ANY_MARKER = f"[{''.join(marker for markers in MARKERS.values() for marker in markers)}]"

MOST_TOKENS = 350
# Placing the markers of one sentence takes time quadratic in its length.
MOST_HOP_CHARACTERS = 10_000
_MASKS = np.array([(1 << bound.bit_length()) - 1 for bound in range(MOST_TOKENS)], np.uint16)


def prepare(
    family: Family, documents: Texts, tokenizer: TextEncoder, marker_ids: Mapping[str, int]
) -> tuple[Prepared, Counter[str]]:
    """Some documents as the family's sentences, and how many were dropped for each reason.

    `marker_ids` has at least the family's `MARKERS`, which the tokenizer already holds.
    """
    markers = np.array([marker_ids[marker] for marker in MARKERS[family]], tokenizer.dtype)
    texts, dropped = split_sentences(documents), Counter[str]()
    unfit = {"marker_in_text": matches(texts, _ANY_MARKER)}
    if family == "hop":
        unfit["too_long"] = np.asarray(pc.utf8_length(texts)) > MOST_HOP_CHARACTERS
    texts = texts.filter(_sift(len(texts), unfit, dropped))

    sentences, verbs, unfit = _encode(family, texts, tokenizer)
    unfit["too_short"] = sentences.lengths < 2
    # A tokenizer's normalizer can make a marker of other text: NFKC equates 🅁 and R.
    unfit["marker_in_text"] = sentences.owners(np.flatnonzero(np.isin(sentences.ids, markers)))
    keep = _sift(len(sentences), unfit, dropped)

    verbs = verbs[keep[verbs["sentence"]]]
    verbs["sentence"] = np.cumsum(keep)[verbs["sentence"]] - 1
    return Prepared(family, sentences.filter(keep), markers, verbs), +dropped


def _encode(
    family: Family, texts: Texts, tokenizer: TextEncoder
) -> tuple[Sentences, Array, dict[str, Array]]:
    if family == "hop":
        return hop.encode(hop.tag(texts.to_pylist()), tokenizer)
    sentences = Sentences(*tokenizer.encode(texts))
    unfit = {"too_long": sentences.lengths > MOST_TOKENS} if family == "shuffle" else {}
    return sentences, np.zeros(0, VERB), unfit


def _sift(count: int, unfit: Mapping[str, Array], dropped: Counter[str]) -> Array:
    """Which sentences stay. The others, given as masks or rows, count under their first reason."""
    keep = np.ones(count, np.bool_)
    for reason, rows in unfit.items():
        before = np.count_nonzero(keep)
        keep[rows] = False
        dropped[reason] += int(before - np.count_nonzero(keep))
    return keep


def generators(name: str, saved: Iterable[Path]) -> Iterator[Generator | None]:
    """What `perturb` needs for each of a split's saved `Prepared` shards, given in order."""
    draws = LANGUAGES[name].draws
    generator = default_rng(draws.seed) if draws else None
    for path in saved:
        yield deepcopy(generator)
        if draws and generator:
            draws.draw(saved_lengths(path), generator)


def perturb(name: str, prepared: Prepared, generator: Generator | None) -> Sentences:
    """One shard in this language. Neither argument is changed, so a task can be tried again."""
    language = LANGUAGES[name]
    if language.family != prepared.family:
        raise ValueError(f"{name} cannot be made from sentences prepared for {prepared.family}")
    if language.draws:
        return language.apply(prepared, deepcopy(generator))
    return language.apply(prepared)


def shuffle_nothing(prepared: Prepared) -> Sentences:
    return prepared.sentences


def shuffle_afresh(prepared: Prepared, generator: Generator) -> Sentences:
    """What `generator.shuffle` does to each sentence in turn."""
    ids, lengths = prepared.sentences.ids.copy(), prepared.sentences.lengths
    _swap(ids, lengths, draw_swaps(lengths, generator))
    return Sentences(ids, lengths)


def shuffle_by_length(prepared: Prepared, *, seed: int) -> Sentences:
    return _by_length(prepared.sentences, _window_orders(MOST_TOKENS, seed))


def shuffle_in_windows(prepared: Prepared, *, window: int) -> Sentences:
    return _by_length(prepared.sentences, _window_orders(window, 0))


def shuffle_even_odd(prepared: Prepared) -> Sentences:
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


def reverse_nothing(prepared: Prepared, generator: Generator) -> Sentences:
    return _mark(prepared, generator)[0]


def reverse_partly(prepared: Prepared, generator: Generator) -> Sentences:
    marked, places = _mark(prepared, generator)
    _flip(marked.ids, marked.starts + places + 1, marked.ends)
    return marked


def reverse_fully(prepared: Prepared, generator: Generator) -> Sentences:
    marked = reverse_nothing(prepared, generator)
    _flip(marked.ids, marked.starts, marked.ends)
    return marked


def draw_places(lengths: Array, generator: Generator) -> Array:
    return generator.integers(lengths + 1)


def _mark(prepared: Prepared, generator: Generator) -> tuple[Sentences, Array]:
    sentences = prepared.sentences
    places = draw_places(sentences.lengths, generator)
    return sentences.insert(np.arange(len(sentences)), places, prepared.markers[0]), places


@compiled
def _flip(ids: Array, starts: Array, ends: Array) -> None:
    for row in range(len(starts)):
        left, right = starts[row], ends[row] - 1
        while left < right:
            ids[left], ids[right] = ids[right], ids[left]
            left, right = left + 1, right - 1


@dataclass(frozen=True)
class _Draws:
    seed: int
    draw: Callable[[Array, Generator], Array]  # what the language draws for these lengths


@dataclass(frozen=True)
class Language:
    family: Family
    apply: Callable[..., Sentences]
    draws: _Draws | None = None


_SWAPS, _PLACES = _Draws(0, draw_swaps), _Draws(21, draw_places)

LANGUAGES = {
    "shuffle_control": Language("shuffle", shuffle_nothing),
    "shuffle_nondeterministic": Language("shuffle", shuffle_afresh, _SWAPS),
    "shuffle_deterministic21": Language("shuffle", partial(shuffle_by_length, seed=21)),
    "shuffle_deterministic57": Language("shuffle", partial(shuffle_by_length, seed=57)),
    "shuffle_deterministic84": Language("shuffle", partial(shuffle_by_length, seed=84)),
    "shuffle_local3": Language("shuffle", partial(shuffle_in_windows, window=3)),
    "shuffle_local5": Language("shuffle", partial(shuffle_in_windows, window=5)),
    "shuffle_local10": Language("shuffle", partial(shuffle_in_windows, window=10)),
    "shuffle_even_odd": Language("shuffle", shuffle_even_odd),
    "reverse_control": Language("reverse", reverse_nothing, _PLACES),
    "reverse_partial": Language("reverse", reverse_partly, _PLACES),
    "reverse_full": Language("reverse", reverse_fully, _PLACES),
    "hop_control": Language("hop", hop.control),
    "hop_tokens4": Language("hop", hop.tokens4),
    "hop_words4": Language("hop", hop.words4),
}
