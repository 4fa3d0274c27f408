"""Turns a text file into blocks of UTF-8 with LF line ends.

Nothing is replaced: what cannot be decoded comes out as invalid UTF-8, for the format's reader to
blame on one row. ASCII reads the same in UTF-8 and Windows-1252, so the choice between those two
waits for the first other byte, however late it comes.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.sources.formats.inflating import Read, inflate
from topk_assets.sources.formats.reading import BLOCK_BYTES, Fault, Reading

LOOK_AHEAD_BYTES = 16 << 20

_BOMS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16's, which it starts with
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_NOT_WINDOWS_1252 = "|".join(
    [
        r"[\xc2\xc3][\x80-\xbf]|\xe2\x80|\xf0\x9f|\xef\xbb\xbf",  # UTF-8's accents, quotes, emoji
        r"([\xc4-\xef][\x80-\xbf]{1,2}){2}",  # other scripts in UTF-8
        r"[\x81\x8d\x8f\x90\x9d\xfe\xff]",  # unassigned, or likelier damage than þ and ÿ
        r"[\xc0-\xff]{5}",  # Cyrillic, Greek or East Asian code pages
        r"[a-z][\x8a\x8c\x8e\xc0-\xd6\xd8-\xde]",  # a capital inside a word: Mac Roman's itÕs
    ]
)
_MARK_ERRORS = "topk_assets.mark"
codecs.register_error(_MARK_ERRORS, lambda error: ("\ud800", error.end))


def utf8_blocks(reading: Reading, stream: BinaryIO) -> Iterator[bytes]:
    read = inflate(reading.file.name, stream)
    head = read(max(BLOCK_BYTES, 64))
    if head.startswith((b"PAR1\x15", b"ARROW1\0")):
        raise Fault("it is a Parquet or Arrow file.\nRename it, or set the source's `format`.")
    blocks = chain([head], _blocks(read))
    encoding = reading.spec.encoding or _announced_encoding(head)
    if encoding is None:
        return _plain_lines(_utf8_or_windows_1252(reading, blocks, read))
    if encoding not in (reading.spec.encoding, "utf-8"):
        reading.choices["encoding"] = encoding
    return _plain_lines(_transcode(blocks, encoding))


def peek(blocks: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    """At least the first `size` bytes, and all the blocks again."""
    taken: list[bytes] = []
    while size > 0 and (block := next(blocks, None)) is not None:
        taken.append(block)
        size -= len(block)
    return b"".join(taken), chain(taken, blocks)


def _blocks(read: Read) -> Iterator[bytes]:
    return iter(lambda: read(BLOCK_BYTES), b"")


def _announced_encoding(head: bytes) -> str | None:
    for bom, encoding in _BOMS.items():
        if head.startswith(bom):
            return encoding
    pairs = len(sample := head[:4096]) // 2
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if abs(even - odd) > pairs / 2 > 0:  # Latin letters in UTF-16 are half zeros
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _utf8_or_windows_1252(reading: Reading, blocks: Iterator[bytes], read: Read) -> Iterator[bytes]:
    last = b""
    for block in blocks:
        if not block.isascii():
            break
        yield block
        last = block[-1:]
    else:
        return
    block += (more := read(4))  # completes a character that the block ends inside
    if not _is_utf8(block, final=not more):
        block += read(LOOK_AHEAD_BYTES)
        if _may_be_windows_1252(last + block):
            reading.choices["encoding"] = "windows-1252"
            yield from _transcode(chain(_divide(block), _still_windows_1252(blocks)), "cp1252")
            return
    yield from chain(_divide(block), blocks)


def _divide(data: bytes) -> Iterator[bytes]:
    step = BLOCK_BYTES
    return (data[start : start + step] for start in range(0, len(data), step))


def _is_utf8(data: bytes, *, final: bool) -> bool:
    try:
        codecs.utf_8_decode(data, "strict", final)
    except UnicodeDecodeError:
        return False
    return True


def _may_be_windows_1252(data: bytes) -> bool:
    found = pc.match_substring_regex(pa.scalar(data, pa.large_binary()), _NOT_WINDOWS_1252)
    return not found.as_py()


def _still_windows_1252(blocks: Iterable[bytes]) -> Iterator[bytes]:
    for block in blocks:
        if not (block.isascii() or _may_be_windows_1252(block)):
            raise Fault(
                "the file began as Windows-1252 but goes on in another encoding.\n"
                "Set the source's `encoding` to the right one, such as utf-8 or windows-1252."
            )
        yield block


def _transcode(blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        yield from blocks
        return
    try:
        for text in codecs.iterdecode(blocks, encoding, _MARK_ERRORS):
            yield text.encode(errors="surrogatepass")
    except UnicodeError as error:
        raise Fault(
            f"the file is not {encoding} ({error}).\nCorrect the source's `encoding`."
        ) from error


# A block's end is held back if the next block could change its meaning.
_UNFINISHED = re.compile(rb"(?:\r{1,2}\n?|\n)(?:\xef\xbb?)?\Z")


def _plain_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    held = b""
    for block in chain([next(blocks, b"").removeprefix(codecs.BOM_UTF8)], blocks):
        block = held + block if held else block
        held = match[0] if (match := _UNFINISHED.search(block[-5:])) else b""
        if block := block[: len(block) - len(held)]:
            yield _plain(block)
    if held:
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
