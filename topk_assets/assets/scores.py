"""`scores`: how the models do, all on the same text and the same minimal pairs."""

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from topk_assets.assets.models import Models, OfModels
from topk_assets.engine.errors import TopkError
from topk_assets.engine.graph import Build, Markdown, Metadata
from topk_assets.engine.manifest import Draft, FileRecord, seal
from topk_assets.engine.markdown import code_span, png
from topk_assets.models.pair_files import find_files, read_all
from topk_assets.recipe.sections import ScoresSpec
from topk_assets.report.scores import (
    Scores,
    as_lines,
    as_markdown,
    cells,
    checkpoint_cells,
    comparison_cells,
    notes,
    paradigm_cells,
)
from topk_assets.tokens.blocks import BlockFolder

_SCORES, _PLOT = "scores.json", "scores.png"


class ScoresStep(OfModels):
    name = "scores"
    version = 3
    description = "Loss and minimal pairs. In a study, all arms get those of the smallest k."

    def __init__(self, models: Models) -> None:
        self.models, self.inputs, self.missing_key = models, [models], models.missing_key
        self.sources = models.blocks[:1]  # it reads their validation text
        self._spec = models.recipe.scores or ScoresSpec()
        self.indirect_settings = self._spec.pairs
        self.settings = self._spec.pair_order

    def prepare(self) -> None:
        read_all(self._spec)

    def refuse_unscorable(self, build: Build) -> None:
        """With the blocks in place, and before hours of training."""
        from topk_assets.models.exam import Exam

        arms = [BlockFolder.open(build.path(each, each.name)) for each in self.models.blocks]
        tokenizers = [blocks.tokenizer_folder for blocks in arms[1:]]
        Exam(arms[0], self._validation(build), read_all(self._spec), tokenizers)

    def _validation(self, build: Build) -> list[Path]:
        return list(self.models.blocks[0].tokens.stories.story_files(build, "validation"))

    def content(self, build: Build) -> object:
        return self._digest

    @cached_property
    def _digest(self) -> object:
        try:
            return [(f.stem, FileRecord.of(f).sha256) for f in find_files(self._spec.pairs)]
        except TopkError:  # `prepare` raises it, in a run that scores. Any other goes on.
            return None

    def make(self, build: Build) -> Draft:
        from topk_assets.models.score import Model, evaluate
        from topk_assets.report.plots import score_plots, scores_png  # slow to import

        blocks, folder = self.models.blocks[0], build.store.scratch()
        models = [build.store.root / each for each in self.models.folders(build)]
        scores = evaluate(
            [Model(each.name, each) for each in models],
            BlockFolder.open(build.path(blocks, blocks.name)),
            self._validation(build),
            read_all(self._spec),
        ).scores
        (folder / _SCORES).write_text(json.dumps(scores, indent=1))
        (folder / _PLOT).write_bytes(scores_png(scores))
        for name, plot in score_plots(scores).items():
            (folder / name).write_text(plot, "utf-8")
        stories, pairs = scores["text"]["stories"], scores["pairs"]["scored"]
        return seal(folder, {"validation_stories": stories, "pairs": pairs})

    def read(self, build: Build) -> Scores:
        return dict(json.loads(build.path(self, _SCORES).read_bytes()))

    def summary(self, build: Build) -> Iterator[str]:
        yield f"{self.models.recipe.name}: the scores are in {build.store.root / _SCORES}"
        yield from (f"  {line}" for line in as_lines(self.read(build)))

    def verdict(self, build: Build) -> Markdown:
        return Markdown("\n\n".join(map(code_span, self.read(build)["verdict"])))

    def metadata(self, build: Build) -> Metadata:
        scores, plot = self.read(build), build.path(self, _PLOT).read_bytes()
        table = as_markdown(cells(scores))
        tables = {
            "comparisons": comparison_cells(scores),
            "paradigms": paradigm_cells(scores),
            "checkpoints": checkpoint_cells(scores),
        }
        return {
            "verdict": self.verdict(build),
            "table": Markdown("\n\n".join([table, *map(code_span, notes(scores))])),
            "plot": Markdown(png("The scores of each arm", plot)),
            **{name: Markdown(as_markdown(rows)) for name, rows in tables.items() if rows[1:]},
        }
