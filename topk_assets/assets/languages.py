"""`perturbed_blocks` and `perturbations`: the blocks of impossible languages, for each seed.

Splitting, tagging and tokenizing are kept in `sentences/<family>`, one step for each step of story
files. Every language of the family is perturbed from those, so all hold the same sentences, which
are then shuffled and cut into blocks. A source of `format: ids` gives the sentences ready-made.
"""

from __future__ import annotations

import json
import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from numpy.random import Generator

from topk_assets.assets.block_folder import BlockFolderStep
from topk_assets.assets.blocks import write_blocks
from topk_assets.assets.recipe_inputs import AllSources
from topk_assets.assets.source import IdSource
from topk_assets.assets.stories import Stories, add_up
from topk_assets.assets.tokenizer import TokenizerStep
from topk_assets.engine.graph import Build, Check, Markdown, Metadata, Role, Step
from topk_assets.engine.manifest import Draft, seal
from topk_assets.engine.markdown import table
from topk_assets.engine.progress import Progress, track, track_files
from topk_assets.engine.story_files import SPLITS
from topk_assets.engine.workers import reused
from topk_assets.languages.hop import tagger_version
from topk_assets.languages.ids import Part, id_file, read_ids, write_ids
from topk_assets.languages.languages import LANGUAGES, MARKERS, generators, perturb, prepare
from topk_assets.languages.sentences import Family, Prepared, Sentences
from topk_assets.recipe import Recipe
from topk_assets.sources.access import File
from topk_assets.stories.documents import dropped_by_reason
from topk_assets.tokens.encode import Encoder, encoder_for, id_type
from topk_assets.tokens.files import TokenizerFiles
from topk_assets.tokens.tokenized import (
    ENCODING_VERSION,
    TokenFile,
    Tokenized,
    as_a_list,
    offsets_of,
)

log = logging.getLogger(__name__)

_COUNTS = ("sentences", "tokens", "blocks")
_HOP_PIECES = 8  # of a row group, so that each takes about two seconds
SAME_SENTENCES = Check(
    "same_sentences",
    "The languages of a family have, sentence by sentence, the same length and sum of ids.",
    ("families", "sentence_sets"),
    lambda facts: facts["families"] == facts["sentence_sets"],
    blocking=False,  # files of ids may differ
)


class PerturbedBlocks(Step):
    name = "perturbed_blocks"
    description = "Blocks of an impossible language, one partition for each language and seed."
    group = "languages"
    kinds = BlockFolderStep.kinds
    stays_unlisted = True

    def __init__(
        self,
        recipe: Recipe,
        all_sources: AllSources,
        corpus: Stories | IdSource,
        tokenizer: TokenizerStep,
    ) -> None:
        assert recipe.perturbations
        self.version = SentenceBlocks.version + FamilySentences.version
        self.recipe, self.spec, self.all_sources = recipe, recipe.perturbations, all_sources
        self.corpus, self.tokenizer = corpus, tokenizer
        if isinstance(corpus, IdSource):
            self.sources, self.inputs = [corpus], [tokenizer]
        else:
            self.inputs = [corpus, tokenizer]
        blocks = recipe.blocks
        self.settings = blocks.seq_len, blocks.packing, recipe.num_shards, self.spec.write_ids
        self.partition_keys = self.indirect_settings = list(self.spec.partitions)
        self._partitions: dict[str, list[Step]] = {}
        # Each is one step, shared by the partitions that need it.
        self._of_family: dict[str, list[FamilySentences]] = {}
        self._id_files: dict[str, IdFiles] = {}

    def prepare(self) -> None:
        has_hop = any(LANGUAGES[name].family == "hop" for name in self.spec.languages)
        if has_hop and isinstance(self.corpus, Stories):
            tagger_version()

    def partitions(self, build: Build) -> Mapping[str, Sequence[Step]]:
        if not self._partitions:
            for key, (language, seed) in self.spec.partitions.items():
                corpus = self._sentences(build, language)
                self._partitions[key] = [
                    SentenceBlocks(
                        self.recipe,
                        self.all_sources,
                        corpus,
                        self.tokenizer,
                        seq_len,
                        (language, seed),
                    )
                    for seq_len in self.recipe.blocks.seq_len
                ]
                if self.spec.write_ids and not isinstance(corpus, IdSource):
                    files = IdFiles(self.recipe, language, self.spec.write_ids, corpus)
                    self._partitions[key].append(self._id_files.setdefault(language, files))
        return self._partitions

    def _sentences(self, build: Build, language: str) -> IdSource | list[FamilySentences]:
        if isinstance(self.corpus, IdSource):
            return self.corpus
        family = LANGUAGES[language].family
        if family not in self._of_family:
            every = self.corpus.file_steps(build)
            self._of_family[family] = [
                FamilySentences(family, each, self.tokenizer) for each in every
            ]
        return self._of_family[family]

    def make(self, build: Build) -> Draft:
        return seal(build.store.scratch(), {})


class Perturbations(Step):
    name = "perturbations"
    description = "This builds every language and seed, and compares their sentences."
    group = "languages"
    kinds = ("python", "json")
    checks = (SAME_SENTENCES,)
    role = Role.PRODUCT
    stays_unlisted = True

    def __init__(self, blocks: PerturbedBlocks) -> None:
        self.blocks, self.inputs = blocks, [blocks]

    def make(self, build: Build) -> Draft:
        rows: dict[str, dict[str, Any]] = {}
        contents = set()
        for key, parts in self.blocks.partitions(build).items():
            facts = build.facts(parts[0])
            rows[key] = {f"{s}_{count}": facts[f"{s}_{count}"] for s in SPLITS for count in _COUNTS}
            rows[key]["dropped"] = dropped_by_reason(facts)
            family = LANGUAGES[self.blocks.spec.partitions[key][0]].family
            contents.add((family, facts["sentences_digest"]))
        folder = build.store.scratch()
        (folder / "perturbations.json").write_text(json.dumps(rows, indent=1))
        families = len({family for family, _ in contents})
        return seal(
            folder, {"partitions": rows, "families": families, "sentence_sets": len(contents)}
        )

    def summary(self, build: Build) -> list[str]:
        first, partitions = build.parts(self.blocks)[0], build.facts(self)["partitions"]
        assert isinstance(first, SentenceBlocks)
        return [
            f"{len(partitions)} set(s) of perturbed blocks, such as {first.name}",
            first.how_to_train(build),
        ]

    def metadata(self, build: Build) -> Metadata:
        shown = [*(f"train_{count}" for count in _COUNTS), "validation_blocks"]
        rows = [
            [key, *map(facts.get, shown)] for key, facts in build.facts(self)["partitions"].items()
        ]
        return {"counts": Markdown(table(["partition", *shown], rows))}


class SentenceBlocks(BlockFolderStep):
    """One language at one length and seed. With no `partition`, it is `blocksN` of ids."""

    unit = "sentences"

    def __init__(
        self,
        recipe: Recipe,
        all_sources: AllSources,
        corpus: IdSource | Sequence[FamilySentences],
        tokenizer: TokenizerStep,
        seq_len: int,
        partition: tuple[str, int] | None = None,
    ) -> None:
        self._language = partition[0] if partition else None
        seed = partition[1] if partition else recipe.blocks.shuffle_seed
        name = f"blocks{seq_len}_{self._language}_seed{seed}" if partition else f"blocks{seq_len}"
        super().__init__(recipe, all_sources, tokenizer, name, seq_len, seed)
        self.corpus = corpus
        if isinstance(corpus, IdSource):
            self.sources, self.inputs = [corpus], [tokenizer]
        else:
            self.inputs = [*corpus, tokenizer]

    @property
    def language(self) -> str | None:
        if self._language is None and isinstance(self.corpus, IdSource):
            return next(iter(self.corpus.by_language))
        return self._language

    def content(self, build: Build) -> object:
        revision = self.corpus.revision(build) if isinstance(self.corpus, IdSource) else None
        return self.language, revision

    @classmethod
    def make_all(cls, build: Build, steps: Sequence[Self]) -> Iterator[Draft]:
        """A language's sentences are made once for all its seeds and lengths."""
        for language, alike in groupby(steps, lambda step: step.language):
            group = list(alike)
            corpus = group[0].corpus
            model = steps[0].tokenizer.read(build)
            model = _with_markers(model, LANGUAGES[language].family if language else None)
            if isinstance(corpus, IdSource):
                given = corpus.by_language[language]
                files, counts = {s: _read_as_ids(build, given[s], model) for s in SPLITS}, {}
            else:
                assert language
                files = {split: _perturbed(build, language, corpus, split) for split in SPLITS}
                counts = add_up(map(build.facts, corpus))
            every = [file for split in SPLITS for file in files[split]]
            digests = track_files(build.workers.map(_digest, every), "hashing", len(every))
            digest = xxhash.xxh3_64_hexdigest("".join(digests).encode())
            facts = {name: count for name, count in sorted(counts.items()) if name != "kept"}
            for step in group:
                draft = step._pack(build, files, model)
                draft.facts.update(facts, sentences_digest=digest)
                log.info(f"{step.name}: {draft.facts['train_blocks']:,} train blocks")
                yield draft
            for file in every:
                file.delete()

    def _pack(
        self, build: Build, files: Mapping[str, list[TokenFile]], model: TokenizerFiles
    ) -> Draft:
        vocab_size, scratch = model.load().vocab_size, build.store.scratch()
        tasks = [(files[s], TokenFile(scratch / s, id_type(vocab_size))) for s in SPLITS]
        end_id = build.facts(self.tokenizer)["eos_token_id"]
        with Progress(f"shuffling {self.name}"):
            streams = list(build.workers.map(partial(_shuffle, self.seed, end_id), tasks))
        draft = write_blocks(
            build,
            self,
            {split: [stream] for split, stream in zip(SPLITS, streams, strict=True)},
            model,
            shuffle=False,
            layout=f"sentences shuffled, {model.end_token} after each sentence",
            counts={s: {"sentences": sum(file.documents for file in files[s])} for s in SPLITS},
            described={"vocab_size": vocab_size, "perturbation": self.language},
        )
        for stream in streams:
            stream.delete()
        return draft


def _shuffle(seed: int, end_id: int, task: tuple[list[TokenFile], TokenFile]) -> TokenFile:
    return as_a_list(*task, seed=seed, end_id=end_id)


def _digest(file: TokenFile) -> str:
    """Of each sentence's length and the sum of its ids: what no perturbation of it changes."""
    sentences = file.open()
    sums = np.append(0, np.cumsum(sentences.ids, dtype=np.int64))[offsets_of(sentences.lengths)[1:]]
    return xxhash.xxh3_64_hexdigest(sentences.lengths.tobytes() + sums.tobytes())


class IdFiles(Step):
    """A language as text files of ids, for the research scripts that read those."""

    stays_unlisted = True

    def __init__(
        self, recipe: Recipe, language: str, part: Part, corpus: Sequence[FamilySentences]
    ) -> None:
        self.name, self.inputs, self.settings = f"ids_{language}", corpus, (part, recipe.name)
        self._language, self._part, self._corpus, self._stem = language, part, corpus, recipe.name

    def make(self, build: Build) -> Draft:
        folder = build.store.scratch()
        parts: tuple[Part, Part] = self._part, "dev"
        for split, part in zip(SPLITS, parts, strict=True):
            path = id_file(folder / "ids", self._language, part, self._stem)
            path.parent.mkdir(parents=True)
            with path.open("wb") as out:
                for file in _perturbed(build, self._language, self._corpus, split):
                    write_ids(out, Sentences(**vars(file.open())))
                    file.delete()
        return seal(folder, {})


class FamilySentences(Step):
    """The tokenized sentences of some stories, ready for every language of one family."""

    version = 3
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
            model = _with_markers(steps[0].tokenizer.read(build), family)
            tokenizer = build.store.scratch()
            model.write(tokenizer)
            files = [list(build.files([step.stories], "data/")) for step in alike]
            pieces = {file: _pieces(file, family) for mine in files for file in mine}
            tasks = [piece for own in pieces.values() for piece in own]
            results = build.workers.map(partial(_prepare_piece, family, tokenizer), tasks)
            sizes = (len(task.rows) for task in tasks)
            results, kept = track(results, f"finding {family} sentences", sizes, "stories"), 0
            for mine in files:
                folder, counts = build.store.scratch(), Counter[str]()
                for file in mine:
                    path = folder / "sentences" / family / f"{file.stem}.npz"
                    counts += _save_joined(islice(results, len(pieces[file])), path)
                yield seal(folder, dict(sorted(counts.items())))
                kept += counts["kept"]
            log.info(f"{family} sentences: kept {kept:,}")


def _with_markers(model: TokenizerFiles, family: Family | None) -> TokenizerFiles:
    return model.with_added(MARKERS[family]) if family and MARKERS[family] else model


def _perturbed(
    build: Build, language: str, sentences: Sequence[FamilySentences], split: str
) -> list[TokenFile]:
    """In reading order, in a new scratch folder."""
    saved = list(build.files(sentences, f"sentences/{LANGUAGES[language].family}/{split}-"))
    tasks = list(zip(saved, generators(language, saved), strict=True))
    results = build.workers.map(partial(_perturb_file, language, build.store.scratch()), tasks)
    return list(track_files(results, f"making {language}", len(tasks)))


def _read_as_ids(build: Build, files: Sequence[File], model: TokenizerFiles) -> list[TokenFile]:
    tokenizer = build.store.scratch()
    model.write(tokenizer)
    scratch = build.store.scratch()
    tasks = [(file, scratch / f"{number}") for number, file in enumerate(files)]
    results = build.workers.map(partial(_read_file, tokenizer), tasks)
    return list(track_files(results, "reading ids", len(tasks)))


class _Piece(NamedTuple):
    """A task. Whole files would leave cores idle, since tagging one takes minutes."""

    file: Path
    groups: list[int]  # one row group, or none for an empty file
    rows: range


def _pieces(file: Path, family: Family) -> list[_Piece]:
    about, pieces = pq.read_metadata(file), []
    for group in range(about.num_row_groups):
        rows = range(about.row_group(group).num_rows)
        size = math.ceil(len(rows) / (_HOP_PIECES if family == "hop" else 1))
        pieces += [_Piece(file, [group], rows[start : start + size]) for start in rows[::size]]
    return pieces or [_Piece(file, [], range(0))]


@reused
def _encoder_in(tokenizer: Path) -> Encoder:
    return encoder_for(TokenizerFiles.read(tokenizer))


def _prepare_piece(family: Family, tokenizer: Path, piece: _Piece) -> tuple[Prepared, Counter[str]]:
    encoder = _encoder_in(tokenizer)
    markers = {marker: encoder.token_id(marker) for marker in MARKERS[family]}
    with pq.ParquetFile(piece.file) as file:
        texts = file.read_row_groups(piece.groups, ["text"], use_threads=False)["text"]
    texts = texts[piece.rows.start : piece.rows.stop]
    return prepare(family, texts.cast(pa.large_string()).combine_chunks(), encoder, markers)


def _save_joined(results: Iterable[tuple[Prepared, Counter[str]]], path: Path) -> Counter[str]:
    parts, drops = zip(*results, strict=True)
    prepared, dropped = Prepared.joined(parts), sum(drops, Counter[str]())
    path.parent.mkdir(parents=True, exist_ok=True)
    prepared.save(path)
    counts = {f"dropped_{why}": n for why, n in dropped.items()}
    return Counter(counts | {"kept": len(prepared.sentences)})


def _perturb_file(language: str, folder: Path, task: tuple[Path, Generator | None]) -> TokenFile:
    sentences = perturb(language, Prepared.load(task[0]), task[1])
    file = TokenFile(folder / task[0].stem, sentences.ids.dtype)
    return file.write([Tokenized(sentences.ids, sentences.lengths)])


def _read_file(tokenizer: Path, task: tuple[File, Path]) -> TokenFile:
    encoder, (file, path) = _encoder_in(tokenizer), task
    with file.open(share=1) as stream:
        batches = read_ids(stream, str(file), vocab_size=encoder.vocab_size, dtype=encoder.dtype)
        return TokenFile(path, encoder.dtype).write(Tokenized(b.ids, b.lengths) for b in batches)
