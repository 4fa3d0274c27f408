"""Turns a text file into blocks of UTF-8 with LF line ends.

Nothing is replaced: what cannot be decoded comes out as invalid UTF-8, for the format's reader to
blame on one row.
"""

import codecs
import re
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import numpy as np

from topk_assets.sources.formats.inflating import inflated_blocks
from topk_assets.sources.formats.reading import SAMPLE_BYTES, Fault, Reading

# Given all that it knows, chardet takes a short English text for a Baltic or DOS code page.
_ENCODINGS = (
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "mac-roman"),
    *("cp932", "cp949", "gb18030", "big5"),
)
# A block's end is held back if the next block could change its meaning.
_UNFINISHED = re.compile(rb"(?:\r{1,2}\n?|\n)(?:\xef\xbb?)?\Z")
_MARK_ERRORS = "topk_assets.mark"
codecs.register_error(_MARK_ERRORS, lambda error: ("\ud800", error.end))


def utf8_blocks(reading: Reading, stream: BinaryIO) -> tuple[bytes, Iterator[bytes]]:
    """A sample from the file's start, and all its blocks."""
    head, blocks = _peek(inflated_blocks(reading.file.name, stream))
    if head.startswith((b"PAR1\x15", b"ARROW1\0")):
        raise Fault("it is a Parquet or Arrow file.\nRename it, or set the source's `format`.")
    return _peek(_plain_lines(_transcode(reading, blocks)))


def _peek(blocks: Iterator[bytes], least: int = 0) -> tuple[bytes, Iterator[bytes]]:
    taken, size = [], 0
    while size < max(least, SAMPLE_BYTES) and (block := next(blocks, None)) is not None:
        taken.append(block)
        size += len(block)
    return b"".join(taken), chain(taken, blocks)


def _transcode(reading: Reading, blocks: Iterator[bytes]) -> Iterator[bytes]:
    encoding = reading.spec.encoding
    while encoding is None and (block := next(blocks, None)) is not None:
        if block.isascii() and b"\0" not in block:  # it says nothing of the encoding
            yield block
            continue
        later = blocks if block.startswith(codecs.BOM_UTF8) else _ending_later(blocks)
        sample, blocks = _peek(chain([block], later), least=len(block) + SAMPLE_BYTES)
        if (encoding := _detect(sample)) != "utf-8":
            reading.choices["encoding"] = encoding
    if encoding is None or codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        yield from blocks
        return
    try:
        for text in codecs.iterdecode(blocks, encoding, _MARK_ERRORS):
            yield text.encode(errors="surrogatepass")
    except UnicodeError as error:
        raise Fault(
            f"the file is not {encoding} ({error}).\nCorrect the source's `encoding`."
        ) from error


def _ending_later(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """By 4 bytes, as in release 1. A stream's order depends on where blocks end, and so does
    every saved state."""
    held = b""
    for block in blocks:
        yield held + block[:4]
        held = block[4:]
    yield held


def _detect(sample: bytes) -> str:
    # For one damaged byte, chardet would take UTF-8 for a code page and spoil every other row.
    telling = sample[np.argmax(np.frombuffer(sample, np.uint8) > 127) :][: 1 << 18]
    text = telling.decode(errors="ignore")
    valid = len(text.encode())
    if valid - len(text) > len(telling) - valid:
        return "utf-8"
    import chardet

    sample = sample.replace(b"\r", b"\n")  # it would take a bare CR as a vote for Mac Roman
    found = chardet.detect(sample, max_bytes=len(sample), include_encodings=_ENCODINGS)
    return (found["encoding"] or "utf-8").lower()  # None is binary, which the readers refuse


def _plain_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    held = b""
    for block in chain([next(blocks, b"").removeprefix(codecs.BOM_UTF8)], blocks):
        block = held + block if held else block
        held = match[0] if (match := _UNFINISHED.search(block[-5:])) else b""
        yield _plain(block[: len(block) - len(held)])
    yield _plain(held)


def _plain(block: bytes) -> bytes:
    if b"\r" in block:
        # Python's csv module writes CR CR LF on Windows unless it is told not to.
        block = block.replace(b"\r\n", b"\n")
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\xef" in block:  # files joined with `cat` have a BOM on later lines too
        block = block.replace(b"\n" + codecs.BOM_UTF8, b"\n")
    return block
