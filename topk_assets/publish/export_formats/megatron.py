"""Megatron: the ids in `.bin`, and in `.idx` each document's length and offset."""

import shlex
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from topk_assets.engine.errors import TopkError
from topk_assets.engine.texts import Array
from topk_assets.publish.export_formats.corpus import TOKENIZER, Corpus, write_ids
from topk_assets.tokens.tokenized import Tokenized

NAME = "megatron"
LARGEST_VOCABULARY = 1 << 31
PATTERNS: tuple[str, ...] = ("train.bin", "train.idx", "validation.bin", "validation.idx")
ROWS_AT_ONCE = 1 << 20

_HEADER = struct.Struct("<9sQBQQ")  # magic, version, type, sequences, documents + 1
_TYPE_CODES = {"<u2": 8, "<i4": 4}
_LONGEST_DOCUMENT = (1 << 31) - 1


def write(corpus: Corpus, split: str, batches: Iterable[Tokenized], out: Path) -> None:
    dtype = "<u2" if corpus.vocab_size < 65_500 else "<i4"  # where Megatron's own writer changes
    write_index(out / f"{split}.idx", write_ids(out / f"{split}.bin", batches, dtype), dtype)


def write_index(path: Path, batches: Iterable[Array], dtype: str) -> None:
    """One sequence a document. The offsets follow all the lengths, so those are read back."""
    with path.open("wb") as index, path.open("rb") as written:
        index.seek(_HEADER.size)
        count = 0
        for lengths in batches:
            if (longest := lengths.max()) > _LONGEST_DOCUMENT:
                raise TopkError(
                    f"{path.name}: document {count + lengths.argmax():,} has {longest:,} tokens, "
                    f"and Megatron holds {_LONGEST_DOCUMENT:,}.\nSplit it, or export to datatrove."
                )
            index.write(lengths.astype("<i4").data)
            count += len(lengths)
        index.flush()
        written.seek(_HEADER.size)
        offset = 0
        for start in range(0, count, ROWS_AT_ONCE):
            lengths = np.frombuffer(written.read(4 * min(ROWS_AT_ONCE, count - start)), "<i4")
            sizes = lengths.astype(np.int64) * np.dtype(dtype).itemsize
            index.write((offset + np.cumsum(sizes) - sizes).astype("<i8").data)
            offset += int(sizes.sum())
        for start in range(0, count + 1, ROWS_AT_ONCE):
            index.write(np.arange(start, min(start + ROWS_AT_ONCE, count + 1), dtype="<i8").data)
        index.seek(0)
        index.write(_HEADER.pack(b"MMIDIDX\0\0", 1, _TYPE_CODES[dtype], count, count + 1))


def advise(corpus: Corpus, tokens: Mapping[str, int], out: Path) -> list[str]:
    flags = ["--train-data-path", str(out / "train")]
    if tokens["validation"]:
        flags += ["--valid-data-path", str(out / "validation")]
    else:
        flags += ["--eval-iters", "0"]
    if corpus.seq_len:
        flags += ["--seq-length", str(corpus.seq_len)]
    if not (out / TOKENIZER / "tokenizer.json").exists():
        return ["Megatron's flags, besides those for this tokenizer:", f"  {shlex.join(flags)}"]
    flags += ["--tokenizer-type", "HuggingFaceTokenizer", "--tokenizer-model", str(out / TOKENIZER)]
    return ["Megatron's flags:", f"  {shlex.join(flags)}"]
