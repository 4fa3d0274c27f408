"""Count every token of a corpus by what comes just before it. Lexicons are chosen from this."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from topk_assets.text.columns import Array, Texts, as_texts, compiled
from topk_assets.text.scan import Scanner


@dataclass(frozen=True)
class Contexts:
    """A rule set's contexts, numbered from 0, which is the one that a text opens in."""

    count: int
    # For a token: the context that it leads to from each context.
    after: Callable[[str], Sequence[int]]


@dataclass(frozen=True)
class Census:
    tokens: Texts  # in the order of their first use
    counts: Array  # one row a token, one column a context
    texts: int

    def rows(self) -> Iterable[tuple[str, list[int]]]:
        return zip(self.tokens.to_pylist(), self.counts.tolist(), strict=True)

    def __add__(self, later: "Census") -> "Census":
        merged = pa.concat_arrays([self.tokens, later.tokens]).dictionary_encode()
        counts = np.zeros((len(merged.dictionary), self.counts.shape[1]), np.int64)
        counts[: len(self.tokens)] = self.counts
        counts[merged.indices.to_numpy()[len(self.tokens) :]] += later.counts
        return Census(merged.dictionary, counts, self.texts + later.texts)


def take_census(batches: Iterable[Texts], classes: Array, contexts: Contexts) -> Census:
    scanner, texts = Scanner(classes), 0
    moves = np.zeros((1, contexts.count), np.uint8)
    counts = np.zeros((1, contexts.count), np.int64)
    for batch in batches:
        ids = scanner.scan(batch).ids
        if new := scanner.tokens[len(moves) :]:
            moves = np.vstack([moves, np.array([contexts.after(t) for t in new], np.uint8)])
            counts = np.pad(counts, ((0, len(new)), (0, 0)))
        _count(ids, moves, counts)
        texts += len(batch)
    return Census(as_texts(scanner.tokens[1:]), counts[1:], texts)


@compiled
def _count(ids: Array, moves: Array, counts: Array) -> None:
    context = 0
    for token in ids:
        counts[token, context] += 1
        context = moves[token, context]
