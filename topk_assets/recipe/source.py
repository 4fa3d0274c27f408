"""One `source` of a recipe."""

import pydantic

from topk_assets.recipe.reading import ReadingSpec
from topk_assets.recipe.section import Text


class SourceSpec(ReadingSpec):
    path: Text
    revision: Text | None = None
    license: Text | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str) else value
