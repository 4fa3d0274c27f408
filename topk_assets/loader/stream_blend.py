"""Blocks from a rank's shares of the sources, in the proportions of their weights.

Each source is one endless run of ids, with a cursor. A block is cut from one source, which its
number alone decides. So the cursors are all that it takes to go on from a draw.
"""

import weakref
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topk_assets.errors import TopkError
from topk_assets.loader.stream_share import Place, Share, spread_evenly
from topk_assets.loader.stream_source import Portion
from topk_assets.loader.stream_tokens import Encode, EncodedPortion
from topk_assets.text.columns import Array


class Cursor(NamedTuple):
    place: Place | None = None  # of the portion that is being used
    offset: int = 0  # the ids used of that
    used: int = 0  # the ids used in all
    counts: Mapping[str, int] = {}  # of all portions so far, that one included

    @property
    def passes(self) -> int:
        """Those over the share that have begun."""
        return self.place.lap + 1 if self.place else 0


class Blend:
    def __init__(self, shares: Sequence[Share], cursors: Sequence[Cursor], encode: Encode) -> None:
        self.cursors, self._shares = list(cursors), shares
        readers = [
            share.portions(cursor.place or Place())
            for share, cursor in zip(shares, cursors, strict=True)
        ]
        self._asked = [deque[Place]() for _ in shares]  # of portions that are read but not yet used
        self._ready = [deque[EncodedPortion]() for _ in shares]
        self._ids: list[Array | None] = [None] * len(shares)
        self._encoded = encode(_read_ahead(shares, readers, self._asked))
        for reader in readers:  # it must close its file before Python's exit takes pyarrow apart
            weakref.finalize(self, reader.close)

    def draws(
        self, first: int, weights: Sequence[float], shape: tuple[int, int]
    ) -> Iterator[tuple[Array, list[Cursor]]]:
        """Blocks in that shape, without end, each lot with the cursors after it."""
        (rows, seq_len), edges = shape, np.cumsum(weights)[:-1]
        apart = self._shares[0].rank << 40  # so that ranks take a rare source at different times
        for draw in count(first):
            sources = edges.searchsorted(
                spread_evenly(apart + draw * rows + np.arange(rows)), "right"
            )
            wanted = enumerate((np.bincount(sources) * seq_len).tolist())
            ids = [piece for source, size in wanted for piece in self._take(source, size)]
            yield np.concatenate(ids).reshape(shape), list(self.cursors)

    def _take(self, source: int, size: int) -> Iterator[Array]:
        while size:
            ids, (place, offset, used, counts) = self._ids[source], self.cursors[source]
            if ids is None or offset >= len(ids):
                self._ids[source] = self._advance(source)
                continue
            yield (piece := ids[offset : offset + size])
            self.cursors[source] = Cursor(place, offset + len(piece), used + len(piece), counts)
            size -= len(piece)

    def _advance(self, source: int) -> Array:
        """To the next portion that has any ids."""
        cursor, share = self.cursors[source], self._shares[source]
        counts = Counter(cursor.counts)
        while True:
            while not self._ready[source]:
                portion = next(self._encoded)
                self._ready[portion.source].append(portion)
            place, portion = self._asked[source].popleft(), self._ready[source].popleft()
            if place.lap > cursor.passes:
                raise TopkError(
                    f"Rank {share.rank} of {share.world_size} has no training document in its "
                    f"share of {share.source.spec.shown_path}: {dict(counts)}.\n"
                    "Give more text, or use fewer ranks."
                )
            if place == cursor.place:  # on resuming: it is counted already, and partly used
                return portion.ids
            counts.update(portion.counts)
            if len(portion.ids):
                self.cursors[source] = Cursor(place, 0, cursor.used, dict(counts))
                return portion.ids


def _read_ahead(
    shares: Sequence[Share],
    readers: Sequence[Iterator[tuple[Place, pa.RecordBatch]]],
    asked: Sequence[deque[Place]],
) -> Iterator[Portion]:
    """Always from the source with the fewest portions waiting, so one set of workers serves all."""
    while True:
        source = min(range(len(asked)), key=lambda number: len(asked[number]))
        place, rows = next(readers[source])
        asked[source].append(place)
        yield Portion(rows, shares[source].source.spec.windows[0].held_out, source)
