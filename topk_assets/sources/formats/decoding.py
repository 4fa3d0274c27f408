"""From a file's bytes to blocks of whole records: inflated, in UTF-8, with LF line ends.

gzip and zstd are known by their first bytes, since browsers and Parquet writers make names lie.
Nothing is replaced: what cannot be decoded comes out as invalid UTF-8, for the format's reader to
blame on one row. No more than one record is held beyond a block.
"""

import codecs
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.engine.errors import explain_disk_errors
from topk_assets.engine.texts import from_spans
from topk_assets.sources.formats.reading import (
    BLOCK_BYTES,
    COMPRESSED,
    SAMPLE_BYTES,
    Fault,
    Reading,
)

_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
    rb"|(?P<zip>PK\x03\x04)|(?P<xz>\xfd7zXZ)|(?P<bzip2>BZh\d1AY)"
)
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
Indices = npt.NDArray[np.intp]
_OVERLAP = 256  # a separator may lie across two blocks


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


def inflated_blocks(name: str, stream: BinaryIO) -> Iterator[bytes]:
    """The file's content, a bounded amount at a time however well it is compressed."""
    codec = _find_codec(name, stream)
    content = pa.CompressedInputStream(stream, codec) if codec else stream
    try:
        yield content.read(max(BLOCK_BYTES, 64))  # enough to tell what kind of file it is
        yield from iter(lambda: content.read(BLOCK_BYTES), b"")
    except (OSError, pa.ArrowException) as error:
        if not codec or getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise Fault(
            f"the {codec} data is damaged or cut short ({error}).\n"
            "Write or download the file again."
        ) from error


@contextmanager
def seekable(name: str, stream: BinaryIO, magic: tuple[bytes, ...]) -> Iterator[BinaryIO]:
    """The content of a format that starts with `magic` and cannot be read in one pass."""
    if _find_codec(name, stream) is None:
        yield stream
        return
    blocks = inflated_blocks(name, stream)
    with tempfile.TemporaryFile() as copy:
        with explain_disk_errors(Path(tempfile.gettempdir())):
            head = next(blocks)
            copy.write(head)
            if head.startswith(magic):  # otherwise the reader refuses it from this much
                copy.writelines(blocks)
            copy.seek(0)
        yield copy


def _find_codec(name: str, stream: BinaryIO) -> str | None:
    head = stream.read(8)
    stream.seek(0)
    match = _MAGIC.match(head)
    codec = match.lastgroup if match else None
    if codec not in (None, "gzip", "zstd"):
        raise Fault(f"it is a {codec} file.\nUnpack it, or compress it with gzip or zstd.")
    if codec is None and len(head) < 4 and name.lower().endswith(COMPRESSED):
        raise Fault("the compressed data is cut short.\nWrite or download the file again.")
    return codec


def _transcode(reading: Reading, blocks: Iterator[bytes]) -> Iterator[bytes]:
    encoding = reading.spec.encoding
    while encoding is None and (block := next(blocks, None)) is not None:
        if block.isascii() and b"\0" not in block:  # it says nothing of the encoding
            yield block
            continue
        later = blocks if block.startswith(codecs.BOM_UTF8) else _ending_later(blocks)
        sample, blocks = _peek(chain([block], later), least=len(block) + SAMPLE_BYTES)
        encoding = _detect(sample)
        if encoding != "utf-8":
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
    """By 4 bytes. Saved stream states depend on where blocks end, so this must stay."""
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
        match = _UNFINISHED.search(block[-5:])
        held = match[0] if match else b""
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


class Block(NamedTuple):
    line: int  # that it starts on
    data: bytes | None  # whole records; None stands for one that was too long to hold


def whole_records(
    reading: Reading, blocks: Iterable[bytes], separator: bytes, max_bytes: int
) -> Iterator[Block]:
    """Yield blocks that end where the pattern `separator` does, or at the end of the file."""
    first, last = re.compile(separator), re.compile(b"(?s).*" + separator)
    held = bytearray()
    discarding, known = False, 0  # no separator starts before `known`
    for block in blocks:
        held += block
        if discarding:
            match = first.search(held)
            _take(reading, held, match.end() if match else max(len(held) - _OVERLAP, 0))
            discarding, known = not match, 0
        if discarding or len(held) < BLOCK_BYTES // 2:  # a small file is one block
            continue
        if match := last.match(held, known):
            yield _take(reading, held, match.end())
        known = max(len(held) - _OVERLAP, 0)
        if len(held) > max_bytes + _OVERLAP:
            yield Block(reading.line + held.startswith(b"\n"), None)  # past a separator's own line
            discarding = True
    if held and not discarding:
        yield _take(reading, held, len(held))


def _take(reading: Reading, held: bytearray, size: int) -> Block:
    data = bytes(memoryview(held)[:size])
    block = Block(reading.line, data)
    del held[:size]
    reading.line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    return block


class Lines(NamedTuple):
    """The lines of a block that are not blank."""

    indices: Indices
    starts: Indices
    ends: Indices  # before the newline


def find_lines(data: bytes) -> Lines:
    view = np.frombuffer(data, np.uint8)
    ends = np.append(np.flatnonzero(view == ord("\n")), len(data))
    starts = np.append(0, ends[:-1] + 1)
    filled = ends > starts
    indented = np.flatnonzero(filled)[view[starts[filled]] <= ord(" ")]
    if len(indented):
        spaces = pc.ascii_is_space(from_spans(data, starts[indented], ends[indented]))
        filled[indented] = ~spaces.to_numpy(zero_copy_only=False)
    return Lines(np.flatnonzero(filled), starts[filled], ends[filled])
