"""Each reason for dropping a story, in plain words and with the recipe's own limits."""

from collections.abc import Mapping

from topk_assets.recipe import Recipe, SourceSpec, VocabularySpec
from topk_assets.report.findings import Drop
from topk_assets.sources import filters


def explain_drops(recipe: Recipe, source: SourceSpec, dropped: Mapping[str, int]) -> list[Drop]:
    meanings = _meanings(recipe, source)
    drops = [Drop(reason, count, meanings[reason]) for reason, count in dropped.items()]
    return sorted(drops, key=lambda drop: -drop.stories)


def _meanings(recipe: Recipe, source: SourceSpec) -> dict[str, str]:
    cleaning = recipe.clean.for_source(source)
    meanings = {
        "bad_row": "The row could not be read.",
        "too_short": f"It has fewer than {cleaning.min_chars:,} characters.",
        "too_long": f"It has more than {cleaning.max_chars or 0:,} characters.",
        "language": f"Its language was not detected as {cleaning.language}.",
        "empty": "It is null or blank.",
        "no_words": "It has no letter from a to z.",
        "reserved_token": "It already holds a placeholder or the end token.",
        "symbol": "It has a symbol that the vocabulary lacks, such as &, = or an emoji.",
        "too_many_unk": f"It needs more <UNK>s than {_cap(recipe.vocabulary)}.",
        "invalid": "After its rewrite, something in it was still outside the vocabulary.",
        "too_many_placeholders": "It needs more placeholders than the tokenizer reserved.",
        "duplicate": "An earlier story has the same final text.",
    }
    for reason, rule in zip(filters.reasons(source), source.all_filters, strict=True):
        conditions = ", ".join(f"{key}: {value!r}" for key, value in rule.conditions.items())
        meanings[reason] = f"Its {rule.column or 'text'} fails the filter {conditions}."
    return meanings


def _cap(spec: VocabularySpec | None) -> str:
    if spec and spec.max_unk_share is not None:
        return f"{100 * spec.max_unk_share:g}% of its words"
    return f"the cap of {spec.unk_cap}" if spec and spec.unk_cap is not None else "the cap"
