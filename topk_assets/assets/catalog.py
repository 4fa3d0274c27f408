"""The assets of a recipe, as the graph shows them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import dagster as dg

from topk_assets import stages
from topk_assets.assets import bodies, checks
from topk_assets.packing.shards import COLUMN
from topk_assets.packing.stories import MEANINGS, SCHEMA
from topk_assets.recipe import Recipe
from topk_assets.stages.code_version import code_version
from topk_assets.stages.plan import blocks_artifact

HUB_ASSETS = ("hub_stories", "hub_tokenizer", "hub_blocks")


@dataclass(frozen=True)
class Node:
    name: str
    body: bodies.Body
    deps: Sequence[str]
    stage: str  # its module in `stages`
    group: str
    kinds: set[str]
    description: str
    checked: Sequence[checks.Check] = ()
    columns: Sequence[dg.TableColumn] = ()

    def options(self) -> dict[str, Any]:
        """Arguments for Dagster's asset decorator."""
        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
            file = str(Path(stages.__file__).with_name(f"{self.stage}.py"))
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


def nodes_for(recipe: Recipe) -> list[Node]:
    blocks = [_blocks_node(seq_len) for seq_len in recipe.blocks.seq_len]
    press = f"To build everything, materialize {blocks[0].name} alone."
    lexicon = ["lexicon"] if recipe.vocabulary else []
    done_to_stories = "rewritten into the lexicon" if lexicon else "repaired"
    nodes = [
        Node(
            "source",
            bodies.source,
            deps=[],
            stage="source",
            group="corpus",
            kinds={"python"},
            description=f"The stories, pinned to a commit or to their content. {press}",
        ),
        Node(
            "lexicon",
            bodies.lexicon,
            deps=["source"],
            stage="lexicon",
            group="corpus",
            kinds={"python", "json"},
            description="The most frequent lemmas with their forms, and the most frequent names.",
        ),
        Node(
            "stories",
            bodies.stories,
            deps=["source", *lexicon],
            stage="stories",
            group="corpus",
            kinds={"python", "parquet"},
            description=f"Stories, {done_to_stories}, one partition for each "
            f"{recipe.shard_size:,} source stories. {press}",
            checked=[checks.INSIDE_VOCABULARY] if lexicon else [],
            columns=[
                dg.TableColumn(field.name, str(field.type), MEANINGS[field.name])
                for field in SCHEMA
            ],
        ),
        Node(
            "tokenizer",
            bodies.tokenizer,
            deps=[*lexicon, "stories"],
            stage="tokenizer",
            group="training_data",
            kinds={"python", "json"},
            description="A tokenizer for the kept stories. It loads with `AutoTokenizer`.",
            checked=[checks.ROUND_TRIPS],
        ),
        *blocks,
        _hub_node("hub_stories", bodies.hub_stories, ["stories"], "The stories and the lexicon"),
        _hub_node("hub_tokenizer", bodies.hub_tokenizer, ["tokenizer"], "The tokenizer"),
        _hub_node(
            "hub_blocks",
            bodies.hub_blocks,
            [*(node.name for node in blocks), "hub_stories", "hub_tokenizer"],
            "The blocks, pinned to the other two repos' commits,",
        ),
    ]
    return [node for node in nodes if node.name != "lexicon" or lexicon]


def _blocks_node(seq_len: int) -> Node:
    return Node(
        blocks_artifact(seq_len),
        partial(bodies.blocks, seq_len),
        deps=["stories", "tokenizer"],
        stage="blocks",
        group="training_data",
        kinds={"python", "parquet"},
        description=f"Start here: this builds all it needs. Shuffled blocks of {seq_len} tokens.",
        checked=[checks.EQUAL_SHARDS, checks.IDS_IN_RANGE, checks.SPLITS_DISJOINT],
        columns=[
            dg.TableColumn(COLUMN, f"fixed_size_list[{seq_len}]", "The token ids of one block")
        ],
    )


def _hub_node(name: str, body: bodies.Body, deps: list[str], what: str) -> Node:
    description = f"{what} as a Hugging Face repo, private unless the recipe says otherwise."
    return Node(name, body, deps, "publish", "hub", {"huggingface"}, description)
