"""Batches for training. Importing this loads neither Dagster, Numba nor torch."""

from topk_assets.loader.blocks import BlockLoader
from topk_assets.loader.torch_blocks import TorchBlockLoader, torch_loaders

__all__ = ["BlockLoader", "TorchBlockLoader", "torch_loaders"]
