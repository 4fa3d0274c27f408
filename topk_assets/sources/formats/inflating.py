"""gzip and zstd, known by their first bytes: browsers and Parquet writers make names lie."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from topk_assets.errors import explain_disk_errors
from topk_assets.sources.formats.names import COMPRESSED
from topk_assets.sources.formats.reading import BLOCK_BYTES, Fault

_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
    rb"|(?P<zip>PK\x03\x04)|(?P<xz>\xfd7zXZ)|(?P<bzip2>BZh\d1AY)"
)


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
            copy.write(head := next(blocks))
            if head.startswith(magic):  # otherwise the reader refuses it from this much
                copy.writelines(blocks)
            copy.seek(0)
        yield copy


def _find_codec(name: str, stream: BinaryIO) -> str | None:
    head = stream.read(8)
    stream.seek(0)
    codec = match.lastgroup if (match := _MAGIC.match(head)) else None
    if codec not in (None, "gzip", "zstd"):
        raise Fault(f"it is a {codec} file.\nUnpack it, or compress it with gzip or zstd.")
    if codec is None and len(head) < 4 and name.lower().endswith(COMPRESSED):
        raise Fault("the compressed data is cut short.\nWrite or download the file again.")
    return codec
