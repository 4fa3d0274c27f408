"""The loaders for torch. The place is kept in the main process, however far ahead workers are.

For blocks, workers are told which steps to make. For a stream, they clean and encode the portions
that the main process reads.
"""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

from topk_assets.engine.errors import TopkError, missing_extra
from topk_assets.loader.blocks import BlockLoader
from topk_assets.loader.cache import Address, open_blocks
from topk_assets.loader.epochs import Batch, Labels
from topk_assets.loader.stream import StreamLoader, TokenizerLike
from topk_assets.loader.stream_read import Encode, Encoding, SourceLike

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


class TorchStreamLoader(StreamLoader):
    """The same batches and state as `StreamLoader`, as tensors, for any number of workers.

    `options` takes the keywords of `StreamLoader`, and the `fetching` of `TorchBlockLoader`.
    """

    def __init__(
        self,
        source: SourceLike,
        tokenizer: TokenizerLike,
        split: str = "train",
        batch_size: int = 32,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        **options: Any,
    ) -> None:
        names = [each.name for each in fields(Fetching) if each.name in options]
        self._fetching = Fetching(**{name: options.pop(name) for name in names})
        ranks = find_rank(rank, world_size)
        super().__init__(source, tokenizer, split, batch_size, seed, *ranks, **options)

    def _mapper(self, encoding: Encoding) -> Encode:
        in_workers = replace(self._fetching, pin_memory=False).mapper(encoding, _unchanged)
        return in_workers if self._fetching.num_workers else super()._mapper(encoding)

    def _fetch(self, epoch: int, first: int) -> Iterator[Batch]:
        batches = map(as_tensors, super()._fetch(epoch, first))
        if self._fetching.pin_memory:  # here, since workers see only portions
            return Fetching(pin_memory=True).mapper(_unchanged, _unchanged)(batches)
        return batches


def torch_stream_loaders(
    source: SourceLike,
    tokenizer: TokenizerLike,
    batch_size: int = 32,
    seed: int = 0,
    **options: Any,
) -> tuple[TorchStreamLoader, TorchStreamLoader | None, dict[str, Any]]:
    """The train loader, the validation loader and a summary. `options` go to both loaders.

    If nothing is held out, the validation loader is None and a warning says so.
    """
    train = TorchStreamLoader(source, tokenizer, "train", batch_size, seed, **options)
    sources, tokenizer = train._given, train.tokenizer  # so that both read the same revision
    validation = None
    if train._has_validation:
        validation = TorchStreamLoader(
            sources, tokenizer, "validation", batch_size, seed, **options
        )
    else:
        log.warning("Nothing of %s is held out, since val_frac is 0.", train._origin)
    files = [file for each in sources for file in (*each.files, *each.validation)]
    summary = {
        "source": train._origin,
        "commit": ", ".join(filter(None, (each.commit for each in sources))) or None,
        "source_files": len(files),
        "source_bytes": sum(file.size for file in files),
        "tokenizer": tokenizer.model_path,
        "vocab_size": tokenizer.vocab_size,
        "eos_id": tokenizer.eos_id,
        "seq_len": train._cutting.seq_len,
        "rank": train._rank,
        "world_size": train._world_size,
        "global_batch_size": train._cutting.global_batch_size,
        "train_steps": train.steps_per_epoch,
    }
    return train, validation, summary


@dataclass(frozen=True)
class Fetching:
    """The options of `DataLoader` that cannot change the batches or their order."""

    num_workers: int = 0
    persistent_workers: bool = False
    prefetch_factor: int | None = None
    multiprocessing_context: Any = None
    pin_memory: bool = False

    @property
    def needs_data_loader(self) -> bool:
        """If not, use `as_tensors` alone: a `DataLoader` costs more than making a batch does."""
        return bool(self.num_workers or self.pin_memory)

    def mapper(
        self, function: Callable[[Any], Any], finish: Callable[[Any], Any]
    ) -> Callable[[Iterable[Any]], Iterator[Any]]:
        """Like `map` over `function` and then `finish`, in the workers and in order."""
        torch, tasks = import_torch(), _Tasks()
        try:
            loader = torch.utils.data.DataLoader(
                _Results(function),
                batch_size=None,
                sampler=tasks,
                collate_fn=finish,
                # Or each loop would draw from the global generator, and shift dropout on resuming.
                generator=torch.Generator(),
                **vars(self),
            )
        except ValueError as error:
            raise TopkError(f"torch's DataLoader refuses the options: {error}") from None

        def in_workers(upcoming: Iterable[Any]) -> Iterator[Any]:
            tasks.upcoming = upcoming
            results: Iterator[Any] = iter(loader)
            return results

        return in_workers


@dataclass
class _Results:
    """A dataset whose keys are tasks."""

    function: Callable[[Any], Any]

    def __getitem__(self, task: object) -> Any:
        return self.function(task)


class _Tasks:
    """A sampler runs in the main process, so it can steer persistent workers too."""

    upcoming: Iterable[Any] = ()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.upcoming)


def import_torch() -> Any:
    try:
        import torch
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise missing_extra("Loading tensors", "torch") from None
    return torch


def find_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """The rank and the world size: as given, or else those of `torch.distributed`."""
    distributed = import_torch().distributed
    if rank is not None and world_size is not None:
        return rank, world_size
    if rank is not None or world_size is not None:
        raise TopkError("Pass both rank and world_size, or neither.")
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    launched = os.environ.get("WORLD_SIZE") or "1"
    if launched != "1":
        raise TopkError(
            f"WORLD_SIZE is {launched} but there is no process group, so every rank would get the "
            "same batches.\nCall torch.distributed.init_process_group first, or pass rank and "
            "world_size."
        )
    return 0, 1


def as_tensors(batch: Batch) -> Batch:
    from_numpy = import_torch().from_numpy
    return {name: from_numpy(rows) for name, rows in batch.items()}


def _unchanged(result: object) -> object:
    return result
