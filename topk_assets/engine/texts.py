"""Columns of texts: what Python's string methods and ftfy give, at the speed of a compiled loop.

A kernel reads the Arrow buffers and finds the few texts that need Python. `ftfy.fix_text` takes
120 µs a story, so it sees only those that it might change.
"""

import functools
import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

Texts: TypeAlias = pa.LargeStringArray
Array: TypeAlias = NDArray[Any]
Kernel = TypeVar("Kernel", bound=Callable[..., Any])

WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))

# Each of ftfy's mojibake patterns needs a character outside this set, and each entity an "&".
_BEYOND_TYPOGRAPHY = re.compile(r"[^\t\n -%'-~“”‘’–—…]")
# A closing quote is E2 80 9D, and Windows-1252 has no 9D, so that byte is often lost or replaced.
# ftfy then takes the space after it for the third byte, which makes a dagger.
_LOST_QUOTE = re.compile(r"(â[€\x80]|Ã¢â‚¬)(?:\ufffd|(?![^\x00-\x7f]))")


def compiled(function: Kernel) -> Kernel:
    """A Numba kernel. Numba takes 0.4 s to import, so that waits for the first call."""

    @functools.wraps(function)
    def first_call(*arguments: object) -> Any:
        module = function.__globals__
        for name, value in list(module.items()):  # all of them, since kernels call each other
            if getattr(value, "awaits_numba", False) is True:
                module[name] = _compile(value.__wrapped__)
        return module[function.__name__](*arguments)

    first_call.__dict__["awaits_numba"] = True
    return cast(Kernel, first_call)


def _compile(function: Callable[..., Any]) -> Any:
    import numba

    try:
        return numba.njit(cache=True, nogil=True)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return numba.njit(nogil=True)(function)


def as_texts(values: object) -> Texts:
    return pa.array(values, pa.large_string())


def buffers(texts: Texts) -> tuple[Array, Array]:
    """UTF-8 bytes and offsets, without a copy: text i is data[offsets[i]:offsets[i + 1]]."""
    _, offsets, data = texts.buffers()
    views = (
        np.frombuffer(data or b"", np.uint8),
        np.frombuffer(offsets or bytes(8), np.int64)[texts.offset :][: len(texts) + 1],
    )
    for view in views:
        view.flags.writeable = False  # or Numba would compile each kernel for both kinds
    return views


def slices(texts: Texts) -> list[memoryview]:
    """The UTF-8 bytes of each text, without a copy."""
    data, offsets = buffers(texts)
    view = data.data
    return [view[start:stop] for start, stop in pairwise(offsets.tolist())]


def hash_texts(texts: Texts) -> Array:
    """Two uint64 for each text. The second is never 0, so that 0 can mark a free slot."""
    digests = b"".join(map(xxhash.xxh3_128_digest, slices(texts)))
    return np.frombuffer(digests, np.uint64).reshape(-1, 2) | np.array([0, 1], np.uint64)


def from_buffers(data: bytes | Array, offsets: Array) -> Texts:
    return pa.LargeStringArray.from_buffers(
        len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data)
    )


def from_spans(data: bytes | Array, starts: Array, ends: Array) -> Texts:
    """A copy of spans that are in order. It does not check that they are UTF-8."""
    bounds = np.append(np.column_stack([starts, ends]), len(data)).astype(np.int64)
    return from_buffers(data, bounds).take(np.arange(0, 2 * len(starts), 2))


def null_where(texts: Texts, chosen: Array) -> Texts:
    return texts.take(pa.array(np.arange(len(texts)), mask=chosen)) if chosen.any() else texts


def matches(texts: Texts, pattern: str) -> Array:
    """Which texts hold a match of the RE2 pattern."""
    return np.asarray(pc.match_substring_regex(texts, pattern))


def contains_byte(texts: Texts, wanted: Array) -> Array:
    """Which texts hold a byte that is true in the table `wanted`."""
    return _contains_byte(*buffers(texts), wanted.view(np.uint8))


@compiled
def _contains_byte(data: Array, offsets: Array, wanted: Array) -> Array:
    found = np.zeros(len(offsets) - 1, np.bool_)
    for row in range(len(found)):
        text, seen = data[offsets[row] : offsets[row + 1]], np.uint8(0)
        for at in range(len(text)):
            seen |= wanted[text[at]]
        found[row] = seen
    return found


def change_where(texts: Texts, chosen: Array, change: Callable[[str], str]) -> Texts:
    """Pay for Python only on the few texts that need it."""
    if not chosen.any():
        return texts
    changed = as_texts([change(text) for text in texts.filter(chosen).to_pylist()])
    return pc.replace_with_mask(texts, chosen, changed)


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
