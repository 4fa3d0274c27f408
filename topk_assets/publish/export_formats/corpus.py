"""What every format is told about the tokens, and the bare file of ids that three of them share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from topk_assets.engine.texts import Array
from topk_assets.tokens.tokenized import Tokenized

TOKENIZER = "tokenizer"  # the folder of its copy, inside an export
SHORT_SPLIT = {"train": "train", "validation": "val"}


@dataclass(frozen=True)
class Corpus:
    name: str
    vocab_size: int
    end_id: int
    seq_len: int | None = None  # set if the documents are blocks, which need not end in `end_id`


def write_ids(path: Path, batches: Iterable[Tokenized], dtype: str) -> Iterator[Array]:
    """Yields each batch's lengths once it is written, so that an index grows in the same pass."""
    with path.open("wb") as file:
        for documents in batches:
            file.write(np.ascontiguousarray(documents.ids, dtype).data)
            yield documents.lengths
