"""nanoGPT: `train.bin` and `val.bin` of bare uint16, and the vocabulary's size in `meta.pkl`."""

import pickle
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from topk_assets.publish.export_formats.corpus import SHORT_SPLIT, TOKENIZER, Corpus, write_ids
from topk_assets.tokens.tokenized import Tokenized

NAME = "nanogpt"
LARGEST_VOCABULARY = 1 << 16
PATTERNS: tuple[str, ...] = ("train.bin", "val.bin", "meta.pkl")


def write(corpus: Corpus, split: str, batches: Iterable[Tokenized], out: Path) -> None:
    for _ in write_ids(out / f"{SHORT_SPLIT[split]}.bin", batches, "<u2"):
        pass
    # Without it train.py takes GPT-2's vocabulary, and sample.py decodes with GPT-2's tokens.
    (out / "meta.pkl").write_bytes(pickle.dumps({"vocab_size": corpus.vocab_size}, protocol=4))


def advise(corpus: Corpus, tokens: Mapping[str, int], out: Path) -> list[str]:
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
