"""The steps of one rank, when ranks share the work.

How many tokens a share holds is unknown until it is encoded. So a rank's stream has no end, and an
epoch is a set number of its steps: no rank can run out before another. Steps come in rounds, each
of which is a buffer of blocks that is shuffled on its own. To resume is to make one round again.
"""

import logging
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import xxhash

from topk_assets.errors import TopkError
from topk_assets.loader.stream_blend import Blend, Cursor
from topk_assets.loader.stream_share import Place, Share, permutation
from topk_assets.loader.stream_tokens import Encode
from topk_assets.text.columns import Array

log = logging.getLogger(__name__)


class Round(NamedTuple):
    first: int  # its first step, counted through all epochs
    cursors: list[Cursor]  # before it
    digest: str  # of its blocks


_Step = tuple[Array, Round, list[Cursor]]  # its blocks, its round, and the cursors after that


@dataclass(frozen=True)
class Rounds:
    shares: Sequence[Share]
    weights: Sequence[float]
    seed: int
    shape: tuple[int, int]  # of a batch
    most_steps: int  # of a round
    epoch_steps: int

    def steps(self, start: Round | None, encode: Encode) -> Iterator[_Step]:
        """Without end, from that round or else from the very first."""
        first, cursors, _ = start or Round(0, [Cursor()] * len(self.shares), "")
        draws = Blend(self.shares, cursors, encode).draws(first, self.weights, self.shape)
        held = deque[tuple[Array, list[Cursor]]]()
        while True:
            steps = min(self.most_steps, self.epoch_steps - first % self.epoch_steps)
            held.extend(islice(draws, max(steps - len(held), 0)))
            after = held[steps - 1][1]
            blocks = np.concatenate([held.popleft()[0] for _ in range(steps)])
            made = Round(first, cursors, xxhash.xxh3_128_hexdigest(blocks.data))
            order = permutation(len(blocks), self.seed, self.shares[0].rank, first)
            for rows in order.reshape(steps, -1):
                yield blocks[rows], made, after
                if len(held) < self.most_steps:  # a step's worth at a time, so that none stalls
                    held.append(next(draws))
            first, cursors = first + steps, after


@dataclass
class SharedSteps:
    rounds: Rounds
    _round: Round | None = field(default=None, init=False)  # that of the last step handed over
    _reached: Sequence[Cursor] = field(default=(), init=False)  # at its end
    _paused: tuple[int, Iterator[_Step]] | None = field(default=None, init=False)

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter[str]()
        for share, cursor in zip(self.rounds.shares, self._reached, strict=False):
            counts.update(cursor.counts)
            counts[f"tokens_from_{share.source.spec.label}"] = cursor.used
            counts[f"passes_over_{share.source.spec.label}"] = cursor.passes
        return dict(counts)

    def save(self) -> dict[str, Any] | None:
        """As plain JSON."""
        if not self._round:
            return None
        cursors = [
            [place and list(place), offset, used, dict(counts)]
            for place, offset, used, counts in self._round.cursors
        ]
        return self._round._asdict() | {"cursors": cursors}

    def load(self, saved: dict[str, Any] | None) -> None:
        self._round, self._reached, self._paused = None, (), None
        if saved:
            cursors = [Cursor(place and Place(*place), *rest) for place, *rest in saved["cursors"]]
            self._round = Round(saved["first"], cursors, saved["digest"])

    def of(self, epoch: int, first: int, encode: Encode) -> Iterator[Array]:
        """From that step to the epoch's end."""
        wanted = epoch * self.rounds.epoch_steps + first
        stop = (epoch + 1) * self.rounds.epoch_steps
        if wanted == stop:
            return
        if not self._paused or self._paused[0] > wanted:
            self._paused = None  # its workers end before the next ones start
            known = self._round if self._round and self._round.first <= wanted else None
            self._paused = known.first if known else 0, self.rounds.steps(known, encode)
        if (skipped := wanted - self._paused[0]) > self.rounds.most_steps:
            log.warning(
                "Reading %d steps to reach epoch %d, since each epoch goes on from the one before. "
                "Only load_state_dict can jump.",
                skipped,
                epoch,
            )
        while self._paused[0] < stop:
            # One that has raised must not be taken for one that can go on.
            (step, steps), self._paused = self._paused, None
            blocks, made, after = next(steps)
            if made is not self._round:
                self._enter(made, after)
            self._paused = step + 1, steps
            if step >= wanted:
                yield blocks

    def _enter(self, made: Round, after: list[Cursor]) -> None:
        if self._round and self._round.first == made.first and self._round.digest != made.digest:
            raise TopkError(
                "The blocks at the state's place are not those that it saw.\n"
                "Use the data and library versions that the run began with, or start without it."
            )
        for share, old, new in zip(self.rounds.shares, made.cursors, after, strict=True):
            if old.passes <= 1 < new.passes:
                log.warning(
                    "Rank %d has used all of its share of %s, and now repeats it.",
                    share.rank,
                    share.source.spec.shown_path,
                )
        self._round, self._reached = made, after
