"""llm.c: shards of uint16 behind a header of 256 int32, with the end token before each document."""

import glob
import shlex
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from topk_assets.engine.texts import Array
from topk_assets.publish.export_formats.corpus import SHORT_SPLIT, Corpus
from topk_assets.tokens.tokenized import Tokenized

NAME = "llmc"
LARGEST_VOCABULARY = 1 << 16
PATTERNS: tuple[str, ...] = ("*_train_*.bin", "*_val_*.bin")
SHARD_TOKENS = 10**8

_MAGIC, _VERSION = 20240520, 1
_MODEL_VOCABULARY = 50257  # of every GPT-2 that llm.c sets up
_MODEL_LENGTH = 1024  # the same; it asserts that no row is longer


def write(corpus: Corpus, split: str, batches: Iterable[Tokenized], out: Path) -> None:
    # A batch of stories ends with an end token, so turning it by one puts one before each story.
    stream = (each.ids if corpus.seq_len else np.roll(each.ids, 1) for each in batches)
    for shard, pieces in groupby(_by_shard(stream), key=itemgetter(0)):
        header = np.zeros(256, "<i4")
        with (out / f"{corpus.name}_{SHORT_SPLIT[split]}_{shard:06d}.bin").open("wb") as file:
            file.seek(header.nbytes)
            size = sum(file.write(np.ascontiguousarray(ids, "<u2").data) for _, ids in pieces)
            header[:3] = _MAGIC, _VERSION, size // 2
            file.seek(0)
            file.write(header.data)


def advise(corpus: Corpus, tokens: Mapping[str, int], out: Path) -> list[str]:
    command = ["./train_gpt2cu", "-e", "d12"]  # without -e, it loads pretrained GPT-2
    for flag, split in ("-i", "train"), ("-j", "validation"):
        if tokens[split]:
            # llm.c expands the pattern itself. Six digits, as the name can hold `_train_` too.
            prefix = glob.escape(str(out / f"{corpus.name}_{SHORT_SPLIT[split]}_"))
            command += [flag, f"{prefix}??????.bin"]
    if corpus.seq_len:
        command += ["-t", str(min(corpus.seq_len, _MODEL_LENGTH))]
    smallest = min((count - 1) % SHARD_TOKENS + 1 for count in tokens.values() if count)
    lines = [
        "In llm.c:",
        f"  {shlex.join(command)}",
        f"Keep the tokens of a batch, over all processes, below {smallest:,}, the smallest shard.",
    ]
    if corpus.seq_len and corpus.seq_len > _MODEL_LENGTH:
        lines.append(
            f"llm.c's model takes at most {_MODEL_LENGTH:,} tokens, so it cuts these blocks of "
            f"{corpus.seq_len:,}. To keep blocks whole, export ones of {_MODEL_LENGTH:,} or fewer."
        )
    if not tokens["validation"]:
        lines.append("llm.c also needs validation shards (-j), and there are none.")
    if corpus.vocab_size > _MODEL_VOCABULARY:
        lines.append(
            f"Raise the vocabulary of llm.c's model from {_MODEL_VOCABULARY:,} to "
            f"{corpus.vocab_size:,} first."
        )
    return lines


def _by_shard(stream: Iterable[Array]) -> Iterator[tuple[int, Array]]:
    """The stream in pieces that each lie in one shard, with its number."""
    position = 0
    for ids in stream:
        while len(ids):
            shard, used = divmod(position, SHARD_TOKENS)
            piece, ids = np.split(ids, [SHARD_TOKENS - used])
            position += len(piece)
            yield shard, piece
