"""Train or validation, by a hash of the text, so that a story's split never depends on others."""

from hashlib import md5

import numpy as np
import pyarrow as pa

from topk_assets.text.columns import Array, Texts

SPLITS = ("train", "validation")


def in_validation(texts: Texts, val_frac: float) -> Array:
    """Which texts are held out: those whose MD5's first 32 bits, modulo a million, are low."""
    return md5_prefixes(texts) % 1_000_000 < val_frac * 1_000_000


def md5_prefixes(texts: Texts) -> Array:
    encoded = texts.cast(pa.large_binary()).to_pylist()
    digests = [md5(text, usedforsecurity=False).digest() for text in encoded]
    return np.frombuffer(b"".join(digests), ">u4")[::4]
