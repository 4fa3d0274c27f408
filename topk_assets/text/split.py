"""Train or validation, by a hash of the text, so that a story's split never depends on others."""

import hashlib

import numpy as np

from topk_assets.text.columns import Array, Texts, slices

SPLITS = ("train", "validation")


def in_validation(texts: Texts, val_frac: float) -> Array:
    """Which texts are held out: those whose MD5's first 32 bits, modulo a million, are low."""
    digests = b"".join(
        [hashlib.md5(text, usedforsecurity=False).digest() for text in slices(texts)]
    )
    return np.asarray(np.frombuffer(digests, ">u4")[::4] % 1_000_000 < val_frac * 1_000_000)
