"""The files that each trainer reads, and the lines that point it at them."""

import glob
import json
import pickle
import shlex
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from topk_assets.engine.errors import TopkError
from topk_assets.engine.texts import Array
from topk_assets.tokens.tokenized import Tokenized

TOKENIZER = "tokenizer"  # the folder of its copy, inside an export
_SHORT_SPLIT = {"train": "train", "validation": "val"}


@dataclass(frozen=True)
class Corpus:
    name: str
    vocab_size: int
    end_id: int
    seq_len: int | None = None  # set if the documents are blocks, which need not end in `end_id`


@dataclass(frozen=True)
class Format:
    name: str
    largest_vocabulary: int
    patterns: tuple[str, ...]  # every path that it writes or that its trainer would read
    write: Callable[[Corpus, str, Iterable[Tokenized], Path], None]  # a split that has a document
    advise: Callable[[Corpus, Mapping[str, int], Path], list[str]]  # from each split's tokens


def find_format(name: str) -> Format:
    key = _SPELLINGS.get(name.lower(), name.lower())
    if key not in FORMATS:
        raise TopkError(f"There is no export format {name!r}. Use one of: {', '.join(FORMATS)}.")
    return FORMATS[key]


def check_holds(format: str, vocab_size: int) -> None:
    chosen = find_format(format)
    if vocab_size > chosen.largest_vocabulary:
        wider = [name for name, other in FORMATS.items() if vocab_size <= other.largest_vocabulary]
        instead = f"Export to {' or '.join(wider)}, or build" if wider else "Build"
        raise TopkError(
            f"{chosen.name} files hold a vocabulary of at most {chosen.largest_vocabulary:,} "
            f"tokens, and this one has {vocab_size:,}.\n{instead} with a smaller tokenizer."
        )


def _write_ids(path: Path, batches: Iterable[Tokenized], dtype: str) -> Iterator[Array]:
    """Yields each batch's lengths once it is written, so that an index grows in the same pass."""
    with path.open("wb") as file:
        for documents in batches:
            file.write(np.ascontiguousarray(documents.ids, dtype).data)
            yield documents.lengths


# nanoGPT: `train.bin` and `val.bin` of bare uint16, and the vocabulary's size in `meta.pkl`.


def _write_nanogpt(corpus: Corpus, split: str, batches: Iterable[Tokenized], out: Path) -> None:
    for _ in _write_ids(out / f"{_SHORT_SPLIT[split]}.bin", batches, "<u2"):
        pass
    # Without it train.py takes GPT-2's vocabulary, and sample.py decodes with GPT-2's tokens.
    (out / "meta.pkl").write_bytes(pickle.dumps({"vocab_size": corpus.vocab_size}, protocol=4))


def _advise_nanogpt(corpus: Corpus, tokens: Mapping[str, int], out: Path) -> list[str]:
    command = ["python", "train.py", f"--dataset={out}"]
    if corpus.seq_len:
        command.append(f"--block_size={corpus.seq_len}")
    return [
        "In nanoGPT:",
        f"  {shlex.join(command)}",
        f"train.py needs a val.bin longer than block_size; there are {tokens['validation']:,} "
        "validation tokens.",
        f"sample.py expects character tables in meta.pkl: make it load {out / TOKENIZER} instead.",
    ]


# llm.c: shards of uint16 behind a header of 256 int32, with the end token before each document.

LLMC_SHARD_TOKENS = 10**8
_LLMC_MAGIC, _LLMC_VERSION = 20240520, 1
_GPT2_VOCABULARY = 50257  # of every GPT-2 that llm.c sets up
_GPT2_LENGTH = 1024  # the same; it asserts that no row is longer


def _write_llmc(corpus: Corpus, split: str, batches: Iterable[Tokenized], out: Path) -> None:
    # A batch of stories ends with an end token, so turning it by one puts one before each story.
    stream = (each.ids if corpus.seq_len else np.roll(each.ids, 1) for each in batches)
    for shard, pieces in groupby(_by_shard(stream), key=itemgetter(0)):
        header = np.zeros(256, "<i4")
        with (out / f"{corpus.name}_{_SHORT_SPLIT[split]}_{shard:06d}.bin").open("wb") as file:
            file.seek(header.nbytes)
            size = sum(file.write(np.ascontiguousarray(ids, "<u2").data) for _, ids in pieces)
            header[:3] = _LLMC_MAGIC, _LLMC_VERSION, size // 2
            file.seek(0)
            file.write(header.data)


def _advise_llmc(corpus: Corpus, tokens: Mapping[str, int], out: Path) -> list[str]:
    command = ["./train_gpt2cu", "-e", "d12"]  # without -e, it loads pretrained GPT-2
    for flag, split in ("-i", "train"), ("-j", "validation"):
        if tokens[split]:
            # llm.c expands the pattern itself. Six digits, as the name can hold `_train_` too.
            prefix = glob.escape(str(out / f"{corpus.name}_{_SHORT_SPLIT[split]}_"))
            command += [flag, f"{prefix}??????.bin"]
    if corpus.seq_len:
        command += ["-t", str(min(corpus.seq_len, _GPT2_LENGTH))]
    smallest = min((count - 1) % LLMC_SHARD_TOKENS + 1 for count in tokens.values() if count)
    lines = [
        "In llm.c:",
        f"  {shlex.join(command)}",
        f"Keep the tokens of a batch, over all processes, below {smallest:,}, the smallest shard.",
    ]
    if corpus.seq_len and corpus.seq_len > _GPT2_LENGTH:
        lines.append(
            f"llm.c's model takes at most {_GPT2_LENGTH:,} tokens, so it cuts these blocks of "
            f"{corpus.seq_len:,}. To keep blocks whole, export ones of {_GPT2_LENGTH:,} or fewer."
        )
    if not tokens["validation"]:
        lines.append("llm.c also needs validation shards (-j), and there are none.")
    if corpus.vocab_size > _GPT2_VOCABULARY:
        lines.append(
            f"Raise the vocabulary of llm.c's model from {_GPT2_VOCABULARY:,} to "
            f"{corpus.vocab_size:,} first."
        )
    return lines


def _by_shard(stream: Iterable[Array]) -> Iterator[tuple[int, Array]]:
    """The stream in pieces that each lie in one shard, with its number."""
    position = 0
    for ids in stream:
        while len(ids):
            shard, used = divmod(position, LLMC_SHARD_TOKENS)
            piece, ids = np.split(ids, [LLMC_SHARD_TOKENS - used])
            position += len(piece)
            yield shard, piece


# Megatron: the ids in `.bin`, and in `.idx` each document's length and offset.

INDEX_ROWS_AT_ONCE = 1 << 20
_MEGATRON_HEADER = struct.Struct("<9sQBQQ")  # magic, version, type, sequences, documents + 1
_TYPE_CODES = {"<u2": 8, "<i4": 4}
_LONGEST_DOCUMENT = (1 << 31) - 1


def _write_megatron(corpus: Corpus, split: str, batches: Iterable[Tokenized], out: Path) -> None:
    dtype = "<u2" if corpus.vocab_size < 65_500 else "<i4"  # where Megatron's own writer changes
    write_megatron_index(
        out / f"{split}.idx", _write_ids(out / f"{split}.bin", batches, dtype), dtype
    )


def write_megatron_index(path: Path, batches: Iterable[Array], dtype: str) -> None:
    """One sequence a document. The offsets follow all the lengths, so those are read back."""
    with path.open("wb") as index, path.open("rb") as written:
        index.seek(_MEGATRON_HEADER.size)
        count = 0
        for lengths in batches:
            longest = lengths.max()
            if longest > _LONGEST_DOCUMENT:
                raise TopkError(
                    f"{path.name}: document {count + lengths.argmax():,} has {longest:,} tokens, "
                    f"and Megatron holds {_LONGEST_DOCUMENT:,}.\nSplit it, or export to datatrove."
                )
            index.write(lengths.astype("<i4").data)
            count += len(lengths)
        index.flush()
        written.seek(_MEGATRON_HEADER.size)
        offset = 0
        for start in range(0, count, INDEX_ROWS_AT_ONCE):
            lengths = np.frombuffer(written.read(4 * min(INDEX_ROWS_AT_ONCE, count - start)), "<i4")
            sizes = lengths.astype(np.int64) * np.dtype(dtype).itemsize
            index.write((offset + np.cumsum(sizes) - sizes).astype("<i8").data)
            offset += int(sizes.sum())
        for start in range(0, count + 1, INDEX_ROWS_AT_ONCE):
            index.write(
                np.arange(start, min(start + INDEX_ROWS_AT_ONCE, count + 1), dtype="<i8").data
            )
        index.seek(0)
        index.write(_MEGATRON_HEADER.pack(b"MMIDIDX\0\0", 1, _TYPE_CODES[dtype], count, count + 1))


def _advise_megatron(corpus: Corpus, tokens: Mapping[str, int], out: Path) -> list[str]:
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


# datatrove and nanotron: the ids in `.ds`, with `.ds.index` and `.ds.metadata` beside it. Each
# split has a folder, because their reader takes every `.ds` file under the one that it is given.


def _write_datatrove(corpus: Corpus, split: str, batches: Iterable[Tokenized], out: Path) -> None:
    (out / split).mkdir()
    path, size = out / split / f"{split}.ds", _token_size(corpus)
    tokens = write_datatrove_index(Path(f"{path}.index"), _write_ids(path, batches, f"<u{size}"))
    # A relative name, so that the bytes do not depend on where the export is.
    metadata = f"{TOKENIZER}|{size}\n{tokens}\n{short_count(tokens)}"
    Path(f"{path}.metadata").write_bytes(metadata.encode())


def write_datatrove_index(path: Path, batches: Iterable[Array]) -> int:
    """Where each document ends, in tokens. Returns the last end."""
    tokens = 0
    with path.open("wb") as index:
        for lengths in batches:
            ends = tokens + np.cumsum(lengths, dtype=np.int64)
            index.write(ends.astype("<u8").data)
            tokens = int(ends[-1])
    return tokens


def short_count(tokens: int) -> str:
    """Three digits and a metric prefix.

    >>> [short_count(n) for n in (7, 123_456, 999_600, 52 * 10**9)]
    ['7.00 T', '123 kT', '1.00 MT', '52.0 GT']
    """
    digits, exponent = f"{tokens:.2e}".split("e")
    thousands, shift = divmod(int(exponent), 3)
    return f"{float(digits) * 10**shift:.{2 - shift}f} {['', *'kMGTPE'][thousands]}T"


def _advise_datatrove(corpus: Corpus, tokens: Mapping[str, int], out: Path) -> list[str]:
    train, size = str(out / "train"), _token_size(corpus)
    seq_len = (corpus.seq_len or 513) - 1  # a sample is one token longer, so this is one block
    return [
        "With datatrove:",
        f"  DatatroveFolderDataset({train!r}, seq_len={seq_len}, token_size={size})",
        "In nanotron's config, under data.dataset:",
        f"  dataset_folder: {json.dumps(train, ensure_ascii=False)}",
        f"  tokenizer_name: {TOKENIZER}",
        f"  token_size_in_bytes: {size}",
        f"  vocab_size: {corpus.vocab_size}",
        "nanotron looks for that tokenizer in the folder that it runs in, so there:",
        f"  {shlex.join(['ln', '-s', str(out / TOKENIZER), '.'])}",
    ]


def _token_size(corpus: Corpus) -> int:
    return 2 if corpus.vocab_size <= 1 << 16 else 4


_ALL = (
    Format(
        "nanogpt", 1 << 16, ("train.bin", "val.bin", "meta.pkl"), _write_nanogpt, _advise_nanogpt
    ),
    Format("llmc", 1 << 16, ("*_train_*.bin", "*_val_*.bin"), _write_llmc, _advise_llmc),
    Format(
        "megatron",
        1 << 31,
        ("train.bin", "train.idx", "validation.bin", "validation.idx"),
        _write_megatron,
        _advise_megatron,
    ),
    Format(
        "datatrove",
        1 << 32,
        ("train/**/*.ds*", "validation/**/*.ds*"),
        _write_datatrove,
        _advise_datatrove,
    ),
)
FORMATS = {format.name: format for format in _ALL}
_SPELLINGS = {"llm.c": "llmc", "nanotron": "datatrove"}
