"""`BlockLoader`: epochs of batches from a blocks folder, and a place in them that can be saved.

Each step takes the next global batch from the epoch's order, and the ranks cut that into runs. The
order is a function of position, so it is never held in memory.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from topk_assets.engine.errors import TopkError
from topk_assets.loader.cache import Address, DecodedBlocks, open_blocks
from topk_assets.loader.epochs import Batch, BatchMaker, Epochs, Labels

_BLOCKS_AT_ONCE = 1 << 14  # of the order: for one batch alone, NumPy's call overhead would dominate
_TOKENS_AT_ONCE = 1 << 18  # of batches, for the same reason; more would overflow the CPU's cache
_LEAST_HALF_BITS = 4  # narrower networks favour some orders


class BlockLoader(Epochs):
    """Each `for` gives the rest of the current epoch, as dicts of int64 arrays.

    `batch_size` is for one rank. The train split is shuffled anew in each epoch, and its steps are
    all full. Validation comes whole and in stored order, even after a `break`; its last step can
    be short.
    """

    _state_format = "block-loader-v1"

    def __init__(
        self,
        path: Address,
        split: str = "train",
        batch_size: int = 32,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        *,
        labels: Labels = None,
        position_ids: bool = False,
        document_ids: bool = False,
    ) -> None:
        super().__init__(split, batch_size, seed, rank, world_size)
        self.folder = folder = open_blocks(path)
        make_batch = BatchMaker(folder.eos_id, labels, position_ids, document_ids)
        count = folder.count(split)
        if not count:
            raise TopkError(
                f"{folder.path} has no {split} block.\n"
                "Build it with more stories, a higher val_frac or a shorter seq_len."
            )
        if self._is_train and count < batch_size * world_size:
            raise TopkError(
                f"{folder.path} has {count:,} train blocks, too few for one step of batch_size "
                f"{batch_size} * world_size {world_size}.\nLower either, or build more blocks."
            )
        blocks = DecodedBlocks(folder, split)
        order_seed = self._seed if self._is_train else None
        part = self._batch_size, self._rank, self._world_size
        self._steps = Steps(blocks, make_batch, order_seed, *part)
        self._identity["data"] = blocks.digest
        self._origin, self._length = str(folder.path), len(self._steps)

    def __len__(self) -> int:
        """The steps in a whole epoch, on every rank."""
        return len(self._steps)

    def _fetch(self, epoch: int, first: int) -> Iterator[Batch]:
        return self._steps.starting_at(epoch, first)


@dataclass
class Steps:
    """One rank's batch for any epoch and step. It keeps no place, so any worker can make any."""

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


def shuffled(positions: NDArray[np.int64], total: int, seed: int, epoch: int) -> NDArray[np.int64]:
    """The blocks, out of `total`, that stand at `positions` in this epoch's order.

    A Feistel network permutes the numbers below a power of four. A result beyond the last block
    goes through again until it is inside: under four passes on average. It uses none of NumPy's
    generators, whose streams may change between versions, so a saved state stays exact.

    >>> shuffled(np.arange(8), 8, seed=0, epoch=0).tolist()
    [1, 7, 3, 4, 2, 5, 6, 0]
    """
    keys = np.frombuffer(hashlib.sha512(f"{seed} {epoch}".encode()).digest(), "<u8")
    half_bits = max(((total - 1).bit_length() + 1) // 2, _LEAST_HALF_BITS)
    # Each round's function, as a table over all that a half can be: about the root of `total`.
    halves = np.arange(1 << half_bits, dtype=np.uint64)
    mixed = (halves + keys[:, None]) * 0xBF58476D1CE4E5B9  # SplitMix64's multipliers
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB
    rounds = (mixed >> (64 - half_bits)).astype(np.int64)
    numbers = _permute(positions, half_bits, rounds)
    outside = np.flatnonzero(numbers >= total)
    while len(outside):
        numbers[outside] = again = _permute(numbers[outside], half_bits, rounds)
        outside = outside[again >= total]
    return numbers


def _permute(
    numbers: NDArray[np.int64], half_bits: int, rounds: NDArray[np.int64]
) -> NDArray[np.int64]:
    left, right = numbers >> half_bits, numbers & ((1 << half_bits) - 1)
    for table in rounds:
        left, right = right, left ^ table[right]
    return (left << half_bits) | right
