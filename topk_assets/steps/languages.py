"""`perturbed_blocks` and `perturbations`: a language's sentences, shuffled and cut into blocks."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, Self

import numpy as np
import xxhash

from topk_assets.graph import Build, Check, Markdown, Metadata, Role, Step
from topk_assets.perturbation.id_files import write_ids
from topk_assets.perturbation.id_folders import Part, id_file
from topk_assets.perturbation.languages import LANGUAGES
from topk_assets.perturbation.sentences import Sentences
from topk_assets.perturbation.verbs import tagger_version
from topk_assets.progress import Progress, track_files
from topk_assets.recipe import Recipe
from topk_assets.selection.documents import dropped_by_reason
from topk_assets.steps.block_folder import BlockFolderStep
from topk_assets.steps.id_source import IdSource
from topk_assets.steps.origin import Origin
from topk_assets.steps.sentences import FamilySentences, perturbed, read_as_ids, with_markers
from topk_assets.steps.stories import Stories, add_up
from topk_assets.steps.tokenizer import TokenizerStep
from topk_assets.store import Draft, seal
from topk_assets.text.markdown import table
from topk_assets.text.split import SPLITS
from topk_assets.tokenization.encode import id_type
from topk_assets.tokenization.files import TokenizerFiles
from topk_assets.tokens.shuffle import as_a_list
from topk_assets.tokens.tokenized import TokenFile, offsets_of

log = logging.getLogger(__name__)

_COUNTS = ("sentences", "tokens", "blocks")
SAME_SENTENCES = Check(
    "same_sentences",
    "The languages of a family have, sentence by sentence, the same length and sum of ids.",
    ("families", "sentence_sets"),
    lambda facts: facts["families"] == facts["sentence_sets"],
    blocking=False,  # files of ids may differ
)


class SentenceBlocks(BlockFolderStep):
    """One language at one length and seed. With no `partition`, it is `blocksN` of ids."""

    unit = "sentences"

    def __init__(
        self,
        recipe: Recipe,
        origin: Origin,
        corpus: IdSource | Sequence[FamilySentences],
        tokenizer: TokenizerStep,
        seq_len: int,
        partition: tuple[str, int] | None = None,
    ) -> None:
        self._language = partition[0] if partition else None
        seed = partition[1] if partition else recipe.blocks.shuffle_seed
        name = f"blocks{seq_len}_{self._language}_seed{seed}" if partition else f"blocks{seq_len}"
        super().__init__(recipe, origin, tokenizer, name, seq_len, seed)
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
            corpus = (group := list(alike))[0].corpus
            model = steps[0].tokenizer.read(build)
            model = with_markers(model, LANGUAGES[language].family if language else None)
            if isinstance(corpus, IdSource):
                given = corpus.by_language[language]
                files, counts = {s: read_as_ids(build, given[s], model) for s in SPLITS}, {}
            else:
                assert language
                files = {split: perturbed(build, language, corpus, split) for split in SPLITS}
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
            streams = [*build.workers.map(partial(_shuffle, self.seed, end_id), tasks)]
        draft = self.write(
            build,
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
                for file in perturbed(build, self._language, self._corpus, split):
                    write_ids(out, Sentences(**vars(file.open())))
                    file.delete()
        return seal(folder, {})


class PerturbedBlocks(Step):
    name = "perturbed_blocks"
    description = "Blocks of an impossible language, one partition for each language and seed."
    group = "languages"
    kinds = BlockFolderStep.kinds
    version = SentenceBlocks.version + FamilySentences.version
    stays_unlisted = True

    def __init__(
        self, recipe: Recipe, origin: Origin, corpus: Stories | IdSource, tokenizer: TokenizerStep
    ) -> None:
        assert recipe.perturbations
        self.recipe, self.spec, self.origin = recipe, recipe.perturbations, origin
        self.corpus, self.tokenizer = corpus, tokenizer
        if isinstance(corpus, IdSource):
            self.sources, self.inputs = [corpus], [tokenizer]
        else:
            self.inputs = [corpus, tokenizer]
        blocks = recipe.blocks
        self.settings = blocks.seq_len, blocks.packing, recipe.num_shards, self.spec.write_ids
        self.partition_keys = self.indirect_settings = [*self.spec.partitions]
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
                        self.recipe, self.origin, corpus, self.tokenizer, seq_len, (language, seed)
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
        if (family := LANGUAGES[language].family) not in self._of_family:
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


def _shuffle(seed: int, end_id: int, task: tuple[list[TokenFile], TokenFile]) -> TokenFile:
    return as_a_list(*task, seed=seed, end_id=end_id)


def _digest(file: TokenFile) -> str:
    """Of each sentence's length and the sum of its ids: what no perturbation of it changes."""
    sentences = file.open()
    sums = np.append(0, np.cumsum(sentences.ids, dtype=np.int64))[offsets_of(sentences.lengths)[1:]]
    return xxhash.xxh3_64_hexdigest(sentences.lengths.tobytes() + sums.tobytes())
