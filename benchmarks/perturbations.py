"""Times each step from text to a perturbed token stream, on one core.

    python -m benchmarks.perturbations PARQUET_FILE TOKENIZER [--tokens N] [--hop-documents N]

The baseline is one copy of the same ids.
"""

import argparse
import io
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from topk_assets.engine.texts import Texts, as_texts
from topk_assets.languages.ids import read_ids, write_ids
from topk_assets.languages.languages import LANGUAGES, MARKERS, generators, perturb, prepare
from topk_assets.languages.sentences import Sentences, split_sentences
from topk_assets.tokens.encode import Encoder
from topk_assets.tokens.files import TokenizerFiles
from topk_assets.tokens.tokenized import TokenFile, Tokenized, as_a_list


def seconds(work: Callable[[], object], repeat: int = 3) -> float:
    """The least CPU time of a few runs, so that compiling is left out."""
    times = []
    for _ in range(repeat):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def show(label: str, work: Callable[[], object], sentences: Sentences) -> None:
    took, copying = seconds(work), seconds(sentences.ids.copy)
    print(f"{label:<28}{len(sentences.ids) / took / 1e6:>12,.1f}{took / copying:>28,.1f}")


def time_files(sentences: Sentences, encoder: Encoder, folder: Path) -> None:
    file = io.BytesIO()

    def read() -> None:
        file.seek(0)
        list(read_ids(file, "ids", vocab_size=encoder.vocab_size, dtype=encoder.dtype))

    write_ids(file, sentences)
    show("write ids", lambda: write_ids(io.BytesIO(), sentences), sentences)
    show("read ids", read, sentences)
    unshuffled, stream = (TokenFile(folder / name, encoder.dtype) for name in ("in", "out"))
    unshuffled.write([Tokenized(sentences.ids, sentences.lengths)])
    pack = partial(as_a_list, [unshuffled], stream, seed=0, end_id=encoder.end_id)
    show("pack", pack, sentences)
    print(f"pack: {peak_bytes(pack) / len(sentences):.0f} bytes of memory a sentence")


def time_preparing(documents: Texts, few: Texts, encoder: Encoder, markers: dict[str, int]) -> None:
    """The baseline is tokenizing the same documents whole."""
    print(f"\n{'':<28}{'sentences/s':>12}{'time against tokenizing':>28}")
    steps = [("split", documents, partial(split_sentences, documents))]
    for family in MARKERS:
        texts = few if family == "hop" else documents
        steps += [(f"prepare {family}", texts, partial(prepare, family, [texts], encoder, markers))]
    for label, texts, work in steps:
        if len(texts):
            took, baseline = seconds(work, 2), seconds(partial(encoder.encode, texts))
            print(
                f"{label:<28}{len(split_sentences(texts)) / took:>12,.0f}{took / baseline:>28,.1f}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the impossible languages.")
    parser.add_argument("corpus", type=Path, metavar="PARQUET_FILE", help="with a `text` column")
    parser.add_argument("tokenizer", type=Path, metavar="TOKENIZER")
    parser.add_argument("--tokens", type=int, default=50_000_000, help="the corpus is repeated")
    parser.add_argument("--hop-documents", type=int, default=500, help="0 needs no spaCy")
    options = parser.parse_args()
    documents = as_texts(pq.read_table(options.corpus, columns=["text"])["text"].to_pylist())
    every = [marker for markers in MARKERS.values() for marker in markers]
    encoder = Encoder(TokenizerFiles.read(options.tokenizer).with_added(every))
    markers = {marker: encoder.token_id(marker) for marker in every}

    print(f"{'':<28}{'M tokens/s':>12}{'time against a copy':>28}")
    for family in ("shuffle", "reverse"):
        prepared = prepare(family, [documents], encoder, markers)[0]
        repeats = -(-options.tokens // len(prepared.sentences.ids))
        many = Sentences.joined([prepared.sentences] * repeats)
        prepared = replace(prepared, sentences=many)
        for name, language in LANGUAGES.items():
            if language.family == family and name != "shuffle_control":  # which does nothing
                generator = next(generators(name, [Path()]))
                show(name, partial(perturb, name, prepared, generator), many)
    with tempfile.TemporaryDirectory() as folder:
        time_files(many, encoder, Path(folder))
    time_preparing(documents, documents[: options.hop_documents], encoder, markers)


if __name__ == "__main__":
    main()
