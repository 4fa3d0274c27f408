"""A token stream kept on disk as bare ids, in as many files as there were story shards."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class TokenStream:
    files: tuple[Path, ...]
    lengths: tuple[int, ...]
    dtype: np.dtype[Any]

    def __len__(self) -> int:
        return sum(self.lengths)

    def blocks(self, numbers: NDArray[np.int64], seq_len: int) -> NDArray[Any]:
        """The blocks with these numbers, in this order. One file is mapped at a time."""
        out = np.empty((len(numbers), seq_len), self.dtype)
        rows = np.argsort(numbers)
        starts = numbers[rows] * seq_len
        low = 0
        for file, length in zip(self.files, self.lengths, strict=True):
            high = low + length
            touching, after = np.searchsorted(starts, [low - seq_len + 1, high])
            if length and touching < after:
                tokens = np.memmap(file, self.dtype, "r")
                first, stop = np.searchsorted(starts, [low, high - seq_len + 1])
                if first < stop:
                    windows = np.lib.stride_tricks.sliding_window_view(tokens, seq_len)
                    out[rows[first:stop]] = windows[starts[first:stop] - low]
                for edge in {touching, after - 1}:  # these may continue in another file
                    offset = starts[edge] - low
                    piece = tokens[max(offset, 0) : offset + seq_len]
                    out[rows[edge], max(-offset, 0) :][: len(piece)] = piece
            low = high
        return out
