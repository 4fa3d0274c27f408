"""datatrove and nanotron: the ids in `.ds`, with `.ds.index` and `.ds.metadata` beside it.

Each split has a folder, because their reader takes every `.ds` file under the one that it is given.
"""

import json
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from topk_assets.engine.texts import Array
from topk_assets.publish.export_formats.corpus import TOKENIZER, Corpus, write_ids
from topk_assets.tokens.tokenized import Tokenized

NAME = "datatrove"
LARGEST_VOCABULARY = 1 << 32
PATTERNS: tuple[str, ...] = ("train/**/*.ds*", "validation/**/*.ds*")


def write(corpus: Corpus, split: str, batches: Iterable[Tokenized], out: Path) -> None:
    (out / split).mkdir()
    path, size = out / split / f"{split}.ds", _token_size(corpus)
    tokens = write_index(Path(f"{path}.index"), write_ids(path, batches, f"<u{size}"))
    # A relative name, so that the bytes do not depend on where the export is.
    metadata = f"{TOKENIZER}|{size}\n{tokens}\n{short_count(tokens)}"
    Path(f"{path}.metadata").write_bytes(metadata.encode())


def write_index(path: Path, batches: Iterable[Array]) -> int:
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


def advise(corpus: Corpus, tokens: Mapping[str, int], out: Path) -> list[str]:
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
