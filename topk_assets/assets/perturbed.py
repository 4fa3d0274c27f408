"""The bodies of `perturbed_blocks` and `perturbations`."""

import dagster as dg

from topk_assets.assets import metadata
from topk_assets.assets.bodies import Outcome, outcome_of
from topk_assets.assets.closing import how_to_train
from topk_assets.hub.markdown import table
from topk_assets.stages.artifacts import blocks_artifact
from topk_assets.stages.build import Build
from topk_assets.stages.perturbed.blocks import build_overview, build_perturbed

_COUNTS = ("train_sentences", "train_tokens", "train_blocks", "validation_blocks")


def perturbed_blocks(context: dg.AssetExecutionContext, build: Build) -> Outcome:
    lines = []
    for key, manifest in build_perturbed(build, context.partition_keys).items():
        shown = metadata.show_block(build, manifest.name)
        shown |= metadata.describe(build, "perturbed_blocks", manifest)
        context.add_asset_metadata(shown, partition_key=key)
        lines.append(
            f"{manifest.facts['train_blocks']:,} blocks in {build.store.root / manifest.name}"
        )
    return Outcome(build.plan.artifacts["perturbations"].fingerprint, {}, {}, lines)


def perturbations(context: dg.AssetExecutionContext, build: Build) -> Outcome:
    manifest = build_overview(build)
    partitions = manifest.facts["partitions"]
    rows = [[key, *(facts[count] for count in _COUNTS)] for key, facts in partitions.items()]
    first = blocks_artifact(build.recipe.blocks.seq_len[0], rows[0][0])
    lines = [
        f"{len(rows)} set(s) of perturbed blocks, such as {first}",
        *how_to_train(build, first),
    ]
    shown = {"counts": dg.MetadataValue.md(table(["partition", *_COUNTS], rows))}
    return outcome_of(build, manifest, shown, lines)
