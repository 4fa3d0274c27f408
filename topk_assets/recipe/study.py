"""The `study` of a recipe: one dataset, called an arm, for each k."""

from typing import Literal

from pydantic import StrictBool

from topk_assets.recipe.section import Section
from topk_assets.recipe.sweep import Ks

CONTROL = "control"


class StudySpec(Section):
    k: Ks
    match: Literal["tokens", "stories"] = "tokens"
    control: StrictBool = False
