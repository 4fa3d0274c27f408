"""`model`: a model for each seed, and in a study for each arm.

The weights are in `models/`, outside the store, so no rebuild deletes hours of training. Each
model's folder is named after its data and settings, and `models.json` lists the current ones.
"""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from topk_assets.assets.blocks import Blocks
from topk_assets.assets.hub import TOKENIZER_FILE
from topk_assets.engine.graph import Build, Metadata, Role, Step
from topk_assets.engine.manifest import Draft, fingerprint, seal
from topk_assets.engine.store import Store
from topk_assets.models import prepare_for
from topk_assets.models.folder import STATE_FILE
from topk_assets.recipe import Recipe
from topk_assets.recipe.sections import ModelSpec

log = logging.getLogger(__name__)

_MODELS = "models.json"
_MODEL_FILE = re.compile(
    r"(checkpoints/\d+/)?((training|config|generation_config)\.json|model\.safetensors"
    rf"|curve\.csv|trained_on\.npy|{TOKENIZER_FILE})"
)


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
        # Without checkpoints, the fingerprint and the folders' names are those of release 2.
        self._kept = {"checkpoints": self.spec.checkpoints} if self.spec.checkpoints else {}
        self.settings = self.spec.model_dump(exclude={"checkpoints"}) | self._kept
        self._listed: list[dict[str, Any]] = []

    def train(self, build: Build) -> None:
        """Before `make`, with the blocks in place. A model that is there already is kept."""
        from topk_assets.models.train import Training

        trainings, tokens, self._listed = {}, self.spec.tokens, []
        for blocks in self.blocks:
            data = build.path(blocks, blocks.name)
            for seed in self.spec.seeds:
                training = Training(data, self.spec.size, tokens, seed, self.spec.checkpoints)
                tokens = training.record.tokens  # the same for every arm
                run = training.record.run | self._kept
                name = f"{self.spec.size}-seed{seed}-{fingerprint(self.version, run)[:8]}"
                folder = f"models/{blocks.place}-{name}" if blocks.place else f"models/{name}"
                training.note_stories(build.store.root / folder)
                trainings[folder] = training
                self._listed.append({"folder": folder, "arm": blocks.place or None, **run})

        with build.unlocked():
            for number, (folder, training) in enumerate(trainings.items(), 1):
                doing = f"model {number} of {len(trainings)}"
                log.info(f"{doing}: {folder}")
                training.run(build.store.root / folder, doing)

    def prepare(self) -> None:
        prepare_for("The `model` asset")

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


def model_files(store: Store) -> dict[str, Path]:
    """What training wrote for the models that `models.json` lists, and nothing put beside it."""
    if not store.installed().get("model") or not (store.root / _MODELS).is_file():
        return {}
    files = {}
    for listed in json.loads((store.root / _MODELS).read_bytes()):
        folder = store.root / listed["folder"]
        if not (folder / "model.safetensors").is_file() or (folder / STATE_FILE).exists():
            log.warning("%s is missing or unfinished, so it is not copied.", folder)
            continue
        for path in sorted(folder.rglob("*")):
            if _MODEL_FILE.fullmatch(path.relative_to(folder).as_posix()):
                files[path.relative_to(store.root).as_posix()] = path
    return files
