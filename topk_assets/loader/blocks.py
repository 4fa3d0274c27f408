"""`BlockLoader`: epochs of batches from a blocks folder, and a place in them that can be saved."""

from collections.abc import Iterator

from topk_assets.errors import TopkError
from topk_assets.loader.address import Address, open_blocks
from topk_assets.loader.batches import Batch, BatchMaker, Labels
from topk_assets.loader.cache import DecodedBlocks
from topk_assets.loader.epochs import Epochs
from topk_assets.loader.steps import Steps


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
        if not (count := folder.count(split)):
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
