"""Train or validation, by a hash of the text, so that a story's split never depends on others."""

from topk_assets.text.columns import Array, Texts
from topk_assets.text.md5 import md5_prefixes

SPLITS = ("train", "validation")


def in_validation(texts: Texts, val_frac: float) -> Array:
    """Which texts are held out: those whose MD5's first 32 bits, modulo a million, are low."""
    return md5_prefixes(texts) % 1_000_000 < val_frac * 1_000_000
