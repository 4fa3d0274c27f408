"""`study`: every arm built, and `study.json`, which puts them side by side."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.graph import Build, Markdown, Metadata, Role, Step
from topk_assets.recipe import Recipe
from topk_assets.report.skew import over_and_under, word_distance
from topk_assets.report.study import as_lines, as_markdown
from topk_assets.sources.sampling import sample_stories
from topk_assets.steps.blocks import Blocks
from topk_assets.steps.report.source_sample import uses_in
from topk_assets.steps.samples import take_census_of
from topk_assets.steps.study.shared import WordCounts
from topk_assets.store import Draft, seal
from topk_assets.store.verify import STUDY
from topk_assets.text.split import SPLITS

_STORIES, _RUNS = 20_000, 32  # of each arm, in which its words are counted
_WORDS_NAMED = 5


class Study(Step):
    name = "study"
    version = 2
    description = "Builds every arm, and puts them side by side."
    role = Role.ON_REQUEST  # so that an outdated study.json goes; `AllBlocks` asks for it

    def __init__(self, recipe: Recipe, counts: WordCounts, products: Sequence[Step]) -> None:
        assert recipe.study
        self.recipe, self.spec, self.counts = recipe, recipe.study, counts
        self.inputs, self.settings = [counts, *products], self.spec.match
        self.blocks: dict[str, list[Blocks]] = {place: [] for place in recipe.arms}
        for step in products:
            if isinstance(step, Blocks):
                self.blocks[step.place].append(step)

    def make(self, build: Build) -> Draft:
        source, folder = uses_in(self.counts.read(build)), build.store.scratch()
        arms = [self._describe(build, place, source) for place in self.blocks]
        study = {"match": self.spec.match, "arms": arms}
        (folder / STUDY).write_text(json.dumps(study, indent=1))
        held_out = arms[0]["validation"]["stories"]
        return seal(folder, {"match": self.spec.match, "validation_stories": held_out})

    def read(self, build: Build) -> dict[str, Any]:
        return dict(json.loads(build.path(self, STUDY).read_bytes()))

    def summary(self, build: Build) -> Iterator[str]:
        state = build.outcome(self)
        yield f"{self.recipe.name}: the study {state}, with the same {self.spec.match} in each arm"
        yield from (f"  {line}" for line in as_lines(self.read(build)))
        yield f"  Each arm is a folder of {build.store.root}, beside {STUDY}."

    def metadata(self, build: Build) -> Metadata:
        return {"side_by_side": Markdown(as_markdown(self.read(build)))}

    def _describe(self, build: Build, place: str, source: Counter[str]) -> dict[str, Any]:
        blocks = self.blocks[place]
        stories = blocks[0].tokens.stories
        totals, packed = build.facts(stories), {b.seq_len: build.facts(b) for b in blocks}
        any_length = next(iter(packed.values()))
        splits = {
            split: {
                "stories": totals[f"kept_{split}"],
                "rows": any_length[f"{split}_stories"],
                "tokens": any_length[f"{split}_tokens"],
                "blocks": {length: each[f"{split}_blocks"] for length, each in packed.items()},
            }
            for split in SPLITS
        }
        kept = _uses(self.counts.spec.rules, [*stories.story_files(build, "train")])
        over, under = over_and_under(source, kept)
        return {
            "name": place,
            "k": stories.lexicon and stories.lexicon.k(build),
            **splits,
            "placeholder_share": round(totals["words_hidden"] / totals["words_left"], 6),
            "mean_words": round(totals["words_kept"] / sum(s["rows"] for s in splits.values()), 2),
            "skew": {
                "word_distance": round(word_distance(source, kept), 6),
                "over": {rate.word: round(rate.ratio, 2) for rate in over[:_WORDS_NAMED]},
                "under": {rate.word: round(rate.ratio, 2) for rate in under[:_WORDS_NAMED]},
            },
        }


class AllBlocks(Step):
    """`blocks512` in a study, so that the usual command builds it."""

    role = Role.PRODUCT

    def __init__(self, study: Study, seq_len: int) -> None:
        self.name, self.study = f"blocks{seq_len}", study
        own = (b for arm in study.blocks.values() for b in arm if b.seq_len == seq_len)
        self.inputs = [*own, study]
        self.description = f"Start here: this builds the blocks of {seq_len} tokens of every arm."

    def make(self, build: Build) -> Draft:
        blocks = {
            f"{step.place}_train_blocks": build.facts(step)["train_blocks"]
            for step in self.inputs[:-1]
        }
        return seal(build.store.scratch(), blocks)

    def summary(self, build: Build) -> Iterator[str]:
        return self.study.summary(build)

    def metadata(self, build: Build) -> Metadata:
        return self.study.metadata(build)


def _uses(rules: str, files: list[Path]) -> Counter[str]:
    """The words of the stories as the source has them."""
    tables = sample_stories(files, _STORIES, ["original", "text"], _RUNS)
    texts = (pc.coalesce(*table.columns).combine_chunks() for _, table in tables)
    return uses_in(take_census_of(rules, (each.cast(pa.large_string()) for each in texts)))
