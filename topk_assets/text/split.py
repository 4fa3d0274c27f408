"""Train or validation, by a hash of the text, so that a story's split never depends on others."""

from topk_assets.text.columns import Array, Texts
from topk_assets.text.md5 import md5_prefixes

SPLITS = ("train", "validation")
MANY_ROWS = 100_000
# For sources below so many rows. The steps are few, since crossing one rebuilds everything.
_SHARES = (5_000, 0.1), (20_000, 0.05), (50_000, 0.02), (MANY_ROWS, 0.01)


def usable_val_frac(rows: int, of_many: float) -> float:
    """A share that holds out 250 rows or more, but never more than a tenth.

    >>> [usable_val_frac(rows, 0.005) for rows in (2299, 11_441, 99_999, 100_000)]
    [0.1, 0.05, 0.01, 0.005]
    """
    return next((share for below, share in _SHARES if rows < below), of_many)


def in_validation(texts: Texts, val_frac: float) -> Array:
    """Which texts are held out: those whose MD5's first 32 bits, modulo a million, are low."""
    return md5_prefixes(texts) % 1_000_000 < val_frac * 1_000_000
