"""Each asset's body: call its stage, and say what came of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import dagster as dg

from topk_assets.assets import metadata
from topk_assets.assets.checks import Facts
from topk_assets.assets.closing import closing_lines
from topk_assets.assets.session import session_of
from topk_assets.errors import TopkError
from topk_assets.stages.artifacts import shard_artifact
from topk_assets.stages.blocks import build_blocks
from topk_assets.stages.build import Build
from topk_assets.stages.export import build_export
from topk_assets.stages.lexicon import build_lexicon
from topk_assets.stages.mix.share import build_share
from topk_assets.stages.perturbed.blocks import build_id_blocks
from topk_assets.stages.source import build_mixed_source, build_source
from topk_assets.stages.stories import build_stories
from topk_assets.stages.summary import add_up, build_summary
from topk_assets.stages.tokenizer import build_tokenizer
from topk_assets.store import Manifest

if TYPE_CHECKING:
    from topk_assets.hub.repo import Published


@dataclass(frozen=True)
class Outcome:
    version: str
    metadata: metadata.Metadata
    facts: Facts = field(default_factory=dict)  # for the asset's checks
    closing_lines: list[str] = field(default_factory=list)


Body = Callable[[dg.AssetExecutionContext, Build], Outcome]


def source(context: dg.AssetExecutionContext, build: Build) -> Outcome:
    return outcome_of(build, build_source(build))


def lexicon(context: dg.AssetExecutionContext, build: Build) -> Outcome:
    return outcome_of(build, build_lexicon(build), metadata.show_lexicon(build))


def stories(context: dg.AssetExecutionContext, build: Build) -> Outcome:
    keys = context.partition_keys
    if gone := [key for key in keys if key not in build.plan.shards]:
        raise TopkError(
            f"Partition {gone[0]} is not in the source, which has {len(build.plan.shards)} "
            "shards now. Materialize the blocks, or choose the partitions again."
        )
    shards = build_stories(build, keys)
    if all(build.current(shard_artifact(key)) for key in build.plan.shards):
        build_summary(build)
    for key, manifest in shards.items():
        shown = metadata.show_stories(build, manifest.name)
        shown |= metadata.describe(build, "stories", manifest)
        shown["dagster/partition_row_count"] = manifest.facts["kept"]
        context.add_asset_metadata(shown, partition_key=key)
    # A range run gives all its partitions one version, so it is that of the whole asset.
    return Outcome(build.plan.artifacts["stories"].fingerprint, {}, add_up(shards.values()))


def mixed_source(label: str, context: dg.AssetExecutionContext, build: Build) -> Outcome:
    return outcome_of(build, build_mixed_source(build, label))


def share(label: str, context: dg.AssetExecutionContext, build: Build) -> Outcome:
    manifest = build_share(build, label)
    shown = metadata.show_stories(build, manifest.name)
    return outcome_of(build, manifest, shown | {"dagster/row_count": manifest.facts["kept"]})


def mix(context: dg.AssetExecutionContext, build: Build) -> Outcome:
    manifest = build_summary(build)
    return outcome_of(build, manifest, metadata.show_mix(manifest.facts["sources"]))


def tokenizer(context: dg.AssetExecutionContext, build: Build) -> Outcome:
    return outcome_of(build, build_tokenizer(build))


def blocks(seq_len: int, context: dg.AssetExecutionContext, build: Build) -> Outcome:
    manifest = (build_id_blocks if build.recipe.reads_ids else build_blocks)(build, seq_len)
    shown = metadata.show_block(build, manifest.name)
    shown["dagster/row_count"] = (
        manifest.facts["train_blocks"] + manifest.facts["validation_blocks"]
    )
    return outcome_of(build, manifest, shown, [*closing_lines(build, manifest)])


def export(format: str, context: dg.AssetExecutionContext, build: Build) -> Outcome:
    line = f"{format} files in {build.store.root / 'exports' / format}"
    return outcome_of(build, build_export(build, format), lines=[line])


def hub_stories(context: dg.AssetExecutionContext, build: Build) -> Outcome:
    published = session_of(context).publishers[build.recipe.name].stories(build)
    totals = build.require("stories").facts
    counts = {f"{split}_stories": totals[f"kept_{split}"] for split in ("train", "validation")}
    return _published(build, "hub_stories", published, counts)


def hub_tokenizer(context: dg.AssetExecutionContext, build: Build) -> Outcome:
    published = session_of(context).publishers[build.recipe.name].tokenizer(build)
    counts = {"vocab_size": build.require("tokenizer").facts["vocab_size"]}
    return _published(build, "hub_tokenizer", published, counts)


def hub_blocks(context: dg.AssetExecutionContext, build: Build) -> Outcome:
    published = session_of(context).publishers[build.recipe.name].blocks(build)
    names = build.plan.block_artifacts
    counts = {
        f"{name}_{count}": build.require(name).facts[count]
        for name in names
        for count in ("train_blocks", "validation_blocks")
    }
    addresses = [f"hf://datasets/{published.repo.id}@{published.commit}/{name}" for name in names]
    shown = counts | {"addresses": " ".join(addresses)}
    return _published(build, "hub_blocks", published, shown, *addresses)


def outcome_of(
    build: Build,
    manifest: Manifest,
    shown: metadata.Metadata | None = None,
    lines: list[str] | None = None,
) -> Outcome:
    described = (shown or {}) | metadata.describe(build, manifest.name, manifest)
    return Outcome(manifest.fingerprint, described, manifest.facts, lines or [])


def _published(
    build: Build, asset: str, published: "Published", shown: metadata.Metadata, *lines: str
) -> Outcome:
    verb = "Published" if published.uploaded or published.deleted else "Unchanged:"
    described = metadata.describe_repo(build, asset, published) | shown
    deletions = (f"  deleted {path}" for path in published.deleted)
    closing = [f"{verb} {published.repo.url}", *deletions, *lines]
    return Outcome(published.commit, described, {}, closing)
