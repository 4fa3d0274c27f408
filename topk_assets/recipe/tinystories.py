"""The default source, and what its dataset card asks of those who use it."""

import re

from topk_assets.recipe.settings import Recipe
from topk_assets.recipe.source import SourceSpec

TINYSTORIES = "karpathy/tinystories-gpt4-clean"
_CREDIT = "TinyStories, by Ronen Eldan and Yuanzhi Li (2023)"
_VALIDATION_ROWS = (10_000, 20_000)  # the rows before them are left for testing
_TRAINING_ROWS = (20_000, None)

_ANY_SPELLING = re.compile(
    rf"(hf://datasets/|https://huggingface\.co/datasets/)?{TINYSTORIES}([@/].*)?", re.IGNORECASE
)


def with_tinystories_defaults(recipe: Recipe) -> Recipe:
    """The recipe, with the keys filled in that it leaves out of this source."""
    # A share that the user asks for is drawn from the training rows. So is that of a mix, whose
    # validation split is made of all its sources alike.
    is_share_given = "val_frac" in recipe.model_fields_set and recipe.val_frac is not None
    draws_validation = is_share_given or len(recipe.source) > 1
    sources = tuple(_completed(source, draws_validation) for source in recipe.source)
    return recipe.model_copy(update={"source": sources})


def _completed(source: SourceSpec, draws_validation: bool) -> SourceSpec:
    if not _ANY_SPELLING.fullmatch(source.path):
        return source
    keys = dict(source) | {"credit": source.credit or _CREDIT}
    if not (source.rows or source.per_shard_cap_tokens):  # under a cap, rows cannot be counted
        keys["rows"] = _TRAINING_ROWS
        if not (draws_validation or source.has_own_validation):
            keys["validation_rows"] = _VALIDATION_ROWS
    checked = SourceSpec.from_settings(keys, origin=f"With its reserved rows, {TINYSTORIES}")
    # They count as not set, so that they do not follow a run's config to another `path`.
    return SourceSpec.model_construct(source.model_fields_set, **dict(checked))
