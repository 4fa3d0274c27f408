"""`BlockLoader` for torch. Workers are told which steps to make; the place is kept here."""

import logging
from collections.abc import Iterator
from typing import Any

from topk_assets.loader.address import Address, open_blocks
from topk_assets.loader.batches import Batch, Labels
from topk_assets.loader.blocks import BlockLoader
from topk_assets.loader.torch_support import Fetching, as_tensors, find_rank

log = logging.getLogger(__name__)


class TorchBlockLoader(BlockLoader):
    """The same batches and state as `BlockLoader`, as tensors from a `DataLoader`.

    `fetching` takes `num_workers`, `persistent_workers`, `prefetch_factor`,
    `multiprocessing_context` and `pin_memory`.
    """

    def __init__(
        self,
        path: Address,
        split: str = "train",
        batch_size: int = 32,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        *,
        labels: Labels = None,
        position_ids: bool = False,
        document_ids: bool = False,
        **fetching: Any,
    ) -> None:
        self._fetching = Fetching(**fetching)
        super().__init__(
            path,
            split,
            batch_size,
            seed,
            *find_rank(rank, world_size),
            labels=labels,
            position_ids=position_ids,
            document_ids=document_ids,
        )
        self._in_workers = self._fetching.mapper(self._steps.__getitem__, as_tensors)

    def _fetch(self, epoch: int, first: int) -> Iterator[Batch]:
        if not self._fetching.needs_data_loader:
            return map(as_tensors, super()._fetch(epoch, first))
        return self._in_workers((epoch, step) for step in range(first, len(self)))


def torch_loaders(
    path: Address, batch_size: int = 32, seed: int = 0, **options: Any
) -> tuple[TorchBlockLoader, TorchBlockLoader | None, dict[str, Any]]:
    """The train loader, the validation loader and a summary. `options` go to both loaders.

    If there is no validation block, that loader is None and a warning says so.
    """
    rank, world_size = find_rank(options.pop("rank", None), options.pop("world_size", None))
    folder = open_blocks(path)  # once, so that both splits come from the same build

    def loader(split: str) -> TorchBlockLoader:
        return TorchBlockLoader(folder, split, batch_size, seed, rank, world_size, **options)

    train, train_blocks = loader("train"), folder.count("train")
    held_out = folder.count("validation") if "validation" in folder.meta["splits"] else 0
    validation = loader("validation") if held_out else None
    if validation is None:
        log.warning("%s has no validation block. Raise val_frac to get some.", folder.path)
    global_batch_size = train.state_dict()["global_batch_size"]
    summary = {
        "path": str(folder.path),
        "tokenizer": str(folder.tokenizer_folder),
        "vocab_size": folder.vocab_size,
        "eos_id": folder.eos_id,
        "seq_len": folder.seq_len,
        "rank": int(rank),
        "world_size": int(world_size),
        "global_batch_size": global_batch_size,
        "train_blocks": train_blocks,
        "train_tokens": folder.count_tokens("train"),
        "train_steps": len(train),
        "train_blocks_left_out": train_blocks % global_batch_size,
        "validation_blocks": held_out,
        "validation_tokens": folder.count_tokens("validation") if held_out else 0,
        "validation_steps": len(validation or ()),
    }
    return train, validation, summary
