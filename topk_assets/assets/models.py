"""`model`: a model for each seed, and in a study for each arm.

The weights are in `models/`, outside the store, so no rebuild deletes hours of training. Each
model's folder is named after its data and settings, and `models.json` lists the current ones.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from topk_assets.assets.blocks import Blocks
from topk_assets.engine.graph import Build, Metadata, Role, Step
from topk_assets.engine.manifest import Draft, fingerprint, seal
from topk_assets.models import require_extra
from topk_assets.recipe import Recipe
from topk_assets.recipe.sections import ModelSpec

_MODELS = "models.json"


class OfModels(Step):
    group = "models"
    kinds = ("python", "pytorch")
    role = Role.ON_REQUEST


class Models(OfModels):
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
