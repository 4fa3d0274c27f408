"""Cuts a stream of bytes at separators, holding no more than one record beyond a block."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow.compute as pc

from topk_assets.sources.formats.reading import BLOCK_BYTES, Reading
from topk_assets.text.columns import from_spans

Indices = npt.NDArray[np.intp]
_OVERLAP = 256  # a separator may lie across two blocks


class Block(NamedTuple):
    line: int  # that it starts on
    data: bytes | None  # whole records; None stands for one that was too long to hold


class Lines(NamedTuple):
    """The lines of a block that are not blank."""

    indices: Indices
    starts: Indices
    ends: Indices  # before the newline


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
    block = Block(reading.line, data := bytes(memoryview(held)[:size]))
    del held[:size]
    reading.line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    return block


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
