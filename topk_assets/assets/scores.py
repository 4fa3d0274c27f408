"""`scores`: how the models do, all on the same text and the same minimal pairs."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from topk_assets.assets.models import Models, OfModels
from topk_assets.engine.errors import TopkError
from topk_assets.engine.graph import Build, Markdown, Metadata
from topk_assets.engine.manifest import Draft, FileRecord, seal
from topk_assets.engine.markdown import png
from topk_assets.recipe.sections import ScoresSpec
from topk_assets.report.scores import as_lines, as_markdown, cells, notes, paradigm_cells
from topk_assets.tokens.blocks import BlockFolder

_SCORES, _PLOT = "scores.json", "scores.png"


class ScoresStep(OfModels):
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
