"""From rows of token ids to what a model takes: labels, position ids and document ids."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from topk_assets.errors import TopkError

Batch = dict[str, Any]  # int64 arrays or tensors, all of one shape
Labels = Literal["shifted", "hf"] | None

IGNORED = -100  # the label that torch's cross-entropy skips


@dataclass(frozen=True)
class BatchMaker:
    """Every field is an array of its own, so changing one in place leaves the others alone.

    >>> make = BatchMaker(eos_id=0, labels="shifted", position_ids=True, document_ids=True)
    >>> for name, rows in make(np.array([[7, 0, 5, 6, 0, 9]])).items():
    ...     print(name, *rows[0])
    input_ids 7 0 5 6 0 9
    labels 0 5 6 0 9 -100
    position_ids 0 1 0 1 2 0
    document_ids 0 0 1 1 1 2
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

    def __call__(self, blocks: NDArray[Any]) -> Batch:
        ids = blocks.astype(np.int64)
        batch = {"input_ids": ids}
        if self.labels == "hf":
            batch["labels"] = ids.copy()
        elif self.labels == "shifted":
            batch["labels"] = labels = np.empty_like(ids)
            labels[:, :-1], labels[:, -1] = ids[:, 1:], IGNORED
        if self.position_ids or self.document_ids:
            # Repeating a value for each document is several times faster than a running sum.
            width = ids.shape[1]
            is_first = np.ones(ids.shape, np.bool_)
            is_first[:, 1:] = blocks[:, :-1] == self.eos_id
            starts = np.flatnonzero(is_first)
            lengths = np.diff(starts, append=ids.size)
            if self.position_ids:
                columns = np.repeat(starts % width, lengths).reshape(ids.shape)
                batch["position_ids"] = np.arange(width) - columns
            if self.document_ids:
                documents = np.repeat(np.arange(len(starts)), lengths).reshape(ids.shape)
                batch["document_ids"] = documents - documents[:, :1]
        return batch
