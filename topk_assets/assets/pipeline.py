"""One recipe's assets: source → lexicon → stories → tokenizer → blocksN."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dagster as dg

from topk_assets.assets import checks, upstream
from topk_assets.assets.closing import closing_lines
from topk_assets.assets.metadata import describe
from topk_assets.assets.session import RESOURCE, Session
from topk_assets.errors import TopkError
from topk_assets.recipe import Recipe
from topk_assets.stages.blocks import build_blocks
from topk_assets.stages.build import Build
from topk_assets.stages.code_version import code_version
from topk_assets.stages.lexicon import build_lexicon
from topk_assets.stages.plan import blocks_artifact, shard_artifact
from topk_assets.stages.source import build_source
from topk_assets.stages.stories import build_stories
from topk_assets.stages.summary import add_up, build_summary
from topk_assets.stages.tokenizer import build_tokenizer
from topk_assets.store import Manifest


@dataclass(frozen=True)
class Outcome:
    version: str
    metadata: dict[str, Any]
    facts: checks.Facts


Body = Callable[[dg.AssetExecutionContext, Build], Outcome]


class Pipeline:
    def __init__(self, recipe: Recipe, *, prefixed: bool = False) -> None:
        self.recipe = recipe
        self.identifier = re.sub(r"\W", "_", recipe.name)
        self._prefixed = prefixed
        self._shards = dg.DynamicPartitionsDefinition(name=f"{self.identifier}_shards")
        self.assets: dict[str, dg.AssetsDefinition] = {}
        self._ancestors: dict[str, set[str]] = {}
        self.blocks = [blocks_artifact(seq_len) for seq_len in recipe.blocks.seq_len]

        self._declare(
            "source",
            _whole(build_source),
            description="The stories to start from, pinned to a commit or to their content.",
            code_version=code_version("source"),
        )
        self._declare(
            "lexicon",
            _whole(build_lexicon),
            deps=["source"],
            description="The most frequent lemmas with their forms, and the most frequent names.",
            code_version=code_version("lexicon"),
        )
        self._declare(
            "stories",
            _stories,
            deps=["source", "lexicon"],
            checked=[checks.INSIDE_VOCABULARY],
            description="Stories rewritten into the lexicon, one partition for each "
            f"{recipe.shard_size:,} source stories.",
            code_version=code_version("stories"),
            partitions_def=self._shards,
            backfill_policy=dg.BackfillPolicy.single_run(),
        )
        self._declare(
            "tokenizer",
            _whole(build_tokenizer),
            deps=["lexicon", "stories"],
            checked=[checks.ROUND_TRIPS],
            description="A tokenizer for the kept stories. It loads with `AutoTokenizer`.",
            code_version=code_version("tokenizer"),
        )
        for seq_len in recipe.blocks.seq_len:
            self._declare(
                blocks_artifact(seq_len),
                _whole(partial(build_blocks, seq_len=seq_len)),
                deps=["stories", "tokenizer"],
                checked=[checks.EQUAL_SHARDS, checks.IDS_IN_RANGE, checks.SPLITS_DISJOINT],
                description=f"Shuffled training blocks of {seq_len} tokens. Materialize this "
                "alone: it first builds whatever before it is missing or outdated.",
                code_version=code_version("blocks"),
            )

    def key(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([self.recipe.name, name] if self._prefixed else name)

    def _declare(
        self,
        name: str,
        body: Body,
        *,
        deps: Sequence[str] = (),
        checked: Sequence[checks.Check] = (),
        **options: Any,
    ) -> None:
        """An asset of two steps: Dagster notes its inputs' versions before a step starts, so
        the step that rebuilds them cannot be the one that reads them."""
        key = self.key(name)
        node = f"{self.identifier}__{name}" if self._prefixed else name
        self._ancestors[name] = set(deps).union(*(self._ancestors[dep] for dep in deps))
        specs = [dg.AssetCheckSpec(c.name, asset=key, description=c.description) for c in checked]
        outputs = ["result", *(spec.get_python_identifier() for spec in specs)]
        inputs = {dep: dg.In(dg.Nothing) for dep in deps}

        @dg.op(name=f"{node}_upstream", ins=inputs, out=dg.Out(dg.Nothing), **_NEEDS_SESSION)
        def refresh_upstream(context: dg.AssetExecutionContext) -> None:
            self._refresh_upstream(context, name)

        @dg.op(
            name=f"{node}_build",
            ins={"refreshed": dg.In(dg.Nothing)},
            out={output: dg.Out(dg.Nothing) for output in outputs},
            **_NEEDS_SESSION,
        )
        def run_stage(context: dg.AssetExecutionContext) -> Iterator[Any]:
            outcome = self._run(context, name, body)
            context.set_data_version(key, dg.DataVersion(outcome.version))
            yield dg.Output(None, metadata=outcome.metadata)
            for check in checked:
                yield check.result(key, outcome.facts)

        def compose(**upstream_assets: Any) -> Any:
            results = run_stage(refreshed=refresh_upstream(**upstream_assets))
            return dict(zip(outputs, results, strict=True)) if checked else results

        self.assets[name] = dg.graph_asset(
            key=key,
            ins={dep: dg.AssetIn(self.key(dep), dagster_type=dg.Nothing) for dep in deps},
            check_specs=specs,
            **options,
        )(compose)

    def _refresh_upstream(self, context: dg.AssetExecutionContext, name: str) -> None:
        session: Session = getattr(context.resources, RESOURCE)
        if session.is_nested(context):
            return
        with session.step(context, self.recipe) as build:
            assert self._shards.name is not None
            upstream.register_partitions(context.instance, self._shards.name, [*build.plan.shards])
            earlier = [each for each in self.assets if each in self._ancestors[name]]
            upstream.refresh(context, session, build, self.assets, earlier)

    def _run(self, context: dg.AssetExecutionContext, name: str, body: Body) -> Outcome:
        session: Session = getattr(context.resources, RESOURCE)
        with session.step(context, self.recipe) as build:
            outcome = body(context, build)
            if not session.is_nested(context):
                build.publish()
                session.done.add(self.key(name))
                mine = {asset.key for asset in self.assets.values()}
                if mine & context.job_def.asset_layer.selected_asset_keys <= session.done:
                    build.finish()
            if name in self.blocks:
                session.closing_lines += closing_lines(build, build.require(name))
            return outcome


_NEEDS_SESSION: dict[str, Any] = {"required_resource_keys": {RESOURCE}}


def _whole(stage: Callable[[Build], Manifest]) -> Body:
    def body(context: dg.AssetExecutionContext, build: Build) -> Outcome:
        manifest = stage(build)
        metadata = describe(build, manifest.name, manifest)
        return Outcome(manifest.fingerprint, metadata, manifest.facts)

    return body


def _stories(context: dg.AssetExecutionContext, build: Build) -> Outcome:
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
        rows = {"dagster/partition_row_count": manifest.facts["kept"]}
        context.add_asset_metadata(describe(build, "stories", manifest) | rows, partition_key=key)
    # A range run gives all its partitions one version, so it is that of the whole asset.
    return Outcome(build.plan.artifacts["stories"].fingerprint, {}, add_up(shards.values()))
