"""The steps of one rank of a stream, when every rank reads the whole source.

How many tokens a part of a source holds is unknown until it is encoded, so ranks that each encoded
a part would run out at different steps. Instead every rank makes the same global batches and keeps
its own rows. That needs no communication, and makes deduplication and resuming exact. Its cost is
that more ranks do not encode faster: only more workers do.
"""

import logging
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import xxhash

from topk_assets.engine.errors import TopkError
from topk_assets.engine.texts import Array
from topk_assets.loader.stream_read import (
    Encode,
    EncodedPortion,
    Portions,
    StreamSource,
    shown,
    without_copies,
)
from topk_assets.recipe import Recipe

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cutting:
    """From token ids to global batches: cut into blocks, shuffled in a buffer, and cut again."""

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


@dataclass
class _Pass:
    """One reading of one epoch, and how far it has come."""

    epoch: int
    steps: Iterator[Array]
    step: int = 0
    hasher: xxhash.xxh3_128 = field(default_factory=xxhash.xxh3_128)

    def __iter__(self) -> Iterator[Array]:
        for blocks in self.steps:
            self.step += 1
            self.hasher.update(blocks.data)
            yield blocks


@dataclass
class WholeSteps:
    sources: Sequence[StreamSource]  # several only for validation, which takes one after another
    recipe: Recipe
    is_train: bool
    seed: int
    cutting: Cutting
    rank: int
    world_size: int
    is_guarded: bool  # so training gives way, and no named validation row has to
    counts: Counter[str] = field(default_factory=Counter, init=False)
    digest: object = field(default=None, init=False)  # of the epoch's global batches so far
    mends: bool = field(default=True, init=False)  # a run that began with release 1 does not
    # So that a `for` after a `break` reads nothing again.
    _paused: _Pass | None = field(default=None, init=False)

    def save(self, step: int) -> dict[str, object]:
        return {"batches": self.digest if step else None, "mends": self.mends}

    def load(self, saved: Mapping[str, object]) -> None:
        self.digest, mends = saved.get("batches"), bool(saved.get("mends"))
        is_guarded = bool(saved.get("decontaminate"))
        if (mends, is_guarded) != (self.mends, self.is_guarded):
            self.mends, self.is_guarded, self._paused = mends, is_guarded, None

    def of(self, epoch: int, first: int, encode: Encode) -> Iterator[Array]:
        """From that step to the epoch's end."""
        reading, self._paused = self._paused, None
        if not reading or (reading.epoch, reading.step) != (epoch, first):
            del reading  # its workers end before the next ones start
            reading = self._start(epoch, first, encode)
        if first and (reading.step, reading.hasher.hexdigest()) != (first, self.digest):
            raise TopkError(
                f"The first {first:,} steps of {shown(self.sources)} are not those that the state "
                "saw.\nUse the data and library versions that the run began with, or start "
                "without it."
            )
        for blocks in reading:
            self._paused, self.digest = reading, reading.hasher.hexdigest()
            yield np.array_split(blocks, self.world_size)[self.rank]
            self._paused = None  # one that has raised must not be taken for one that has ended
        if not reading.step:
            raise TopkError(
                f"The {'train' if self.is_train else 'validation'} split of {shown(self.sources)} "
                f"has too few tokens for one step: {dict(self.counts) or 'no rows'}.\n"
                "Give more text, or "
                + ("lower batch_size or seq_len." if self.is_train else "raise val_frac.")
            )

    def _start(self, epoch: int, first: int, encode: Encode) -> _Pass:
        # `RandomState`, because its numbers are frozen across versions of NumPy.
        def random(purpose: int) -> np.random.RandomState | None:
            """One for each purpose, since reading runs ahead of the buffer by any distance."""
            bits = np.random.MT19937([self.seed, epoch, purpose])
            return np.random.RandomState(bits) if self.is_train else None

        if self.is_train:
            portions = self.sources[0].training(random(0))
        else:
            portions = _holding_validation(self.sources, self.recipe, self.is_guarded)
        mends, self.counts = self.mends, Counter()
        encoded = encode(portion._replace(is_mended=mends) for portion in portions)
        encoded = without_copies(encoded) if self.recipe.clean.deduplicate else encoded
        reading = _Pass(epoch, self.cutting.of(encoded, random(1), self.counts))
        # An unfinished pass must close its file before Python's exit takes the readers apart.
        weakref.finalize(reading, portions.close)
        if first:
            log.info(
                "Reading %s again up to step %d of epoch %d.", shown(self.sources), first, epoch
            )
            next(islice(reading, first - 1, None), None)
        return reading


def _holding_validation(
    sources: Sequence[StreamSource], recipe: Recipe, is_guarded: bool
) -> Portions:
    for number, source in enumerate(sources):
        if source.spec.has_own_validation or recipe.val_frac:
            for portion in source.holding_validation(recipe.clean.deduplicate and not is_guarded):
                yield portion._replace(source=number)


def in_multiples(arrays: Iterable[Array], size: int) -> Iterator[Array]:
    """The same rows, in runs that are a multiple of `size` long. Any that are left come last.

    >>> [run.tolist() for run in in_multiples([np.arange(1), np.arange(1, 5)], 2)]
    [[0, 1, 2, 3], [4]]
    """
    held, count = [], 0
    for array in arrays:
        held.append(array)
        count += len(array)
        if count >= size:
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
