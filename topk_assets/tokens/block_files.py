"""One Parquet file of a blocks folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from topk_assets.text.columns import Array
from topk_assets.tokens.packers import Packer, PaddingPacker

COLUMN = "input_ids"
LENGTH = "length"  # of padded blocks: the tokens before the padding
ROW_GROUP = 1024
_TOKENS_AT_ONCE = 1 << 24


@dataclass(frozen=True)
class BlockFile:
    name: str
    packer: Packer
    seq_len: int
    dtype: np.dtype[Any]
    numbers: Array
    pad_id: int | None = None  # for a packer that pads

    def write(self, folder: Path) -> int:
        """Returns the highest id written."""
        kind = pa.list_(pa.from_numpy_dtype(self.dtype), self.seq_len)
        fields = [(COLUMN, kind)]
        if isinstance(self.packer, PaddingPacker):
            fields.append((LENGTH, pa.uint32()))
        step = max(_TOKENS_AT_ONCE // (self.seq_len * ROW_GROUP), 1) * ROW_GROUP
        highest = 0
        with pq.ParquetWriter(
            folder / self.name,
            pa.schema(fields),
            compression="zstd",
            write_statistics=False,
            write_batch_size=1 << 16,
        ) as writer:
            for start in range(0, len(self.numbers), step):
                numbers = self.numbers[start : start + step]
                ids, beside = self.packer.take(numbers), {}
                if isinstance(self.packer, PaddingPacker):
                    beside[LENGTH] = lengths = self.packer.lengths(numbers).astype(np.uint32)
                    ids[is_padding(lengths, self.seq_len)] = self.pad_id
                column = pa.FixedSizeListArray.from_arrays(pa.array(ids.ravel()), self.seq_len)
                writer.write_table(pa.table({COLUMN: column, **beside}), row_group_size=ROW_GROUP)
                highest = max(highest, int(ids.max()))
        return highest


def is_padding(lengths: Array, seq_len: int) -> Array:
    return np.arange(seq_len, dtype=lengths.dtype) >= lengths[:, None]
