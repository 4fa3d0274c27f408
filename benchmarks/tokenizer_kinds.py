"""Training and encoding beside each kind's own library, in CPU time, with the ids compared.

python -m benchmarks.tokenizer_kinds CORPUS [--stories 100000]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow.dataset
import rustbpe
from tokenizers import AddedToken

from topk_assets.engine.texts import Array, Texts, as_texts
from topk_assets.tokens.byte_level import BOS, END, NANOCHAT
from topk_assets.tokens.encode import Encoder
from topk_assets.tokens.files import PICKLE_FILE, TokenizerFiles
from topk_assets.tokens.tiktoken import Ranks
from topk_assets.tokens.train import (
    CONTROLS,
    Counts,
    count_chunks,
    train_bpe,
    train_rustbpe,
    train_word,
)

VOCAB_SIZE = 4096
Result = TypeVar("Result")


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def train(batches: list[Texts]) -> Ranks:
    return train_rustbpe(count_chunks(batches, at_line_breaks=False), VOCAB_SIZE, {})


def train_with_rustbpe(texts: list[str]) -> dict[bytes, int]:
    trainer = rustbpe.Tokenizer()
    trainer.train_from_iterator(iter(texts), VOCAB_SIZE - len(CONTROLS), pattern=NANOCHAT)
    return {bytes(token): n for token, n in trainer.get_mergeable_ranks()}


def encode(encoder: Encoder, batches: list[Texts]) -> Array:
    return np.concatenate([encoder.encode(batch)[0] for batch in batches])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--stories", type=int, default=100_000)
    args = parser.parse_args()
    texts = pyarrow.dataset.dataset(args.corpus).head(args.stories)["text"].to_pylist()
    batches = [as_texts(texts[at : at + 2000]) for at in range(0, len(texts), 2000)]

    train(batches[:1])  # loads the compiled code
    ranks, ours = timed(partial(train, batches))
    expected, theirs = timed(partial(train_with_rustbpe, texts))
    same = ranks.mergeable_ranks == expected
    print(f"training rustbpe: {theirs / ours:.1f}x the speed of rustbpe; same ranks: {same}")

    chunks, added = count_chunks(batches), [AddedToken(END, special=True, normalized=False)]
    words = train_word(chunks, Counts(), (), VOCAB_SIZE, added)
    for kind, files in {
        "bpe": TokenizerFiles(train_bpe(chunks, VOCAB_SIZE, added).to_str(), END),
        "word": TokenizerFiles(words.to_str(), END),
        "rustbpe": TokenizerFiles(ranks.to_pickle(), BOS, PICKLE_FILE),
    }.items():
        encoder, library = Encoder(files), files.load()
        encoder.encode(batches[0][:1])
        ids, ours = timed(partial(encode, encoder, batches))
        rows, theirs = timed(lambda: [library.encode(b.to_pylist()) for b in batches])  # noqa: B023
        same = np.array_equal(ids, np.fromiter(chain.from_iterable(chain(*rows)), np.int64))
        print(f"encoding {kind}: {theirs / ours:.1f}x the speed of its library; same ids: {same}")


if __name__ == "__main__":
    main()
