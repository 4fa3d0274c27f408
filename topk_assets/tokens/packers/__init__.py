"""Packers: each turns a split's tokenized documents into numbered blocks of one length."""

from collections.abc import Callable, Sequence
from typing import Protocol

from topk_assets.text.columns import Array
from topk_assets.tokens.packers import stream
from topk_assets.tokens.tokenized import TokenFile


class Packer(Protocol):
    """It is sent to the workers, so it holds paths and positions, and no ids."""

    layout: str  # for meta.json, such as "cut into seq_len blocks"

    def __len__(self) -> int:
        """The number of blocks."""

    def take(self, numbers: Array) -> Array:
        """The blocks with these numbers, in this order, one a row."""


# By the name that `blocks.packing` gives. Each takes the files, in order, and the block length.
PACKERS: dict[str, Callable[[Sequence[TokenFile], int], Packer]] = {
    "stream": stream.StreamPacker,
}
