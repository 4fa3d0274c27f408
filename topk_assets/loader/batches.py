"""From rows of token ids to what a model takes: labels, position ids and document ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from topk_assets.errors import TopkError
from topk_assets.tokens.block_files import is_padding

Batch = dict[str, Any]  # int64 arrays or tensors, all of one shape
Labels = Literal["shifted", "hf"] | None

IGNORED = -100  # the label that torch's cross-entropy skips
NO_DOCUMENT = -1  # the document id of padding


@dataclass(frozen=True)
class BatchMaker:
    """No two fields overlap, so changing one in place leaves the others alone.

    >>> make = BatchMaker(eos_id=0, labels="shifted", position_ids=True, document_ids=True)
    >>> for name, rows in make(np.array([[7, 0, 5, 6, 0, 9]])).items():
    ...     print(name, *rows[0])
    input_ids 7 0 5 6 0 9
    labels 0 5 6 0 9 -100
    position_ids 0 1 0 1 2 0
    document_ids 0 0 1 1 1 2

    Padding is known by a block's length alone, since its id may be the end token's:

    >>> for name, rows in make(np.array([[7, 0, 5, 0, 0, 0]]), np.array([4])).items():
    ...     print(name, *rows[0])
    input_ids 7 0 5 0 0 0
    labels 0 5 0 -100 -100 -100
    position_ids 0 1 0 1 0 1
    document_ids 0 0 1 1 -1 -1
    """

    eos_id: int
    labels: Labels = None
    position_ids: bool = False
    document_ids: bool = False

    def __post_init__(self) -> None:
        if self.labels not in ("shifted", "hf", None):
            raise TopkError(
                f"labels={self.labels!r} is unknown. Use 'shifted' if your loss takes the next "
                "token, 'hf' if the model shifts them itself, or None."
            )

    def __call__(self, blocks: NDArray[Any], lengths: NDArray[Any] | None = None) -> Batch:
        return next(self.several(blocks, lengths, 1))

    def several(
        self, blocks: NDArray[Any], lengths: NDArray[Any] | None, count: int
    ) -> Iterator[Batch]:
        """`count` equal batches. Their documents are found together, in fewer calls to NumPy."""
        padding = None if lengths is None else is_padding(lengths, blocks.shape[1])
        narrow = {"input_ids": blocks}  # widened last, since int64 would overflow the CPU's cache
        if self.labels == "hf":
            narrow["labels"] = blocks
        elif self.labels == "shifted":
            narrow["labels"] = np.roll(blocks, -1)
        elif padding is not None:
            # Labels mark the padding too, and a mask makes transformers attend across documents.
            narrow["attention_mask"] = ~padding
        if self.position_ids or self.document_ids:
            narrow |= self._mark_documents(blocks, padding)
        size = len(blocks) // count
        for number in range(count):
            rows, batch = slice(number * size, (number + 1) * size), {}
            # One allocation: with several, malloc gives the pages back after every batch.
            wide = np.empty((len(narrow), size, blocks.shape[1]), np.int64)
            for place, (name, values) in enumerate(narrow.items()):
                batch[name] = field = wide[place]
                field[...] = values[rows]
            if self.labels == "shifted":
                batch["labels"][:, -1] = IGNORED
            if padding is not None:
                self._mark_padding(padding[rows], batch)
            yield batch

    def _mark_padding(self, padding: NDArray[Any], batch: Batch) -> None:
        if self.labels == "hf":
            batch["labels"][padding] = IGNORED
        elif self.labels == "shifted":
            batch["labels"][:, :-1][padding[:, 1:]] = IGNORED
        if self.document_ids:
            batch["document_ids"][padding] = NO_DOCUMENT

    def _mark_documents(self, blocks: NDArray[Any], padding: NDArray[Any] | None) -> Batch:
        """A value for each document, repeated over its tokens: faster than a running sum."""
        width = blocks.shape[1]
        narrow = np.min_scalar_type(width)
        is_last = blocks == self.eos_id
        if padding is not None:  # it is one run, whatever its id
            is_last[:, :-1] |= padding[:, 1:]
            is_last &= ~padding
        is_last[:, -1] = True
        bounds = np.concatenate(([0], np.flatnonzero(is_last) + 1))
        lengths, (rows, starts) = bounds[1:] - bounds[:-1], np.divmod(bounds[:-1], width)

        def spread(values: NDArray[Any]) -> NDArray[Any]:
            return values.astype(narrow).repeat(lengths).reshape(blocks.shape)

        marks = {}
        if self.position_ids:
            marks["position_ids"] = np.arange(width, dtype=narrow) - spread(starts)
        if self.document_ids:
            firsts = np.flatnonzero(starts == 0)
            marks["document_ids"] = spread(np.arange(len(rows)) - firsts[rows])
        return marks
