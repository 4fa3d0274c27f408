"""Times each step from text to a perturbed token stream, on one core.

    python -m benchmarks.perturbations PARQUET_FILE TOKENIZER [--tokens N] [--hop-documents N]

The baselines are plain Python, a sentence at a time. The tests use them as their oracle.
"""

import argparse
import io
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from numpy.random import default_rng

from topk_assets.engine.texts import Texts, as_texts
from topk_assets.languages.ids import read_ids, write_ids
from topk_assets.languages.languages import LANGUAGES, MARKERS, generators, perturb, prepare
from topk_assets.languages.sentences import Prepared, Sentences, split_sentences
from topk_assets.tokens.encode import Encoder
from topk_assets.tokens.files import TokenizerFiles
from topk_assets.tokens.tokenized import TokenFile, as_a_list

_BASELINE_SENTENCES = 10_000


def perturb_plainly(name: str, sentences: Iterable[list[int]], marker: int) -> Iterator[list[int]]:
    """A shuffle or reverse language, with one generator through all the sentences."""
    family, _, variant = name.partition("_")
    running = default_rng(21 if family == "reverse" else 0)

    def shuffled(tokens: list[int], generator: np.random.Generator) -> list[int]:
        generator.shuffle(tokens := list(tokens))
        return tokens

    for tokens in sentences:
        if family == "reverse":
            place = running.choice(len(tokens) + 1)
            rest = tokens[place:][::-1] if variant == "partial" else tokens[place:]
            marked = [*tokens[:place], marker, *rest]
            yield marked[::-1] if variant == "full" else marked
        elif variant == "nondeterministic":
            yield shuffled(tokens, running)
        elif variant.startswith("deterministic"):
            yield shuffled(tokens, default_rng(int(variant.removeprefix("deterministic"))))
        elif variant.startswith("local"):
            size = int(variant.removeprefix("local"))
            windows = (tokens[at : at + size] for at in range(0, len(tokens), size))
            yield [token for window in windows for token in shuffled(window, default_rng(0))]
        else:
            yield tokens[::2] + tokens[1::2] if variant == "even_odd" else tokens


def read_plainly(text: bytes) -> list[list[int]]:
    lines = io.TextIOWrapper(io.BytesIO(text), encoding="utf-8-sig")
    return [[int(word) for word in line.split()] for line in lines]


def pack_plainly(sentences: list[list[int]], seed: int, end_id: int) -> list[int]:
    default_rng(seed).shuffle(sentences := list(sentences))
    return [token for tokens in sentences for token in (*tokens, end_id)]


def as_lists(sentences: Sentences) -> list[list[int]]:
    ids = sentences.ids.tolist()
    return [ids[start:end] for start, end in zip(sentences.starts, sentences.ends, strict=True)]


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


class Race:
    """Our code on the whole corpus against a baseline on its first sentences."""

    def __init__(self, prepared: Prepared, tokens: int) -> None:
        few = prepared.sentences
        many = Sentences.joined([few] * -(-tokens // len(few.ids)))
        self.prepared = replace(prepared, sentences=many)
        self.sample = as_lists(few)[:_BASELINE_SENTENCES]
        self.tokens, self.sample_tokens = len(many.ids), sum(map(len, self.sample))

    def show(self, label: str, ours: Callable[[], object], plain: Callable[[], object]) -> None:
        fast, slow = self.tokens / seconds(ours), self.sample_tokens / seconds(plain, 1)
        print(f"{label:<28}{fast / 1e6:>12,.1f}{slow / 1e6:>12,.2f}{fast / slow:>8,.0f}")


def time_language(name: str, race: Race, marker: int) -> None:
    generator = next(generators(name, [Path()]))
    race.show(
        name,
        partial(perturb, name, race.prepared, generator),
        lambda: list(perturb_plainly(name, race.sample, marker)),
    )


def time_files(race: Race, encoder: Encoder, folder: Path) -> None:
    sentences, file = race.prepared.sentences, io.BytesIO()

    def write_plainly() -> bytes:
        return "".join(" ".join(map(str, ids)) + "\n" for ids in race.sample).encode()

    def read() -> None:
        file.seek(0)
        list(read_ids(file, "ids", vocab_size=encoder.vocab_size, dtype=encoder.dtype))

    write_ids(file, sentences)
    race.show("write ids", lambda: write_ids(io.BytesIO(), sentences), write_plainly)
    race.show("read ids", read, partial(read_plainly, write_plainly()))
    unshuffled, stream = (TokenFile(folder / name, encoder.dtype) for name in ("in", "out"))
    ours = partial(
        as_a_list, [unshuffled.write([sentences])], stream, seed=0, end_id=encoder.end_id
    )
    race.show("pack", ours, partial(pack_plainly, race.sample, 0, encoder.end_id))
    text = write_plainly()
    used = peak_bytes(ours) / len(sentences)
    plain = peak_bytes(lambda: pack_plainly(read_plainly(text), 0, 0)) / len(race.sample)
    print(f"pack: {used:.0f} bytes of memory a sentence, {used / plain:.2f} of the baseline's")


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

    print(f"{'M tokens/s':<28}{'ours':>12}{'baseline':>12}{'ratio':>8}")
    for family in ("shuffle", "reverse"):
        race = Race(prepare(family, [documents], encoder, markers)[0], options.tokens)
        for name, language in LANGUAGES.items():
            if language.family == family and name != "shuffle_control":  # which does nothing
                time_language(name, race, markers[every[0]])
    with tempfile.TemporaryDirectory() as folder:
        time_files(race, encoder, Path(folder))
    time_preparing(documents, documents[: options.hop_documents], encoder, markers)


if __name__ == "__main__":
    main()
