"""Packers: each turns a split's tokenized documents into numbered blocks of one length."""

from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

from topk_assets.text.columns import Array
from topk_assets.tokens.packers import stream, whole
from topk_assets.tokens.tokenized import TokenFile


class Packer(Protocol):
    """It is sent to the workers, so it holds paths and positions, and no ids."""

    layout: str  # for meta.json, such as "cut into seq_len blocks"

    def __len__(self) -> int:
        """The number of blocks."""

    def take(self, numbers: Array) -> Array:
        """The blocks with these numbers, in this order, one a row."""


@runtime_checkable
class PaddingPacker(Packer, Protocol):
    """Its blocks need not be full. What `take` has after a block's length becomes padding."""

    def lengths(self, numbers: Array) -> Array:
        """How many tokens each of these blocks holds."""

    def spread(self, blocks: int) -> None:
        """Use more blocks for the same documents: that many, or as near to it as they allow."""


# By the name that `blocks.packing` gives. Each takes the files, in order, and the block length.
PACKERS: dict[str, Callable[[Sequence[TokenFile], int], Packer]] = {
    "stream": stream.StreamPacker,
    "whole": whole.WholePacker,
}
