"""Where a build comes from, as its cards, report and meta.json files say it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from topk_assets.graph import Build
from topk_assets.hub.cards import Provenance
from topk_assets.recipe import Recipe
from topk_assets.recipe.shown import shared_settings
from topk_assets.steps.given import Given
from topk_assets.steps.source import SourceStep
from topk_assets.store import fingerprint


@dataclass(frozen=True)
class Origin:
    recipe: Recipe
    sources: Sequence[SourceStep]
    given: Given

    def revision(self, build: Build) -> str:
        revisions = [source.revision(build) for source in self.sources]
        return fingerprint(revisions) if self.recipe.is_mix else revisions[0]

    def val_frac(self, build: Build) -> float:
        return self.sources[0].val_frac(build)

    def summary(self, build: Build) -> str:
        return f"  source      {self.recipe.source_label} @ {self.revision(build)}"

    def settings(self) -> dict[str, Any]:
        """A recipe that builds the same data, with every Hub repo pinned."""
        sources = *self.sources, *self.given.guarding.avoided
        commits = {source.spec.path: source.commit for source in sources}
        if self.given.tokenizer and self.recipe.tokenizer.path:
            commits[self.recipe.tokenizer.path] = self.given.tokenizer.commit
        return shared_settings(self.recipe, commits)

    def provenance(self, build: Build) -> Provenance:
        chosen = {"val_frac": self.val_frac(build)} if self.recipe.chooses_val_frac else {}
        return Provenance([each.credit(build) for each in self.sources], self.settings() | chosen)
