"""The reverse family: a marker at a random place, and none, part or all of it backwards."""

import numpy as np
from numpy.random import Generator

from topk_assets.perturbation.prepared import Prepared
from topk_assets.perturbation.sentences import Sentences
from topk_assets.text.columns import Array, compiled


def control(prepared: Prepared, generator: Generator) -> Sentences:
    return _mark(prepared, generator)[0]


def partial(prepared: Prepared, generator: Generator) -> Sentences:
    marked, places = _mark(prepared, generator)
    _flip(marked.ids, marked.starts + places + 1, marked.ends)
    return marked


def full(prepared: Prepared, generator: Generator) -> Sentences:
    marked = control(prepared, generator)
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
