"""The README.md of each repo."""

import re
from typing import Any

import yaml

from topk_assets.recipe import Recipe
from topk_assets.text.split import SPLITS


def code_span(text: str) -> str:
    """Markdown that shows `text` as it is, on one line.

    >>> code_span("a`b")
    '`` a`b ``'
    """
    text = " ".join(text.splitlines())
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def stories_card(recipe: Recipe, stats: dict[str, Any]) -> str:
    # `datasets` refuses a split without rows, so an empty one is not declared.
    files = [{"split": s, "path": f"data/{s}-*.parquet"} for s in SPLITS if stats[s]["kept"]]
    header = {"configs": [{"config_name": "default", "data_files": files}]}
    rows = "".join(
        f"| {split} | {stats[split]['source_stories']:,} | {stats[split]['kept']:,} |\n"
        for split in SPLITS
    )
    return (
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n\n# {recipe.name}\n\n"
        f"Stories from {code_span(stats['source'])} at revision `{stats['source_revision']}`, "
        f"rewritten into the {stats['lexicon']['lemmas']:,} lemmas of `lexicon.json`.\n\n"
        f"| Split | Source stories | Kept |\n|---|--:|--:|\n{rows}"
    )
