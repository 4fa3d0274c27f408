"""`ftfy.fix_text`, at 120 µs a story, run only on texts that it might change."""

import re
from functools import partial

import numpy as np
import pyarrow.compute as pc

from topk_assets.text.columns import Array, Texts, buffers, change_where, compiled

WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))

# Each of ftfy's mojibake patterns needs a character outside this set, and each entity an "&".
_BEYOND_TYPOGRAPHY = re.compile(r"[^\t\n -%'-~“”‘’–—…]")
# A closing quote is E2 80 9D, and Windows-1252 has no 9D, so that byte is often lost or replaced.
# ftfy then takes the space after it for the third byte, which makes a dagger.
_LOST_QUOTE = re.compile(r"(â[€\x80]|Ã¢â‚¬)(?:\ufffd|(?![^\x00-\x7f]))")


def repair(texts: Texts, *, lost_quotes: bool = False) -> Texts:
    """What `ftfy.fix_text` gives for each text. A null becomes the empty text."""
    texts = texts.fill_null("") if texts.null_count else texts
    return change_where(texts, _find_unusual(*buffers(texts)), partial(_repair_one, lost_quotes))


def strip(texts: Texts) -> Texts:
    """What `str.strip` gives for each text."""
    return pc.utf8_trim(texts, WHITESPACE)


def count_words(texts: Texts) -> Array:
    """What `len(text.split())` gives for each text."""
    data, offsets = buffers(texts)
    counts, unusual = _count_ascii_words(data, offsets), _find_unusual(data, offsets)
    counts[unusual] = [len(text.split()) for text in texts.filter(unusual).to_pylist()]
    return counts


def _repair_one(lost_quotes: bool, text: str) -> str:
    if _BEYOND_TYPOGRAPHY.search(text):
        import ftfy

        if lost_quotes:
            text = _LOST_QUOTE.sub(
                lambda at: at[1] + ("Â\x9d" if at[1][0] == "Ã" else "\x9d"), text
            )
        return ftfy.fix_text(text)
    return text.replace("“", '"').replace("”", '"').replace("‘", "'").replace("’", "'")


@compiled
def _find_unusual(data: Array, offsets: Array) -> Array:
    """Texts with anything but printable ASCII and newlines, or with an "&"."""
    found = np.zeros(len(offsets) - 1, np.bool_)
    for row in range(len(found)):
        text, unusual = data[offsets[row] : offsets[row + 1]], False
        for at in range(len(text)):  # no branch in the loop, so that it is vectorized
            byte = text[at]
            unusual |= ((byte < 32) & (byte != 10)) | (byte > 126) | (byte == 38)
        found[row] = unusual
    return found


@compiled
def _count_ascii_words(data: Array, offsets: Array) -> Array:
    counts = np.zeros(len(offsets) - 1, np.int32)
    for row in range(len(counts)):
        text = data[offsets[row] : offsets[row + 1]]
        following = text[1:]
        words = int(len(text) > 0 and text[0] > 32)
        for at in range(len(following)):
            words += (text[at] <= 32) & (following[at] > 32)
        counts[row] = words
    return counts
