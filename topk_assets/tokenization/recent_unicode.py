"""Characters so recent that gigatoken and a tokenizer's own library can disagree on them.

Each has its own Unicode tables: one splits at a new letter that the other keeps in its word.
"""

from functools import cache
from unicodedata import ucd_3_2_0

import numpy as np

from topk_assets.text.columns import Array, Texts, buffers, from_buffers, matches
from topk_assets.tokenization.byte_level import literal

# Unassigned in RE2's tables, which are no newer than those of any library that splits text here.
_UNASSIGNED = r"[^\pL\pM\pN\pP\pS\pZ\p{Cc}\p{Cf}\p{Co}]"
# That takes a millisecond to compile, which Latin letters and common punctuation are spared.
_BEYOND_LATIN = r"[^\x00-\x{2ff}\x{2000}-\x{205f}]"


def has_recent(texts: Texts, *, is_normalized: bool) -> Array:
    """Which texts hold such a character."""
    pattern = f"{_UNASSIGNED}|{_recent_marks()}" if is_normalized else _UNASSIGNED
    data, offsets = buffers(texts)
    data = data[offsets[0] : offsets[-1]]
    beyond_ascii = data[data > 127]  # whole characters, and far fewer to search than the texts
    joined = from_buffers(beyond_ascii, np.array([0, len(beyond_ascii)], np.int64))
    if matches(joined, _BEYOND_LATIN)[0] and matches(joined, pattern)[0]:
        return matches(texts, pattern)
    return np.zeros(len(texts), np.bool_)


@cache
def _recent_marks() -> str:
    """The normalizers of `tokenizers` have far older tables, so they order fewer marks."""
    old = (each for each in map(chr, range(1 << 16)) if ucd_3_2_0.category(each)[0] == "M")
    return rf"[^\PM{literal(''.join(old))}]"
