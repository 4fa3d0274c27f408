"""A random sample of a whole source's rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from topk_assets.sources.ranges import RowRange
from topk_assets.text.columns import Array


@dataclass(frozen=True)
class SampledRows:
    """Some rows of a range, or all of them."""

    rows: RowRange
    picks: Array | None = None  # ascending, and counted from the range's start

    def __len__(self) -> int:
        return self.rows.stop - self.rows.start if self.picks is None else len(self.picks)

    def read(self, batch_size: int) -> Iterator[pa.RecordBatch]:
        if self.picks is None:
            yield from self.rows.read(batch_size)
            return
        stride, done = (self.rows.stop - self.rows.start) // len(self), 0
        for rows in self.rows.read(batch_size * stride):
            first, stop = np.searchsorted(self.picks, [done, done + len(rows)])
            if first < stop:
                yield rows.take(self.picks[first:stop] - done)
            done += len(rows)


def sample_rows(ranges: Sequence[RowRange], size: int) -> list[SampledRows]:
    """The same random rows in every run. A size of 0, or of more than there are, is all."""
    starts = np.cumsum([0, *(rows.stop - rows.start for rows in ranges)])
    if not 0 < size < int(starts[-1]):
        return [SampledRows(rows) for rows in ranges]
    picks = np.sort(np.random.default_rng(0).choice(starts[-1], size, replace=False))
    by_range = np.split(picks, np.searchsorted(picks, starts[1:-1]))
    return [
        SampledRows(rows, mine - start)
        for rows, mine, start in zip(ranges, by_range, starts[:-1], strict=True)
        if len(mine)
    ]
