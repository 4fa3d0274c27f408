"""Block shards: which blocks go to which file, and the Parquet file itself."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from topk_assets.packing.stream import TokenStream

COLUMN = "input_ids"
ROW_GROUP = 1024
_TOKENS_AT_ONCE = 1 << 24


@dataclass(frozen=True)
class BlockShard:
    name: str
    stream: TokenStream
    seq_len: int
    numbers: NDArray[np.int64]

    def write(self, folder: Path) -> int:
        """Returns the highest id written."""
        kind = pa.list_(pa.from_numpy_dtype(self.stream.dtype), self.seq_len)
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
                ids = self.stream.blocks(self.numbers[start : start + step], self.seq_len).ravel()
                column = pa.FixedSizeListArray.from_arrays(pa.array(ids), self.seq_len)
                writer.write_table(pa.table({COLUMN: column}), row_group_size=ROW_GROUP)
                highest = max(highest, int(ids.max()))
        return highest


def deal(
    stream: TokenStream, split: str, *, seq_len: int, num_shards: int, seed: int | None
) -> list[BlockShard]:
    """Shards of equal size, shuffled if a seed is given; none if there are too few blocks."""
    total = len(stream) // seq_len
    each = total // num_shards
    order = np.arange(total) if seed is None else np.random.default_rng(seed).permutation(total)
    return [
        BlockShard(
            f"{split}-{number:05d}-of-{num_shards:05d}.parquet",
            stream,
            seq_len,
            order[number * each : (number + 1) * each],
        )
        for number in range(num_shards if each else 0)
    ]
