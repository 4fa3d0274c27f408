"""What every loader shares: a place in its epochs that can be saved, and the fields of a batch."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from topk_assets.engine.errors import TopkError
from topk_assets.tokens.blocks import is_padding

Batch = dict[str, Any]  # int64 arrays or tensors, all of one shape
Labels = Literal["shifted", "hf"] | None

IGNORED = -100  # the label that torch's cross-entropy skips
NO_DOCUMENT = -1  # the document id of padding

_FIXES = {
    "split": "Load it into the loader of that split.",
    "data": "Give the data that the run began with, or start without the state.",
    "global_batch_size": "Keep batch_size * world_size as it was.",
    "world_size": "With share_work, each rank has a place of its own, so keep their number.",
    "rank": "With share_work, each rank has its own state. Save them all, and pass that list.",
    "weights": "Keep each source's `weight` as it was.",
}


class Epochs(ABC):
    """Each `for` gives the rest of the current epoch. Only the train split changes by epoch."""

    _state_format: str  # a new order would need a new name
    _origin: str  # for messages
    _length: int | None = None  # the steps in an epoch, if they are known ahead

    def __init__(self, split: str, batch_size: int, seed: int, rank: int, world_size: int) -> None:
        self._batch_size, self._seed = whole("batch_size", batch_size, least=1), whole("seed", seed)
        self._rank, self._world_size = whole("rank", rank), whole("world_size", world_size, least=1)
        if rank >= world_size:
            raise TopkError(f"rank={rank} must be below world_size={world_size}.")
        self._is_train = split == "train"
        self._identity: dict[str, object] = {
            "split": split,
            "seed": self._seed,
            "global_batch_size": self._batch_size * self._world_size,
        }
        # The step equals the length from an epoch's last batch until its loop ends.
        self._epoch = self._step = 0
        self._chosen_epoch: int | None = None  # by `set_epoch`, for the next loop
        self._is_just_loaded = False  # no loop has used the state yet
        # Kept for the first `set_epoch`, since a glance at one batch may come before that.
        self._loaded: Mapping[str, Any] | None = None

    @abstractmethod
    def _fetch(self, epoch: int, first: int) -> Iterator[Batch]:
        """This rank's batches, from step `first` to the end of the epoch."""

    @property
    def epoch(self) -> int:
        """The epoch that the next `for` gives."""
        return self._epoch + (self._step == self._length and self._chosen_epoch != self._epoch)

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of `epoch` or, first after loading a state of it, to that place."""
        epoch = whole("epoch", epoch)
        if self._loaded and epoch < self._loaded["epoch"]:
            raise TopkError(
                f"set_epoch({epoch}) would replay data: the state just loaded is in epoch "
                f"{self._loaded['epoch']}.\nLoop with `for epoch in range(loader.epoch, epochs)`."
            )
        if not self._loaded or epoch > self._loaded["epoch"]:
            self._epoch, self._step = epoch, 0
        elif not self._is_just_loaded or epoch != self._epoch:
            self.load_state_dict(self._loaded)
        self._chosen_epoch = epoch

    def __iter__(self) -> Iterator[Batch]:
        if self.epoch != self._epoch:
            self._epoch, self._step = self.epoch, 0
        elif not self._is_train and not self._is_just_loaded:
            self._step = 0  # or a glance at one batch would cut the next evaluation short
        if self._chosen_epoch is not None:
            self._loaded = None
        self._chosen_epoch, self._is_just_loaded = None, False
        epoch, first = self._epoch, self._step
        for done, batch in enumerate(self._fetch(epoch, first), first + 1):
            self._step = done  # on handing over, however far ahead workers have fetched
            yield batch
            if (self._epoch, self._step) != (epoch, done):
                raise TopkError(
                    "The loader was moved while this loop over it was running.\n"
                    "Start a new loop after set_epoch or load_state_dict, and run one at a time."
                )
        self._epoch, self._step, self._loaded = epoch + 1, 0, None

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch handed over. It is plain JSON, equal on every rank."""
        place = {"epoch": self._epoch, "step": self._step}
        return {"format": self._state_format, **self._identity, **place}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a state, which may come from another number of ranks or workers."""
        if not isinstance(state, Mapping) or state.get("format") != self._state_format:
            raise TopkError(
                f"This is not a {self._state_format} state. Pass what state_dict() gave."
            )
        for key, ours in self._identity.items():
            if state.get(key) != ours:
                raise TopkError(
                    f"The state has {key} {state.get(key)!r}, but this loader of "
                    f"{self._origin} has {ours!r}.\n"
                    + _FIXES.get(key, f"Pass the {key} that the run began with.")
                )
        epoch, step = (whole(f"The state's {key}", state.get(key)) for key in ("epoch", "step"))
        if step > (sys.maxsize if self._length is None else self._length):
            raise TopkError(f"The state is damaged: step {step} is past the end of an epoch.")
        self._epoch, self._step = epoch, step
        self._loaded, self._is_just_loaded = deepcopy(dict(state)), True


def whole(name: str, value: object, least: int = 0) -> int:
    """As a plain int, since JSON cannot hold NumPy's."""
    if not isinstance(value, Integral) or int(value) < least:
        raise TopkError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


@dataclass(frozen=True)
class BatchMaker:
    """From rows of token ids to what a model takes: labels, position ids and document ids.

    No two fields overlap, so changing one in place leaves the others alone.

    >>> make = BatchMaker(eos_id=0, labels="shifted", position_ids=True, document_ids=True)
    >>> for name, rows in make(np.array([[7, 0, 5, 6, 0, 9]])).items():
    ...     print(name, *rows[0])
    input_ids 7 0 5 6 0 9
    labels 0 5 6 0 9 -100
    position_ids 0 1 0 1 2 0
    document_ids 0 0 1 1 1 2

    Padding is known by a block's length alone, since its id may be the end token's:

    >>> for name, rows in make(np.array([[7, 0, 5, 0, 0, 0]]), np.array([4])).items():
    ...     print(name, *rows[0])
    input_ids 7 0 5 0 0 0
    labels 0 5 0 -100 -100 -100
    position_ids 0 1 0 1 0 1
    document_ids 0 0 1 1 -1 -1
    """

    eos_id: int
    labels: Labels = None
    position_ids: bool = False
    document_ids: bool = False

    def __post_init__(self) -> None:
        if self.labels not in ("shifted", "hf", None):
            raise TopkError(
                f"labels={self.labels!r} is unknown. Use 'shifted' if your loss takes the next "
                "token, 'hf' if the model shifts them itself, or None."
            )

    def __call__(self, blocks: NDArray[Any], lengths: NDArray[Any] | None = None) -> Batch:
        return next(self.several(blocks, lengths, 1))

    def several(
        self, blocks: NDArray[Any], lengths: NDArray[Any] | None, count: int
    ) -> Iterator[Batch]:
        """`count` equal batches. Their documents are found together, in fewer calls to NumPy."""
        padding = None if lengths is None else is_padding(lengths, blocks.shape[1])
        narrow = {"input_ids": blocks}  # widened last, since int64 would overflow the CPU's cache
        if self.labels == "hf":
            narrow["labels"] = blocks
        elif self.labels == "shifted":
            narrow["labels"] = np.roll(blocks, -1)
        elif padding is not None:
            # Labels mark the padding too, and a mask makes transformers attend across documents.
            narrow["attention_mask"] = ~padding
        if self.position_ids or self.document_ids:
            narrow |= self._mark_documents(blocks, padding)
        size = len(blocks) // count
        for number in range(count):
            rows, batch = slice(number * size, (number + 1) * size), {}
            # One allocation: with several, malloc gives the pages back after every batch.
            wide = np.empty((len(narrow), size, blocks.shape[1]), np.int64)
            for place, (name, values) in enumerate(narrow.items()):
                batch[name] = field = wide[place]
                field[...] = values[rows]
            if self.labels == "shifted":
                batch["labels"][:, -1] = IGNORED
            if padding is not None:
                self._mark_padding(padding[rows], batch)
            yield batch

    def _mark_padding(self, padding: NDArray[Any], batch: Batch) -> None:
        if self.labels == "hf":
            batch["labels"][padding] = IGNORED
        elif self.labels == "shifted":
            batch["labels"][:, :-1][padding[:, 1:]] = IGNORED
        if self.document_ids:
            batch["document_ids"][padding] = NO_DOCUMENT

    def _mark_documents(self, blocks: NDArray[Any], padding: NDArray[Any] | None) -> Batch:
        """A value for each document, repeated over its tokens: faster than a running sum."""
        width = blocks.shape[1]
        narrow = np.min_scalar_type(width)
        is_last = blocks == self.eos_id
        if padding is not None:  # it is one run, whatever its id
            is_last[:, :-1] |= padding[:, 1:]
            is_last &= ~padding
        is_last[:, -1] = True
        bounds = np.concatenate(([0], np.flatnonzero(is_last) + 1))
        lengths, (rows, starts) = bounds[1:] - bounds[:-1], np.divmod(bounds[:-1], width)

        def spread(values: NDArray[Any]) -> NDArray[Any]:
            return values.astype(narrow).repeat(lengths).reshape(blocks.shape)

        marks = {}
        if self.position_ids:
            marks["position_ids"] = np.arange(width, dtype=narrow) - spread(starts)
        if self.document_ids:
            firsts = np.flatnonzero(starts == 0)
            marks["document_ids"] = spread(np.arange(len(rows)) - firsts[rows])
        return marks
