"""Which blocks go to which file of a blocks folder, and the Parquet file itself."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from topk_assets.text.columns import Array
from topk_assets.tokens.packers import Packer

COLUMN = "input_ids"
ROW_GROUP = 1024
_TOKENS_AT_ONCE = 1 << 24


@dataclass(frozen=True)
class BlockFile:
    name: str
    packer: Packer
    seq_len: int
    dtype: np.dtype[Any]
    numbers: Array

    def write(self, folder: Path) -> int:
        """Returns the highest id written."""
        kind = pa.list_(pa.from_numpy_dtype(self.dtype), self.seq_len)
        step = max(_TOKENS_AT_ONCE // (self.seq_len * ROW_GROUP), 1) * ROW_GROUP
        highest = 0
        with pq.ParquetWriter(
            folder / self.name,
            pa.schema([(COLUMN, kind)]),
            compression="zstd",
            write_statistics=False,
            write_batch_size=1 << 16,
        ) as writer:
            for start in range(0, len(self.numbers), step):
                ids = self.packer.take(self.numbers[start : start + step]).ravel()
                column = pa.FixedSizeListArray.from_arrays(pa.array(ids), self.seq_len)
                writer.write_table(pa.table({COLUMN: column}), row_group_size=ROW_GROUP)
                highest = max(highest, int(ids.max()))
        return highest


def deal(blocks: int, split: str, *, num_shards: int, seed: int | None) -> dict[str, Array]:
    """The block numbers of each file: equally many, shuffled if a seed is given.

    >>> deal(5, "train", num_shards=2, seed=None)["train-00001-of-00002.parquet"]
    array([2, 3])
    """
    if not (each := blocks // num_shards):
        return {}
    order = np.arange(blocks) if seed is None else np.random.default_rng(seed).permutation(blocks)
    return {
        f"{split}-{number:05d}-of-{num_shards:05d}.parquet": order[number * each :][:each]
        for number in range(num_shards)
    }
