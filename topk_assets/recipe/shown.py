"""A recipe as cards and the report show it: only what decides the data, and no secrets."""

from typing import Any, Literal

from topk_assets.recipe.settings import Recipe, settings_of

_LATER_KEYS = {
    "stories": set[str](),
    "tokenizer": {"tokenizer"},
    "blocks": {"tokenizer", "blocks", "perturbations"},
}


def settings_through(
    recipe: Recipe, stage: Literal["stories", "tokenizer", "blocks"]
) -> dict[str, Any]:
    """The keys that decide the data up to this stage. They are a recipe themselves."""
    keys = {"vocabulary", "val_frac", "shard_size", *_LATER_KEYS[stage]}
    keys |= {"total_tokens", "sample_bytes", "tokenizer"} if recipe.is_mix else {"limit"}
    sources = [settings_of(source) for source in recipe.source]
    settings: dict[str, Any] = {
        "name": recipe.name,
        "source": sources if recipe.is_mix else sources[0],
    }
    if cleaning := recipe.clean.model_dump(exclude_defaults=True):
        settings["clean"] = cleaning
    settings |= recipe.model_dump(mode="json", include=keys, exclude_none=True)
    if recipe.vocabulary:
        settings["vocabulary"]["max_unk"] = recipe.vocabulary.unk_cap
        if recipe.is_mix:
            del settings["vocabulary"]["lexicon_sample"]
    if "blocks" in settings:
        settings["blocks"]["num_shards"] = recipe.num_shards
    return settings
