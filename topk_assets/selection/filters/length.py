"""`min_chars` and `max_chars`."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from topk_assets.recipe import Recipe, SourceSpec
from topk_assets.text.columns import Array, Texts


@dataclass(frozen=True)
class Length:
    least: int
    most: int | None

    @property
    def reasons(self) -> dict[str, str]:
        reasons = {}
        if self.least:
            reasons["too_short"] = f"It has fewer than {self.least:,} characters."
        if self.most:
            reasons["too_long"] = f"It has more than {self.most:,} characters."
        return reasons

    def __call__(self, texts: Texts) -> dict[str, Array]:
        lengths = np.asarray(pc.utf8_length(texts))
        return {"too_short": lengths < self.least, "too_long": lengths > (self.most or np.inf)}


def for_source(recipe: Recipe, source: SourceSpec) -> Length | None:
    how = recipe.cleaning_of(source)
    return Length(how.min_chars, how.max_chars) if how.min_chars or how.max_chars else None
