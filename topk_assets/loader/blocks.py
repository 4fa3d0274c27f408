"""`BlockLoader`: epochs of batches from a blocks folder, and a place in them that can be saved."""

from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

from topk_assets.errors import TopkError
from topk_assets.loader.address import Address, open_blocks
from topk_assets.loader.batches import Batch, BatchMaker, Labels
from topk_assets.loader.cache import DecodedBlocks
from topk_assets.loader.steps import Steps

_STATE_FORMAT = "block-loader-v1"  # a new order would need a new name
_FIXES = {
    "split": "Load it into the loader of that split.",
    "data": "Give the blocks that the run began with, or start without the state.",
    "seed": "Pass the seed that the run began with.",
    "global_batch_size": "Keep batch_size * world_size as it was.",
}


class BlockLoader:
    """Each `for` gives the rest of the current epoch, as dicts of int64 arrays.

    `batch_size` is for one rank. The train split is shuffled anew in each epoch, and its steps are
    all full. Validation comes whole and in stored order, even after a `break`; its last step can
    be short.
    """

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
        batch_size, seed = whole("batch_size", batch_size, least=1), whole("seed", seed)
        rank, world_size = whole("rank", rank), whole("world_size", world_size, least=1)
        if rank >= world_size:
            raise TopkError(f"rank={rank} must be below world_size={world_size}.")
        self.folder = folder = open_blocks(path)
        make_batch = BatchMaker(folder.eos_id, labels, position_ids, document_ids)
        count, is_train = folder.count(split), split == "train"
        if not count:
            raise TopkError(
                f"{folder.path} has no {split} block.\n"
                "Build it with more stories, a higher val_frac or a shorter seq_len."
            )
        if is_train and count < batch_size * world_size:
            raise TopkError(
                f"{folder.path} has {count:,} train blocks, too few for one step of batch_size "
                f"{batch_size} * world_size {world_size}.\nLower either, or build more blocks."
            )
        blocks = DecodedBlocks(folder, split)
        order_seed = seed if is_train else None
        self._steps = Steps(blocks, make_batch, order_seed, batch_size, rank, world_size)
        self._identity = {
            "split": split,
            "data": blocks.digest,
            "seed": seed,
            "global_batch_size": batch_size * world_size,
        }
        # The step equals `len(self)` from an epoch's last batch until its loop ends.
        self._epoch = self._step = 0
        self._chosen_epoch: int | None = None  # by `set_epoch`, for the next loop
        self._loaded_epoch: int | None = None  # of a state that no loop has used yet

    def __len__(self) -> int:
        """The steps in a whole epoch, on every rank."""
        return len(self._steps)

    @property
    def epoch(self) -> int:
        """The epoch that the next `for` gives."""
        return self._epoch + (self._step == len(self) and self._chosen_epoch != self._epoch)

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of `epoch`. If that is the current one, keep the place in it."""
        if (epoch := whole("epoch", epoch)) < (self._loaded_epoch or 0):
            raise TopkError(
                f"set_epoch({epoch}) would replay data: the state just loaded is in epoch "
                f"{self._loaded_epoch}.\nLoop with `for epoch in range(loader.epoch, epochs)`."
            )
        if epoch != self._epoch:
            self._epoch, self._step = epoch, 0
        self._chosen_epoch = epoch

    def __iter__(self) -> Iterator[Batch]:
        if self.epoch != self._epoch:
            self._epoch, self._step = self.epoch, 0
        elif self._steps.seed is None and self._loaded_epoch is None:
            self._step = 0  # or a glance at one batch would cut the next evaluation short
        self._chosen_epoch = self._loaded_epoch = None
        epoch, first = self._epoch, self._step
        for done, batch in enumerate(self._fetch(epoch, range(first, len(self))), first + 1):
            self._step = done  # on handing over, however far ahead workers have fetched
            yield batch
            if (self._epoch, self._step) != (epoch, done):
                raise TopkError(
                    "The loader was moved while this loop over it was running.\n"
                    "Start a new loop after set_epoch or load_state_dict, and run one at a time."
                )
        self._epoch, self._step = epoch + 1, 0

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch handed over. It is plain JSON, equal on every rank."""
        return {"format": _STATE_FORMAT, **self._identity, "epoch": self._epoch, "step": self._step}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a state, which may come from another number of ranks or workers."""
        if not isinstance(state, Mapping) or state.get("format") != _STATE_FORMAT:
            raise TopkError(f"This is not a {_STATE_FORMAT} state. Pass what state_dict() gave.")
        for key, ours in self._identity.items():
            if state.get(key) != ours:
                raise TopkError(
                    f"The state has {key} {state.get(key)!r}, but this loader of "
                    f"{self.folder.path} has {ours!r}.\n{_FIXES[key]}"
                )
        epoch, step = (whole(f"The state's {key}", state.get(key)) for key in ("epoch", "step"))
        if step > len(self):
            raise TopkError(f"The state is damaged: step {step} of an epoch of {len(self)}.")
        self._epoch, self._step, self._loaded_epoch = epoch, step, epoch

    def _fetch(self, epoch: int, steps: range) -> Iterator[Batch]:
        return (self._steps[epoch, step] for step in steps)


def whole(name: str, value: object, least: int = 0) -> int:
    """As a plain int, since JSON cannot hold NumPy's."""
    if not isinstance(value, Integral) or int(value) < least:
        raise TopkError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)
