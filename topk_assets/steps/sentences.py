"""The sentences of a language, as token files: perturbed from the stories, or read as ids.

Splitting, tagging and tokenizing are kept in `sentences/<family>`, one step for each step of story
files. Every language of the family is made from those, so all hold the same sentences.
"""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Self

from numpy.random import Generator

from topk_assets.graph import Build, Step
from topk_assets.perturbation.id_files import read_ids
from topk_assets.perturbation.languages import LANGUAGES, MARKERS, generators, perturb
from topk_assets.perturbation.prepare import prepare
from topk_assets.perturbation.prepared import Family, Prepared
from topk_assets.perturbation.verbs import tagger_version
from topk_assets.progress import track_files
from topk_assets.sources.access import File
from topk_assets.steps.tokenizer import TokenizerStep
from topk_assets.store import Draft, seal
from topk_assets.text.story_files import read_texts
from topk_assets.tokenization.encode import encoder_for
from topk_assets.tokenization.files import TokenizerFiles
from topk_assets.tokens.encode import ENCODING_VERSION
from topk_assets.tokens.tokenized import TokenFile, Tokenized

log = logging.getLogger(__name__)


class FamilySentences(Step):
    stays_unlisted = True
    settings = ENCODING_VERSION

    def __init__(self, family: Family, stories: Step, tokenizer: TokenizerStep) -> None:
        self.family, self.stories, self.tokenizer = family, stories, tokenizer
        self.name = f"{family}_sentences{stories.name.removeprefix('stories')}"
        self.inputs = [stories, tokenizer]

    def content(self, build: Build) -> object:
        return tagger_version() if self.family == "hop" else None

    @classmethod
    def make_all(cls, build: Build, steps: Sequence[Self]) -> Iterator[Draft]:
        for family, alike in groupby(steps, lambda step: step.family):
            model = with_markers(steps[0].tokenizer.read(build), family)
            model.write(tokenizer := build.store.scratch())
            files = {
                build.store.scratch(): [*build.files([step.stories], "data/")] for step in alike
            }
            tasks = [
                (file, folder / "sentences" / family / f"{file.stem}.npz")
                for folder, mine in files.items()
                for file in mine
            ]
            results = build.workers.map(partial(_prepare_file, family, tokenizer), tasks)
            results, kept = track_files(results, f"finding {family} sentences", len(tasks)), 0
            for folder, mine in files.items():
                counts = sum(islice(results, len(mine)), Counter[str]())
                yield seal(folder, dict(sorted(counts.items())))
                kept += counts["kept"]
            log.info(f"{family} sentences: kept {kept:,}")


def with_markers(model: TokenizerFiles, family: Family | None) -> TokenizerFiles:
    return model.with_added(MARKERS[family]) if family and MARKERS[family] else model


def perturbed(
    build: Build, language: str, sentences: Sequence[FamilySentences], split: str
) -> list[TokenFile]:
    """In reading order, in a new scratch folder."""
    saved = [*build.files(sentences, f"sentences/{LANGUAGES[language].family}/{split}-")]
    tasks = [*zip(saved, generators(language, saved), strict=True)]
    results = build.workers.map(partial(_perturb_file, language, build.store.scratch()), tasks)
    return [*track_files(results, f"making {language}", len(tasks))]


def read_as_ids(build: Build, files: Sequence[File], model: TokenizerFiles) -> list[TokenFile]:
    model.write(tokenizer := build.store.scratch())
    scratch = build.store.scratch()
    tasks = [(file, scratch / f"{number}") for number, file in enumerate(files)]
    results = build.workers.map(partial(_read_file, tokenizer), tasks)
    return [*track_files(results, "reading ids", len(tasks))]


def _prepare_file(family: Family, tokenizer: Path, task: tuple[Path, Path]) -> Counter[str]:
    encoder, (stories, path) = encoder_for(TokenizerFiles.read(tokenizer)), task
    markers = {marker: encoder.token_id(marker) for marker in MARKERS[family]}
    prepared, dropped = prepare(family, read_texts(stories), encoder, markers)
    path.parent.mkdir(parents=True, exist_ok=True)
    prepared.save(path)
    counts = {f"dropped_{why}": n for why, n in dropped.items()}
    return Counter(counts | {"kept": len(prepared.sentences)})


def _perturb_file(language: str, folder: Path, task: tuple[Path, Generator | None]) -> TokenFile:
    sentences = perturb(language, Prepared.load(task[0]), task[1])
    file = TokenFile(folder / task[0].stem, sentences.ids.dtype)
    return file.write([Tokenized(sentences.ids, sentences.lengths)])


def _read_file(tokenizer: Path, task: tuple[File, Path]) -> TokenFile:
    encoder, (file, path) = encoder_for(TokenizerFiles.read(tokenizer)), task
    with file.open(share=1) as stream:
        batches = read_ids(stream, str(file), vocab_size=encoder.vocab_size, dtype=encoder.dtype)
        return TokenFile(path, encoder.dtype).write(Tokenized(b.ids, b.lengths) for b in batches)
