"""A recipe as others may see it: all that decides the data, and no secret or local path."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from topk_assets.engine.paths import shared_name
from topk_assets.recipe.recipe import Recipe, settings_of
from topk_assets.recipe.sections import BlocksSpec, VocabularySpec

_OF_THIS_RUN = {"hub", "mirror", "schedule", "out", "workers", "scheduler", "batch_size"}
_OF_THIS_RUN |= {"sweep", "model", "scores", "replace"}
# What a key means where the stored note of an earlier build leaves it out.
_DEFAULTS = {
    "vocabulary": VocabularySpec().model_dump(mode="json"),
    "blocks": BlocksSpec().model_dump(mode="json"),
}
_HUB_REVISION = re.compile(r"^((?:hf://datasets/)?[^/@]+/[^/@]+)@(?:refs/\w+/\w+|[^/]+)")


def shared_settings(
    recipe: Recipe, commits: Mapping[str, str | None] | None = None
) -> dict[str, Any]:
    """They are a recipe themselves. `commits` pins Hub repos, by the path that the recipe gives."""
    commits = commits or {}
    unused = {"limit"} if recipe.is_mix else set()
    unused |= set() if recipe.samples_by_bytes else {"sample_bytes"}
    unused |= {"val_frac"} if recipe.chooses_val_frac else set()
    settings = recipe.model_dump(mode="json", exclude=_OF_THIS_RUN | unused, exclude_none=True)
    sources = [_pinned(settings_of(each), commits.get(each.path)) for each in recipe.source]
    settings["source"] = sources if recipe.is_mix else sources[0]
    settings["clean"] = recipe.clean.model_dump(exclude_defaults=True)
    if recipe.clean.decontaminate is not None:
        avoided = [_pinned(settings_of(s), commits.get(s.path)) for s in recipe.clean.decontaminate]
        settings["clean"]["decontaminate"] = avoided or True
    if recipe.num_shards:
        settings["blocks"]["num_shards"] = recipe.num_shards
    path = recipe.tokenizer.path
    if path:
        given = settings["tokenizer"] | {"path": shared_name(path)}
        settings["tokenizer"] = _pinned(given, commits.get(path))
    if recipe.study:
        lexicons = [shared_name(each) for each in settings["study"].pop("lexicons")]
        settings["study"] |= {"lexicons": lexicons} if lexicons else {}
    if recipe.retell:
        settings["retell"] = recipe.retell.model_dump(exclude={"url", "concurrency", "prompt"})
        if recipe.retell.prompt:
            settings["retell"]["prompt"] = shared_name(recipe.retell.prompt)
    spec = recipe.vocabulary
    if spec:
        vocabulary = settings["vocabulary"] | {"max_unk": spec.unk_cap}
        unused = {"lexicon_sample"} if recipe.samples_by_bytes else set()
        unused |= {"k"} if recipe.study else set()
        unused |= {"n_names"} if spec.most_names != spec.n_names else set()
        vocabulary["substitute"] = [
            shared_name(each) if each in spec.own_tables else each for each in spec.substitute
        ]
        if spec.lexicon:
            vocabulary["lexicon"] = shared_name(spec.lexicon)
            unused |= {"k", "n_names", "lexicon_sample"} if spec.has_lexicon_file else {"k"}
        settings["vocabulary"] = {key: vocabulary[key] for key in vocabulary if key not in unused}
    return {key: value for key, value in settings.items() if value not in ({}, [])}


def model_settings(recipe: Recipe) -> dict[str, Any]:
    """With `shared_settings`, they make the same models and scores."""
    settings = recipe.model_dump(mode="json", include={"model", "scores"}, exclude_none=True)
    if recipe.scores:
        settings["scores"]["pairs"] = [shared_name(each) for each in recipe.scores.pairs]
    return settings


def main_settings(recipe: Recipe) -> dict[str, Any]:
    """Enough to tell two builds apart at a glance."""
    spec = recipe.vocabulary
    tables = shared_settings(recipe).get("vocabulary", {}).get("substitute", ())
    return {
        "from": recipe.source_label,
        "k": spec.k if spec and not (spec.lexicon or recipe.study) else None,
        "arms": ", ".join(recipe.arms) or None,
        "given_lexicon": spec and spec.lexicon and shared_name(spec.lexicon),
        "max_unk": spec and spec.unk_cap,
        "max_unk_share": spec and spec.max_unk_share,
        "rules": spec.rules if spec else "every word is kept",
        "substitute": ", ".join(tables) or None,
        "substitute_names": spec and (spec.substitute_names or None),
        "function_words": spec and (spec.function_words or None),
        "keep": spec.keep if spec and spec.keep != "stories" else None,
        "retold_by": recipe.retell and recipe.retell.model,
        "tokenizer_kind": recipe.tokenizer.kind,
        "limit": recipe.limit or None,
    }


def changed_settings(old: Any, new: Any, key: str = "") -> Iterator[str]:
    """
    >>> list(changed_settings({"a": {"k": 3, "n": 1}}, {"a": {"k": 4, "n": 1}, "b": [1]}))
    ['a.k from 3 to 4', 'b from none to [1]']
    >>> list(changed_settings({"vocabulary": {}}, {"vocabulary": {"keep": "stories"}}))
    []
    """
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            if name not in old and new[name] == _DEFAULTS.get(key, {}).get(name):
                continue
            yield from changed_settings(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new:
        before, after = ("none" if each is None else f"{each!s:.80}" for each in (old, new))
        yield f"{key} from {before} to {after}"


def _pinned(settings: dict[str, Any], commit: str | None) -> dict[str, Any]:
    if not commit:
        return settings
    return settings | {"path": _HUB_REVISION.sub(r"\1", settings["path"]), "revision": commit}
