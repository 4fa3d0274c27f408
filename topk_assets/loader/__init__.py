"""Batches for training. Importing this loads neither Dagster, Numba nor torch."""

from topk_assets.loader.blocks import BlockLoader
from topk_assets.loader.stream import StreamLoader
from topk_assets.loader.torch import (
    TorchBlockLoader,
    TorchStreamLoader,
    torch_loaders,
    torch_stream_loaders,
)

__all__ = [
    "BlockLoader",
    "StreamLoader",
    "TorchBlockLoader",
    "TorchStreamLoader",
    "torch_loaders",
    "torch_stream_loaders",
]
