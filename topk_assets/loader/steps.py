"""One rank's batch for any epoch and step. It remembers no place, so any worker can make any step.

Step `s` takes the next global batch from the epoch's order, and the ranks cut that into runs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from topk_assets.loader.batches import Batch, BatchMaker
from topk_assets.loader.cache import DecodedBlocks
from topk_assets.loader.order import shuffled

_BLOCKS_AT_ONCE = 1 << 14  # of the order: for one batch alone, NumPy's call overhead would dominate
_TOKENS_AT_ONCE = 1 << 18  # of batches, for the same reason; more would overflow the CPU's cache


@dataclass
class Steps:
    blocks: DecodedBlocks
    make_batch: BatchMaker
    seed: int | None  # None keeps the stored order, and a short last step
    batch_size: int
    rank: int
    world_size: int
    _ahead: dict[tuple[int, int], NDArray[np.int64]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        full, rest = divmod(len(self.blocks), self.batch_size * self.world_size)
        return full + (self.seed is None and rest > 0)

    def __getitem__(self, place: tuple[int, int]) -> Batch:
        epoch, step = place
        if self.seed is None:
            numbers = self._stored(step)
        else:
            numbers = self._shuffled(self.seed, epoch, step)[0]
        return self.make_batch(*self.blocks.take(numbers))

    def starting_at(self, epoch: int, step: int) -> Iterator[Batch]:
        """The same batches as one at a time, up to the epoch's end, and faster."""
        if self.seed is None:
            yield from (self[epoch, later] for later in range(step, len(self)))
            return
        # Once it has freed this much in one piece, glibc stops giving back each batch's pages.
        np.empty(1 << 24, np.uint8)
        at_once = max(_TOKENS_AT_ONCE // (self.batch_size * self.blocks.seq_len), 1)
        while step < len(self):
            numbers = self._shuffled(self.seed, epoch, step)[:at_once]
            yield from self.make_batch.several(*self.blocks.take(numbers.ravel()), len(numbers))
            step += len(numbers)

    def _stored(self, step: int) -> NDArray[np.int64]:
        size = self.batch_size * self.world_size
        everyone = np.arange(step * size, min((step + 1) * size, len(self.blocks)))
        return np.array_split(everyone, self.world_size)[self.rank]

    def _shuffled(self, seed: int, epoch: int, step: int) -> NDArray[np.int64]:
        """A row of block numbers for this step, and for some that follow it."""
        at_once = max(_BLOCKS_AT_ONCE // self.batch_size, 1)
        first = step - step % at_once
        if (epoch, first) not in self._ahead:
            steps = np.arange(first, min(first + at_once, len(self)))
            starts = (steps * self.world_size + self.rank) * self.batch_size
            positions = (starts[:, None] + np.arange(self.batch_size)).ravel()
            numbers = shuffled(positions, len(self.blocks), seed, epoch)
            self._ahead = {(epoch, first): numbers.reshape(-1, self.batch_size)}
        return self._ahead[epoch, first][step - first :]
