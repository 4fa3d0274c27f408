"""A stream's arguments as a recipe and back, and what of a recipe a stream cannot do."""

from collections.abc import Mapping, Sequence
from typing import Any

from topk_assets.errors import TopkError
from topk_assets.loader.stream_source import StreamSource
from topk_assets.recipe import Recipe, SourceSpec
from topk_assets.selection.judge import Judge
from topk_assets.store import fingerprint


def recipe_for(
    specs: Sequence[SourceSpec],
    clean: Mapping[str, Any] | None,
    val_frac: float,
    share_work: bool,
    total_tokens: int | None,
) -> Recipe:
    if not share_work and (specs[1:] or total_tokens or any(spec.weight for spec in specs)):
        raise TopkError(
            "Without share_work, a stream reads one source, with no `weight` or total_tokens.\n"
            "Pass share_work=True and total_tokens."
        )
    if share_work and not total_tokens:
        raise TopkError(
            "share_work needs total_tokens, the tokens of one epoch over all ranks. Otherwise "
            "ranks would run out at different steps, and the others would wait for ever."
        )
    settings = {"source": specs, "clean": clean or {}, "val_frac": val_frac}
    settings |= {"name": "stream", "total_tokens": total_tokens}
    recipe = Recipe.from_settings(settings, origin="The arguments")
    if recipe.clean.near_duplicates or recipe.clean.decontaminate is not None:
        raise _needs_a_build("clean.near_duplicates or clean.decontaminate, which find near copies")
    if any(spec.per_shard_cap_tokens for spec in specs):
        raise _needs_a_build("`per_shard_cap_tokens`")
    if share_work and recipe.clean.deduplicate:
        raise _needs_a_build("clean.deduplicate with share_work, since no rank sees all documents")
    return recipe


def arguments_from(recipe: Recipe, options: Mapping[str, Any]) -> dict[str, Any]:
    for key, is_set in {
        "`vocabulary`": recipe.vocabulary,
        "`perturbations`": recipe.perturbations,
        "`limit`": recipe.limit,
        "`blocks.packing`": recipe.blocks.packing != "stream",
    }.items():
        if is_set:
            raise _needs_a_build(f"the {key} of the recipe {recipe.name}")
    if recipe.blocks.seq_len[1:] and "seq_len" not in options:
        raise TopkError(f"The recipe {recipe.name} has several block lengths. Pass seq_len.")
    return {
        "source": recipe.source,
        "clean": recipe.clean,
        "val_frac": recipe.val_frac,
        "seq_len": recipe.blocks.seq_len[0],
        "share_work": recipe.is_mix,
        "total_tokens": recipe.total_tokens,
        **options,
    }


def identify(sources: Sequence[StreamSource], judges: Sequence[Judge]) -> dict[str, object]:
    """What a state must agree on. In a mix, each value is a list with an item for each source."""
    each = [_identify(source, judge) for source, judge in zip(sources, judges, strict=True)]
    if len(each) == 1:
        return each[0]
    return {key: [one.get(key) for one in each] for key in ("data", "clean", "rows")}


def _identify(source: StreamSource, judge: Judge) -> dict[str, object]:
    sizes = [(file.name, file.size) for file in (*source.files, *source.validation)]
    # No argument decides `mend`, and states of release 1 have neither key.
    cleaning = {k: v for k, v in vars(judge.cleaning).items() if k not in ("mend", "markup")}
    if judge.cleaning.markup:
        cleaning["markup"] = True
    identity: dict[str, object] = {
        "data": fingerprint(sizes, source.spec.reading_settings),
        "clean": cleaning | {"deduplicate": judge.deduplicate},
    }
    if source.spec.has_rows:
        identity["rows"] = fingerprint(source.spec.rows, source.spec.validation_rows)
    return identity


def _needs_a_build(what: str) -> TopkError:
    return TopkError(
        f"A stream cannot apply {what}.\nRemove that, or run `topk build` and read its blocks."
    )
