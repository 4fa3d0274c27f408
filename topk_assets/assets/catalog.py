"""The assets of a recipe, as the graph shows them."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dagster as dg

from topk_assets.assets import bodies, checks, perturbed
from topk_assets.assets.report import report
from topk_assets.assets.sweep import sweep
from topk_assets.packing.shards import COLUMN
from topk_assets.packing.stories import MEANINGS, SCHEMA
from topk_assets.recipe import Recipe
from topk_assets.stages.artifacts import (
    blocks_artifact,
    export_artifact,
    share_artifact,
    source_artifact,
)
from topk_assets.stages.code_version import code_version, main_file

HUB_ASSETS = ("hub_stories", "hub_tokenizer", "hub_blocks")


@dataclass(frozen=True)
class Node:
    name: str
    body: bodies.Body
    deps: Sequence[str]
    stage: str  # its name in `stages/code_version.py`
    group: str
    kinds: set[str]
    description: str
    checked: Sequence[checks.Check] = ()
    columns: Sequence[dg.TableColumn] = ()
    partitions: Sequence[str] | None = None  # empty if they are known only once the source is

    def options(self) -> dict[str, Any]:
        """Arguments for Dagster's asset decorator."""
        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
            file = str(main_file(self.stage))
            code = [dg.LocalFileCodeReference(file_path=file, line_number=1, label="stage")]
            shown: dict[str, Any] = {
                "dagster/code_references": dg.CodeReferencesMetadataValue(code_references=[*code])
            }
        if self.columns:
            shown["dagster/column_schema"] = dg.TableSchema(self.columns)
        return {
            "description": self.description,
            "kinds": self.kinds,
            "metadata": shown,
            "code_version": code_version(self.stage),
        }


_REPORT = Node(
    "report",
    report,
    deps=["stories", "tokenizer"],
    stage="report",
    group="insight",
    kinds={"python", "matplotlib"},
    description="One HTML page: where the stories went, and how the kept ones differ.",
)
_SWEEP = Node(
    "sweep",
    sweep,
    deps=["source"],
    stage="sweep",
    group="insight",
    kinds={"python", "json"},
    description="What each k and max_unk would keep, without building them.",
)


def nodes_for(recipe: Recipe) -> list[Node]:
    """Each comes after those that it depends on."""
    blocks = list(_block_nodes(recipe))
    products = [node.name for node in blocks if node.partitions is None]
    press = f"To build everything, materialize {products[0]} alone."
    repos = [_hub_node("hub_tokenizer", bodies.hub_tokenizer, ["tokenizer"], "The tokenizer")]
    if recipe.reads_ids:
        nodes = [_source_node("source", bodies.source, press), _tokenizer_node([]), *blocks]
    else:
        nodes = [*(_mix_nodes if recipe.is_mix else _corpus_nodes)(recipe, press), *blocks]
        nodes += [*map(_export_node, recipe.exports), _REPORT, *[_SWEEP] * recipe.can_sweep]
        what = "The stories and the lexicon"
        repos.insert(0, _hub_node("hub_stories", bodies.hub_stories, ["stories"], what))
    pinned, what = (
        [*products, *(repo.name for repo in repos)],
        "The blocks, pinned to their inputs,",
    )
    return [*nodes, *repos, _hub_node("hub_blocks", bodies.hub_blocks, pinned, what)]


def _corpus_nodes(recipe: Recipe, press: str) -> Iterator[Node]:
    lexicon = ["lexicon"] if recipe.vocabulary else []
    yield _source_node("source", bodies.source, press)
    if lexicon:
        yield _lexicon_node(["source"])
    about = f"one partition for each {recipe.shard_size:,} source stories. {press}"
    stories = _stories_node(recipe, "stories", bodies.stories, ["source", *lexicon], about)
    yield replace(stories, partitions=())
    yield _tokenizer_node([*lexicon, "stories"])


def _mix_nodes(recipe: Recipe, press: str) -> Iterator[Node]:
    lexicon = ["lexicon"] if recipe.vocabulary else []
    sources = [source_artifact(source) for source in recipe.source]
    for name, source in zip(sources, recipe.source, strict=True):
        yield _source_node(name, partial(bodies.mixed_source, source.label), press)
    if lexicon:
        yield _lexicon_node(sources)
    yield _tokenizer_node([*sources, *lexicon] if recipe.tokenizer.is_trained else lexicon)
    earlier: list[str] = []
    for name, source in zip(sources, recipe.source, strict=True):
        deps, body = [name, *lexicon, "tokenizer", *earlier], partial(bodies.share, source.label)
        share = _stories_node(
            recipe, share_artifact(source), body, deps, "up to one source's quota."
        )
        yield replace(share, stage="mix")
        earlier = [share.name] * recipe.clean.deduplicate
    yield Node(
        "stories",
        bodies.mix,
        deps=[*map(share_artifact, recipe.source)],
        stage="summary",
        group="corpus",
        kinds={"python", "json"},
        description="The mix as a whole, with each source's wanted and actual share.",
    )


def _source_node(name: str, body: bodies.Body, press: str) -> Node:
    description = f"The documents, pinned to a commit or to their content. {press}"
    return Node(name, body, [], "source", "corpus", {"python"}, description)


def _lexicon_node(deps: list[str]) -> Node:
    description = "The most frequent lemmas with their forms, and the most frequent names."
    return Node(
        "lexicon", bodies.lexicon, deps, "lexicon", "corpus", {"python", "json"}, description
    )


def _stories_node(
    recipe: Recipe, name: str, body: bodies.Body, deps: list[str], about: str
) -> Node:
    done = "rewritten into the lexicon" if recipe.vocabulary else "cleaned"
    return Node(
        name,
        body,
        deps,
        stage="stories",
        group="corpus",
        kinds={"python", "parquet"},
        description=f"Stories, {done}, {about}",
        checked=[checks.INSIDE_VOCABULARY] if recipe.vocabulary else [],
        columns=[
            dg.TableColumn(field.name, str(field.type), MEANINGS[field.name]) for field in SCHEMA
        ],
    )


def _tokenizer_node(deps: list[str]) -> Node:
    return Node(
        "tokenizer",
        bodies.tokenizer,
        deps,
        stage="tokenizer",
        group="training_data",
        kinds={"python", "json"},
        description="The tokenizer, trained on the kept stories or given.",
        checked=[checks.ROUND_TRIPS] if set(deps) - {"lexicon"} else [],  # else it sees no text
    )


def _block_nodes(recipe: Recipe) -> Iterator[Node]:
    deps, spec = ["source" if recipe.reads_ids else "stories", "tokenizer"], recipe.perturbations
    for seq_len in () if recipe.reads_ids and spec else recipe.blocks.seq_len:
        yield Node(
            blocks_artifact(seq_len),
            partial(bodies.blocks, seq_len),
            deps,
            "perturbed" if recipe.reads_ids else "blocks",
            "training_data",
            {"python", "parquet"},
            f"Start here: this builds all it needs. Shuffled blocks of {seq_len} tokens.",
            checked=[
                checks.EQUAL_SHARDS,
                checks.IDS_IN_RANGE,
                *[checks.SPLITS_DISJOINT] * (not recipe.reads_ids),
            ],
            columns=[
                dg.TableColumn(COLUMN, f"fixed_size_list[{seq_len}]", "The token ids of one block")
            ],
        )
    if spec:
        yield Node(
            "perturbed_blocks",
            perturbed.perturbed_blocks,
            deps,
            "perturbed",
            "languages",
            {"python", "parquet"},
            "Blocks of an impossible language, one partition for each language and seed.",
            partitions=tuple(spec.partitions),
        )
        yield Node(
            "perturbations",
            perturbed.perturbations,
            ["perturbed_blocks"],
            "perturbed",
            "languages",
            {"python", "json"},
            "This builds every language and seed, and compares their sentences.",
            checked=[checks.SAME_SENTENCES],
        )


def _export_node(format: str) -> Node:
    body, deps = partial(bodies.export, format), ["stories", "tokenizer"]
    description = f"The stories as token files in the {format} format."
    return Node(
        export_artifact(format), body, deps, "export", "training_data", {"python"}, description
    )


def _hub_node(name: str, body: bodies.Body, deps: list[str], what: str) -> Node:
    description = f"{what} as a Hugging Face repo, private unless the recipe says otherwise."
    return Node(name, body, deps, "publish", "hub", {"huggingface"}, description)
