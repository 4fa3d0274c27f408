"""The sentences of a language, as pieces on disk: perturbed from the stories, or read as ids.

Splitting, tagging and tokenizing are kept in `sentences/<family>`, one artifact for each artifact
of stories. Every language of the family is made from those, so all hold the same sentences.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from numpy.random import Generator

from topk_assets.packing.stories import read_texts
from topk_assets.perturbation.id_files import read_ids
from topk_assets.perturbation.languages import LANGUAGES, MARKERS, generators, perturb
from topk_assets.perturbation.pieces import Piece, write_piece
from topk_assets.perturbation.prepare import prepare
from topk_assets.perturbation.prepared import Family, Prepared
from topk_assets.sources.local import LocalFile
from topk_assets.stages.artifacts import sentences_artifact
from topk_assets.stages.build import Build
from topk_assets.stages.tokenizer import encoder_for
from topk_assets.store import seal
from topk_assets.tokenization.files import TokenizerFiles

log = logging.getLogger(__name__)


def tokenizer_for(build: Build, language: str | None) -> TokenizerFiles:
    """The build's tokenizer, with the language's markers."""
    build.require("tokenizer")
    files = TokenizerFiles.read(build.store.path("tokenizer", "tokenizer"))
    markers = MARKERS[LANGUAGES[language].family] if language else ()
    return files.with_added(markers) if markers else files


def ensure_sentences(build: Build, language: str) -> None:
    family = LANGUAGES[language].family
    names = {sentences_artifact(family, stories): stories for stories in build.plan.story_artifacts}
    lacking = {name: build.store.scratch() for name in names if not build.current(name)}
    if not lacking:
        return
    tokenizer_for(build, language).write(tokenizer := build.store.scratch())
    tasks = {
        name: [
            (file, folder / "sentences" / family / f"{file.stem}.npz")
            for file in build.files_of([names[name]])
        ]
        for name, folder in lacking.items()
    }
    every = [task for mine in tasks.values() for task in mine]
    results = build.workers.map(partial(_prepare_file, family, tokenizer), every)
    for done, (name, folder) in enumerate(lacking.items(), start=1):
        counts = sum(islice(results, len(tasks[name])), Counter[str]())
        build.commit(name, seal(folder, dict(sorted(counts.items()))))
        log.info(f"{family} sentences {done}/{len(lacking)}: kept {counts['kept']:,}")


def pieces_of(build: Build, language: str | None, split: str, tokenizer: Path) -> list[Piece]:
    """In reading order, in a new scratch folder."""
    scratch = build.store.scratch()
    if ids := build.plan.inputs.ids:
        tasks = [
            (file, scratch / f"{n}") for n, file in enumerate(ids.by_language[language][split])
        ]
        return list(build.workers.map(partial(_read_file, tokenizer), tasks))
    assert language
    family = LANGUAGES[language].family
    saved = [*build.files_of(family_artifacts(build, language), f"sentences/{family}/{split}-")]
    shards = zip(saved, generators(language, saved), strict=True)
    return list(build.workers.map(partial(_perturb_file, language, scratch), [*shards]))


def family_artifacts(build: Build, language: str) -> Iterator[str]:
    return map(partial(sentences_artifact, LANGUAGES[language].family), build.plan.story_artifacts)


def _prepare_file(family: Family, tokenizer: Path, task: tuple[Path, Path]) -> Counter[str]:
    encoder, (stories, path) = encoder_for(TokenizerFiles.read(tokenizer)), task
    markers = {marker: encoder.token_id(marker) for marker in MARKERS[family]}
    prepared, dropped = prepare(family, read_texts(stories), encoder, markers)
    path.parent.mkdir(parents=True, exist_ok=True)
    prepared.save(path)
    counts = {f"dropped_{why}": n for why, n in dropped.items()}
    return Counter(counts | {"kept": len(prepared.sentences)})


def _perturb_file(language: str, folder: Path, task: tuple[Path, Generator | None]) -> Piece:
    sentences = perturb(language, Prepared.load(task[0]), task[1])
    return write_piece(folder / task[0].stem, [sentences], sentences.ids.dtype)


def _read_file(tokenizer: Path, task: tuple[LocalFile, Path]) -> Piece:
    encoder, (file, path) = encoder_for(TokenizerFiles.read(tokenizer)), task
    with file.open(share=1) as stream:
        batches = read_ids(stream, str(file), vocab_size=encoder.vocab_size, dtype=encoder.dtype)
        return write_piece(path, batches, encoder.dtype)
