"""What any loader needs from torch: its rank, and a `DataLoader` that leaves training alone."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from topk_assets.errors import TopkError, missing_extra
from topk_assets.loader.batches import Batch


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
    if (launched := os.environ.get("WORLD_SIZE") or "1") != "1":
        raise TopkError(
            f"WORLD_SIZE is {launched} but there is no process group, so every rank would get the "
            "same batches.\nCall torch.distributed.init_process_group first, or pass rank and "
            "world_size."
        )
    return 0, 1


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


def as_tensors(batch: Batch) -> Batch:
    from_numpy = import_torch().from_numpy
    return {name: from_numpy(rows) for name, rows in batch.items()}
