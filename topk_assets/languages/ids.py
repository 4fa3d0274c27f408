"""Files with one sentence a line, as space-separated token ids.

They lie at `babylm_{language}/babylm_{10M,100M,dev}/{genre}.{train,dev}`.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.engine.errors import TopkError
from topk_assets.engine.texts import Array, as_texts, buffers, compiled
from topk_assets.languages.sentences import Sentences

Part = Literal["10M", "100M", "dev"]

_CHUNK_BYTES = 1 << 22
_SENTENCES_AT_ONCE = 1 << 16
_ZERO, _NINE, _SPACE, _TAB, _LF, _CR = b"09 \t\n\r"


def read_ids(
    stream: IO[bytes], name: str, *, vocab_size: int, dtype: np.dtype[Any]
) -> Iterator[Sentences]:
    """Every line is a sentence: a blank one too, and a last one without a newline."""
    lines = 0
    for number, chunk in enumerate(_whole_lines(stream)):
        text = chunk if number else chunk.removeprefix(BOM_UTF8)
        if text and not text.endswith(b"\n"):
            text += b"\n"
        ids, lengths, bad_at = _parse(np.frombuffer(text, np.uint8), vocab_size)
        lines += len(lengths)
        if bad_at >= 0:
            raise _explain(text, bad_at, f"{name}, line {lines + 1}", vocab_size)
        yield Sentences(ids.astype(dtype), lengths)


def write_ids(stream: IO[bytes], sentences: Sentences) -> None:
    bounds = np.append(0, sentences.ends)
    space, newline, nothing = as_texts([" ", "\n", ""])
    for first in range(0, len(sentences), _SENTENCES_AT_ONCE):
        offsets = bounds[first : first + _SENTENCES_AT_ONCE + 1]
        numbers = pa.array(sentences.ids[offsets[0] : offsets[-1]]).cast(pa.large_string())
        lines = pc.binary_join(pa.LargeListArray.from_arrays(offsets - offsets[0], numbers), space)
        data, ends = buffers(pc.binary_join_element_wise(lines, newline, nothing))
        stream.write(data[: ends[-1]].data)


def _whole_lines(stream: IO[bytes]) -> Iterator[bytes]:
    waiting: list[bytes] = []
    while chunk := stream.read(_CHUNK_BYTES):
        lines, newline, rest = chunk.rpartition(b"\n")
        if newline:
            yield b"".join([*waiting, lines, newline])
            waiting = []
        waiting.append(rest)
    yield b"".join(waiting)


def _explain(text: bytes, start: int, place: str, vocab_size: int) -> TopkError:
    word = re.split(rb"[ \t\r\n]", text[start:], maxsplit=1)[0]
    shown = word[:30].decode(errors="replace") + ("…" if len(word) > 30 else "")
    if word.isdigit():
        return TopkError(
            f"{place}: the id {shown} is out of range; the tokenizer's ids end at "
            f"{vocab_size - 1}.\nUse the tokenizer that made this file, with its markers."
        )
    return TopkError(
        f"{place}: {shown!r} is not a token id.\n"
        "Each line must hold only whole numbers with spaces between them. Correct the line, or "
        "move the file away if it is not a file of ids."
    )


@compiled
def _parse(text: Array, vocab_size: int) -> tuple[Array, Array, int]:
    """The ids and lengths of the lines before the first bad word, and its offset or -1."""
    ids, lengths = np.empty(len(text) // 2, np.uint32), np.empty(len(text), np.int64)
    count = lines = line_start = word_start = value = 0
    for at in range(len(text)):
        byte = text[at]
        if _ZERO <= byte <= _NINE:
            value = value * 10 + (np.int64(byte) - _ZERO)  # type: ignore[assignment]
            if value < vocab_size:
                continue
        if byte != _SPACE and byte != _LF and byte != _CR and byte != _TAB:
            return ids[:count], lengths[:lines].copy(), word_start
        if at > word_start:
            ids[count] = value
            count += 1
        word_start, value = at + 1, 0
        if byte == _LF or (byte == _CR and text[at + 1] != _LF):  # the text ends with LF
            lengths[lines] = count - line_start
            lines, line_start = lines + 1, count
    return ids[:count], lengths[:lines].copy(), -1


def id_file(root: Path, language: str, part: Part, genre: str) -> Path:
    return _folder(root, language, part) / f"{genre}{_suffix(part)}"


def list_id_files(root: Path, language: str, part: Part) -> list[Path]:
    folder = _folder(root, language, part)
    if not folder.is_dir():
        present = sorted(p.relative_to(root).as_posix() for p in root.glob("babylm_*/babylm_*"))
        raise TopkError(
            f"Cannot list {folder}: there is no such folder.\n"
            f"The source must be the folder that holds babylm_{language}/babylm_{part}. "
            f"It has: {', '.join(present) or 'no such folders'}."
        )
    return list_id_folder(folder, _suffix(part))


def list_id_folder(folder: Path, suffix: str) -> list[Path]:
    """Sorted by name. Hidden files, such as `.DS_Store`, are no part of the corpus."""
    files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    for file in files:
        if file.suffix != suffix or not file.is_file():
            raise TopkError(
                f"{file} is not a {suffix} file, and everything in its folder is read as ids.\n"
                f"Move it away, or rename it to end in {suffix} if it holds ids."
            )
    if not files:
        raise TopkError(f"{folder} is empty.\nPut the {suffix} files of ids there.")
    return files


def _folder(root: Path, language: str, part: Part) -> Path:
    return root / f"babylm_{language}" / f"babylm_{part}"


def _suffix(part: Part) -> str:
    return ".dev" if part == "dev" else ".train"
