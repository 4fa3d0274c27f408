"""`model` and `scores`: a model for each seed, and in a study for each arm, and how they do.

The weights are in `models/`, outside the store, so no rebuild deletes hours of training. Each
model's folder is named after its data and settings, and `models.json` lists the current ones.
"""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from topk_assets.assets.blocks import Blocks
from topk_assets.engine.errors import TopkError
from topk_assets.engine.graph import Build, Markdown, Metadata, Role, Step
from topk_assets.engine.manifest import Draft, FileRecord, fingerprint, seal
from topk_assets.engine.markdown import png
from topk_assets.models import require_extra
from topk_assets.recipe import Recipe
from topk_assets.recipe.sections import ModelSpec, ScoresSpec
from topk_assets.report.scores import as_lines, as_markdown, cells, notes, paradigm_cells
from topk_assets.tokens.blocks import BlockFolder

_MODELS, _SCORES, _PLOT = "models.json", "scores.json", "scores.png"


class _OfModels(Step):
    group = "models"
    kinds = ("python", "pytorch")
    role = Role.ON_REQUEST


class Models(_OfModels):
    name = "model"
    description = "A small model for each seed, trained on the blocks of the first length."

    def __init__(self, recipe: Recipe, blocks: Sequence[Blocks], *others: Step) -> None:
        self.recipe, self.blocks, self.inputs = recipe, blocks, [*blocks, *others]
        self.spec = recipe.model or ModelSpec()
        self.missing_key = "" if recipe.model or recipe.scores else "model"
        self.settings = self.spec.model_dump()
        self._listed: list[dict[str, Any]] = []

    def train(self, build: Build) -> None:
        """Before `make`, with the blocks in place. A model that is there already is kept."""
        from topk_assets.models.train import Training

        trainings, tokens, self._listed = {}, self.spec.tokens, []
        for blocks in self.blocks:
            for seed in self.spec.seeds:
                training = Training(build.path(blocks, blocks.name), self.spec.size, tokens, seed)
                run, tokens = training.record.run, training.record.tokens  # the same for every arm
                name = f"{self.spec.size}-seed{seed}-{fingerprint(self.version, run)[:8]}"
                folder = f"models/{blocks.place}-{name}" if blocks.place else f"models/{name}"
                trainings[folder] = training
                self._listed.append({"folder": folder, "arm": blocks.place or None, **run})

        with build.unlocked():
            for folder, training in trainings.items():
                training.run(build.store.root / folder)

    def prepare(self) -> None:
        require_extra("The `model` asset")

    def make(self, build: Build) -> Draft:
        assert self._listed, "`train` comes first"
        folder = build.store.scratch()
        (folder / _MODELS).write_text(json.dumps(self._listed, indent=1))
        facts = {"models": len(self._listed), "size": self.spec.size}
        return seal(folder, facts | {"tokens": self._listed[0]["tokens"]})

    def folders(self, build: Build) -> list[str]:
        return [each["folder"] for each in json.loads(build.path(self, _MODELS).read_bytes())]

    def summary(self, build: Build) -> Iterator[str]:
        yield f"{self.recipe.name}: trained on {build.facts(self)['tokens']:,} tokens"
        yield from (f"  {build.store.root / folder}" for folder in self.folders(build))

    def metadata(self, build: Build) -> Metadata:
        return {"folders": self.folders(build)}


class ScoresStep(_OfModels):
    name = "scores"
    description = "Loss and minimal pairs. In a study, all arms get those of the smallest k."

    def __init__(self, models: Models) -> None:
        self.models, self.inputs, self.missing_key = models, [models], models.missing_key
        self.sources = models.blocks[:1]  # it reads their validation text
        self.indirect_settings = self._paths = (models.recipe.scores or ScoresSpec()).pairs

    def prepare(self) -> None:
        from topk_assets.models.pairs import find_files, read_pairs

        for file in find_files(self._paths):
            read_pairs(file)

    def content(self, build: Build) -> object:
        return self._digest

    @cached_property
    def _digest(self) -> object:
        from topk_assets.models.pairs import find_files

        try:
            return [(file.stem, FileRecord.of(file).sha256) for file in find_files(self._paths)]
        except TopkError:  # `prepare` raises it, in a run that scores. Any other goes on.
            return None

    def make(self, build: Build) -> Draft:
        from topk_assets.models.pairs import find_files
        from topk_assets.models.score import evaluate
        from topk_assets.report.plots import scores_png  # matplotlib is slow to import

        blocks, folder = self.models.blocks[0], build.store.scratch()
        scores = evaluate(
            [build.store.root / each for each in self.models.folders(build)],
            BlockFolder.open(build.path(blocks, blocks.name)),
            list(blocks.tokens.stories.story_files(build, "validation")),
            find_files(self._paths),
        )
        (folder / _SCORES).write_text(json.dumps(scores, indent=1))
        (folder / _PLOT).write_bytes(scores_png(scores))
        stories, pairs = scores["text"]["stories"], scores["pairs"]["scored"]
        return seal(folder, {"validation_stories": stories, "pairs": pairs})

    def read(self, build: Build) -> dict[str, Any]:
        return dict(json.loads(build.path(self, _SCORES).read_bytes()))

    def summary(self, build: Build) -> Iterator[str]:
        yield f"{self.models.recipe.name}: the scores are in {build.store.root / _SCORES}"
        yield from (f"  {line}" for line in as_lines(self.read(build)))

    def metadata(self, build: Build) -> Metadata:
        scores, plot = self.read(build), build.path(self, _PLOT).read_bytes()
        table = as_markdown(cells(scores))
        return {
            "table": Markdown("\n\n".join([table, *notes(scores)])),
            "plot": Markdown(png("Scores against k", plot)),
            "paradigms": Markdown(as_markdown(paradigm_cells(scores))),
        }
