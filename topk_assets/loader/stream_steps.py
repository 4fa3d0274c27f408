"""From token ids to the global batches of one epoch: cut, shuffled in a buffer, and cut again.

It uses NumPy's `RandomState`, whose numbers are frozen across versions.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from topk_assets.loader.stream_tokens import EncodedPortion
from topk_assets.text.columns import Array


@dataclass(frozen=True)
class StreamSteps:
    seq_len: int
    global_batch_size: int
    shuffle_buffer: int  # in blocks

    def of(
        self,
        portions: Iterable[EncodedPortion],
        random: np.random.RandomState | None,
        counts: Counter[str],
    ) -> Iterator[Array]:
        """Without `random`, blocks keep their order and the last step can be short."""
        blocks = self._blocks(portions, counts)
        if random:
            blocks = through_buffer(blocks, self.shuffle_buffer, random)
        for run in in_multiples(blocks, self.global_batch_size):
            if len(run) >= self.global_batch_size:
                yield from run.reshape(-1, self.global_batch_size, self.seq_len)
            elif random:
                counts["tokens_left_out"] += run.size
            else:
                yield run

    def _blocks(self, portions: Iterable[EncodedPortion], counts: Counter[str]) -> Iterator[Array]:
        def counted(portion: EncodedPortion) -> Array:
            counts.update(portion.counts, tokens_left_out=0)
            return portion.ids

        for run in in_multiples(map(counted, portions), self.seq_len):
            if len(run) >= self.seq_len:
                yield run.reshape(-1, self.seq_len)
            else:
                counts["tokens_left_out"] += len(run)


def in_multiples(arrays: Iterable[Array], size: int) -> Iterator[Array]:
    """The same rows, in runs that are a multiple of `size` long. Any that are left come last.

    >>> [run.tolist() for run in in_multiples([np.arange(1), np.arange(1, 5)], 2)]
    [[0, 1, 2, 3], [4]]
    """
    held, count = [], 0
    for array in arrays:
        held.append(array)
        if (count := count + len(array)) >= size:
            run, rest = np.split(np.concatenate(held), [count - count % size])
            held, count = [rest], len(rest)
            yield run
    if count:
        yield np.concatenate(held)


def through_buffer(
    arrays: Iterable[Array], size: int, random: np.random.RandomState
) -> Iterator[Array]:
    """Once `size` rows are held, each new one takes the place of one drawn at random."""
    buffer, count = None, 0
    for array in arrays:
        if buffer is None:
            buffer = np.empty((size, *array.shape[1:]), array.dtype)
        fitting, others = np.split(array, [size - count])
        buffer[count : count + len(fitting)] = fitting
        count += len(fitting)
        for start in range(0, len(others), size):
            new = others[start : start + size]
            slots = random.permutation(size)[: len(new)]
            yield buffer[slots]
            buffer[slots] = new
    if buffer is not None:
        order = random.permutation(count)
        for start in range(0, count, 1024):  # all at once would double the memory
            yield buffer[order[start : start + 1024]]
