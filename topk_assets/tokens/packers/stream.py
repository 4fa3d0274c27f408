"""The documents end to end, cut every `seq_len` tokens. The last partial block is dropped."""

from collections.abc import Sequence

import numpy as np

from topk_assets.text.columns import Array
from topk_assets.tokens.tokenized import TokenFile


class StreamPacker:
    layout = "cut into seq_len blocks"

    def __init__(self, files: Sequence[TokenFile], seq_len: int) -> None:
        self._files, self._seq_len = files, seq_len
        self._sizes = [file.tokens for file in files]

    def __len__(self) -> int:
        return sum(self._sizes) // self._seq_len

    def take(self, numbers: Array) -> Array:
        """One file is mapped at a time."""
        seq_len = self._seq_len
        out = np.empty((len(numbers), seq_len), self._files[0].dtype)
        rows = np.argsort(numbers)
        starts = numbers[rows] * seq_len
        low = 0
        for file, length in zip(self._files, self._sizes, strict=True):
            high = low + length
            touching, after = np.searchsorted(starts, [low - seq_len + 1, high])
            if length and touching < after:
                tokens = np.memmap(file.path, file.dtype, "r")
                first, stop = np.searchsorted(starts, [low, high - seq_len + 1])
                if first < stop:
                    windows = np.lib.stride_tricks.sliding_window_view(tokens, seq_len)
                    out[rows[first:stop]] = windows[starts[first:stop] - low]
                for edge in {touching, after - 1}:  # these may continue in another file
                    offset = starts[edge] - low
                    part = tokens[max(offset, 0) : offset + seq_len]
                    out[rows[edge], max(-offset, 0) :][: len(part)] = part
            low = high
        return out
