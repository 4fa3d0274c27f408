"""`StreamLoader` for torch. Workers clean and encode the portions that this process reads."""

import logging
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

from topk_assets.loader.batches import Batch
from topk_assets.loader.stream import StreamLoader, TokenizerLike
from topk_assets.loader.stream_source import SourceLike
from topk_assets.loader.torch_support import Fetching, as_tensors, find_rank

log = logging.getLogger(__name__)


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
        fetching = Fetching(**{name: options.pop(name) for name in names})
        ranks = find_rank(rank, world_size)
        super().__init__(source, tokenizer, split, batch_size, seed, *ranks, **options)
        in_workers = replace(fetching, pin_memory=False).mapper(self._encoding, _unchanged)
        if fetching.num_workers:
            self._encode = in_workers
        self._pin_memory = fetching.pin_memory

    def _fetch(self, epoch: int, first: int) -> Iterator[Batch]:
        batches = map(as_tensors, super()._fetch(epoch, first))
        if self._pin_memory:  # here, since workers see only portions
            return Fetching(pin_memory=True).mapper(_unchanged, _unchanged)(batches)
        return batches


def _unchanged(result: object) -> object:
    return result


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
    sources, tokenizer = train._sources, train.tokenizer  # so that both read the same revision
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
