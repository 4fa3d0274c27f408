"""Every artifact that a recipe asks for, with its fingerprint, known before anything is built.

One source is cut into shards of rows, each an artifact. In a mix, how much of a source is needed
depends on the tokenizer, so each source's stories are one artifact, and the tokenizer comes first.
"""

import math
from dataclasses import astuple, dataclass

from topk_assets.perturbation.languages import LANGUAGES
from topk_assets.recipe import Recipe, settings_of
from topk_assets.recipe.shown import shared_settings
from topk_assets.sources import DocumentReader, RowRange, Snapshot, Source, take_snapshot
from topk_assets.sources.snapshot import Extract
from topk_assets.stages.artifacts import (
    blocks_artifact,
    export_artifact,
    holds_stories,
    ids_artifact,
    sentences_artifact,
    shard_artifact,
    share_artifact,
    source_artifact,
)
from topk_assets.stages.code_version import code_version
from topk_assets.stages.inputs import Inputs
from topk_assets.store import fingerprint

_OF_STORIES = ("source", "clean", "vocabulary", "val_frac", "limit")


@dataclass(frozen=True)
class Planned:
    fingerprint: str
    inputs: dict[str, str]


class Plan:
    """Workers, batch size and folders are in no fingerprint."""

    def __init__(self, recipe: Recipe, inputs: Inputs, extract: Extract) -> None:
        self.recipe, self.inputs = recipe, inputs
        self.artifacts: dict[str, Planned] = {}
        self.snapshot = Snapshot()  # a mix has none, and no shards
        self.shards: dict[str, RowRange] = {}
        self.lexicon_rows = 0
        self.settings = shared_settings(recipe, inputs.commits)
        self._lexicon = ["lexicon"] if recipe.vocabulary else []
        self._rewrite = recipe.vocabulary and (
            recipe.vocabulary.rewrite_settings,
            inputs.placeholders,
        )
        self.story_artifacts: list[str] = []
        # For each partitioned asset, the artifacts of each partition.
        self.partitions: dict[str, dict[str, list[str]]] = {}
        if inputs.ids:
            self.revision = inputs.ids.revision
            self._add("source", "source", [], settings_of(recipe.source[0]), self.revision)
            self._add_tokenizer([])
        else:
            self._add_stories(extract)
        self._add_blocks()

    @property
    def block_artifacts(self) -> list[str]:
        return [name for name in self.artifacts if name.startswith("blocks")]

    def _add_stories(self, extract: Extract) -> None:
        recipe = self.recipe
        if recipe.is_mix:
            self.revision = fingerprint([source.revision for source in self.inputs.sources])
            sources = self._add_mix()
        else:
            self.snapshot = self._take_snapshot(extract)
            self.revision = self.snapshot.revision
            sources = self._add_shards(self.inputs.sources[0])
        self.story_artifacts = [*filter(holds_stories, self.artifacts)]
        described = [self.settings.get(key) for key in _OF_STORIES]
        self._add(
            "stories", "summary", [*sources, *self._lexicon, *self.story_artifacts], described
        )
        credits = [(each.license, each.credit, each.citation) for each in self.inputs.sources]
        self._add("card", "card", ["stories"], self.settings, credits)
        for format in recipe.exports:
            self._add(export_artifact(format), "export", ["stories", "tokenizer"])
        self._add("report", "report", ["stories", "tokenizer"], self.settings)
        if recipe.can_sweep:
            self._add("sweep", "sweep", ["source"], described, recipe.sweep.model_dump())

    def _add_blocks(self) -> None:
        recipe, spec, ids = self.recipe, self.recipe.perturbations, self.inputs.ids
        upstream, packing = (
            ["source" if ids else "stories", "tokenizer"],
            (recipe.name, recipe.num_shards),
        )
        for seq_len in () if ids and spec else recipe.blocks.seq_len:
            stage = "perturbed" if ids else "blocks"
            self._add(
                blocks_artifact(seq_len), stage, upstream, packing, recipe.blocks.shuffle_seed
            )
        if not spec:
            return
        partitions = self.partitions["perturbed_blocks"] = {}
        for key, (language, _) in spec.partitions.items():
            family = LANGUAGES[language].family
            sentences = [sentences_artifact(family, stories) for stories in self.story_artifacts]
            for name, stories in zip(sentences, self.story_artifacts, strict=True):
                self._add(
                    name,
                    "perturbed",
                    [stories, "tokenizer"],
                    family == "hop" and self.inputs.tagger,
                )
            made = [blocks_artifact(seq_len, key) for seq_len in recipe.blocks.seq_len]
            made += [ids_artifact(language)] * bool(spec.write_ids)
            for name in made:
                settings = packing if name.startswith("blocks") else spec.write_ids
                self._add(name, "perturbed", [*upstream, *sentences], settings)
            partitions[key] = [*sentences, *made]
        every = [name for names in partitions.values() for name in names]
        self._add("perturbations", "perturbed", every, [*partitions], recipe.blocks.seq_len[0])

    def _take_snapshot(self, extract: Extract) -> Snapshot:
        recipe = self.recipe
        if recipe.vocabulary and not self.inputs.lexicon:
            # Enough rows to hold the sample's training stories, with room for an unlucky split.
            expected = recipe.vocabulary.lexicon_sample / (1 - recipe.val_frac)
            self.lexicon_rows = math.ceil(expected * 1.1) + 100
        needed = max(recipe.limit, self.lexicon_rows) if recipe.limit else None
        return take_snapshot(self.inputs.sources[0], extract, rows=needed)

    def _add_shards(self, source: Source) -> list[str]:
        recipe, reading = self.recipe, self._reading(source)
        splits = self.snapshot.first(recipe.limit)
        ranges = [shard for rows in splits for shard in rows.divide(recipe.shard_size)]
        self.shards = {f"{number:05d}": rows for number, rows in enumerate(ranges)}
        self.partitions["stories"] = {key: [shard_artifact(key)] for key in self.shards}
        pinned = settings_of(source.spec), source.license, self.revision
        files = [(file.name, file.size, found) for file, found in self.snapshot.choices.items()]
        self._add("source", "source", [], pinned, [rows.stop for rows in ranges], files)
        self._add_lexicon(
            [], self.snapshot.training.range(0, self.lexicon_rows).fingerprint, reading
        )
        earlier = None  # what is a copy depends on every shard before
        for key, rows in self.shards.items():
            settings = rows.fingerprint, reading, self._rewrite, earlier
            added = self._add(shard_artifact(key), "stories", self._lexicon, *settings)
            earlier = added if recipe.clean.deduplicate else None
        self._add_tokenizer([*self._lexicon, *map(shard_artifact, self.shards)])
        return ["source"]

    def _add_mix(self) -> list[str]:
        recipe, sources = self.recipe, self.inputs.sources
        names = [source_artifact(source.spec) for source in sources]
        for name, source in zip(names, sources, strict=True):
            pinned = source.spec.shared_path, source.license, source.revision
            wanted = recipe.share_of(source.spec), recipe.quota_of(source.spec)
            self._add(
                name,
                "source",
                [],
                pinned,
                settings_of(source.spec),
                source.spec.reading_settings,
                wanted,
            )
        sample = (
            recipe.sample_bytes,
            [self._reading(source) for source in sources],
            code_version("mix"),
        )
        self._add_lexicon(names, sample)
        if self.inputs.tokenizer:
            self._add_tokenizer(self._lexicon)
        else:
            self._add_tokenizer([*names, *self._lexicon], sample, self._rewrite)
        earlier: list[str] = []
        for name, source in zip(names, sources, strict=True):
            upstream = [name, *self._lexicon, "tokenizer", *earlier]
            settings = self._reading(source), self._rewrite, recipe.shard_size
            self._add(share_artifact(source.spec), "mix", upstream, *settings)
            earlier = [share_artifact(source.spec)] * recipe.clean.deduplicate
        return names

    def _reading(self, source: Source) -> object:
        return astuple(DocumentReader.of(self.recipe, source.spec)), self.recipe.clean.deduplicate

    def _add_lexicon(self, upstream: list[str], *sample: object) -> None:
        if given := self.inputs.lexicon:
            self._add("lexicon", "lexicon", [], given.to_json())
        elif spec := self.recipe.vocabulary:
            choice = spec.lexicon_settings, self.inputs.word_list, self.recipe.lexicon_name
            self._add("lexicon", "lexicon", upstream, sample, choice)

    def _add_tokenizer(self, upstream: list[str], *sample: object) -> None:
        given = self.inputs.tokenizer
        choice = given.fingerprint if given else self.recipe.tokenizer.model_dump()
        self._add("tokenizer", "tokenizer", upstream, sample, choice)

    def _add(self, name: str, stage: str, inputs: list[str], *settings: object) -> str:
        upstream = {each: self.artifacts[each].fingerprint for each in inputs}
        digest = fingerprint(name, code_version(stage), upstream, settings)
        self.artifacts[name] = Planned(digest, upstream)
        return digest
