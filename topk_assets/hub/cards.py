"""The README.md of each repo."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from topk_assets.recipe import Recipe
from topk_assets.recipe.shown import settings_through
from topk_assets.text.split import SPLITS

Facts = Mapping[str, Any]
_OF_SENTENCES = (
    " A config that is named for a language and a seed, or is made from files of ids, holds "
    "shuffled sentences instead, each followed by the end token."
)


def code_span(text: str) -> str:
    """Markdown that shows `text` as it is, on one line.

    >>> code_span("a`b")
    '`` a`b ``'
    """
    text = " ".join(text.splitlines())
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def code_block(text: str, language: str = "text") -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def mix_table(sources: Mapping[str, Facts]) -> str:
    rows = [
        [
            *(
                code_span(text).replace("|", r"\|")
                for text in (name, facts["revision"], facts["license"] or "none stated")
            ),
            facts["wanted_tokens"] or "all",
            facts["tokens"],
            f"{facts['wanted_share']:.2%}" if facts["wanted_share"] else "",
            f"{facts['share_of_mix']:.2%}",
        ]
        for name, facts in sources.items()
    ]
    head = ["Source", "Revision", "Licence", "Wanted tokens", "Tokens", "Wanted share", "Share"]
    return table(head, rows)


def stories_card(recipe: Recipe, source: Facts, stats: Facts, repo: str) -> str:
    # `datasets` refuses a split without rows, so an empty one is not declared.
    configs = [_config("default", "data", [split for split in SPLITS if stats[split]["kept"]])]
    return _card(
        recipe.name,
        {"configs": configs},
        source,
        settings_through(recipe, "stories"),
        f"Stories rewritten into the {stats['lexicon']['lemmas']:,} lemmas of `lexicon.json`. "
        "Other words are deleted or become `<UNK_n>`, and other names become `<NAME_n>`."
        if stats["lexicon"]
        else "Documents with every word kept.",
        table(
            ["Split", "Source stories", "Kept"],
            [[split, stats[split]["source_stories"], stats[split]["kept"]] for split in SPLITS],
        ),
        *([mix_table(stats["sources"])] if "sources" in stats else []),
        table(["Dropped as", "Stories"], [[why, n] for why, n in stats["dropped"].items()]),
        code_block(
            f'from datasets import load_dataset\n\nstories = load_dataset("{repo}", split="train")',
            "python",
        ),
    )


def tokenizer_card(
    recipe: Recipe, source: Facts, stats: Facts, repo: str, *, has_json: bool = True
) -> str:
    """Only a repo with a tokenizer.json loads with `AutoTokenizer`."""
    rows = [[k, v] for k, v in stats.items() if k not in ("eos_token", "placeholders")]
    rows += [[f"`<{kind}_n>` tokens", n] for kind, n in stats.get("placeholders", {}).items() if n]
    usage = (
        "from transformers import AutoTokenizer\n\n"
        f'tokenizer = AutoTokenizer.from_pretrained("{repo}")'
        if has_json
        else f'from topk_assets import Tokenizer\n\ntokenizer = Tokenizer("{repo}")'
    )
    return _card(
        f"{recipe.name}-tokenizer",
        {"library_name": "transformers" if has_json else "topk_assets"},
        source,
        settings_through(recipe, "tokenizer"),
        f"The tokenizer of the {recipe.name} stories.",
        table(["Measure", "Value"], rows),
        code_block(usage, "python"),
    )


def blocks_card(recipe: Recipe, source: Facts, metas: Mapping[str, Facts], repo: str) -> str:
    """`metas` has the meta.json of every config in the repo; the first is the default."""
    configs = [
        _config(name, name, [split for split in SPLITS if meta["splits"][split]["blocks"]])
        for name, meta in metas.items()
    ]
    configs[0]["default"] = True
    rows = [
        [name, *(int(meta["splits"][split][n]) for split in SPLITS for n in ("tokens", "blocks"))]
        for name, meta in metas.items()
    ]
    pins = "\n".join(
        f"{name}: stories {meta['dataset']}@{meta['dataset_revision']}, "
        f"tokenizer {meta['tokenizer']}@{meta['tokenizer_revision']}"
        for name, meta in metas.items()
    )
    return _card(
        f"{recipe.name}-tokenized",
        {"configs": configs},
        source,
        settings_through(recipe, "blocks"),
        "Training blocks in the column `input_ids`, one config for each length. Each story is "
        "followed by the end token, and the train blocks are shuffled once."
        + _OF_SENTENCES
        * bool(recipe.perturbations or recipe.reads_ids),
        table(["Config", "Train tokens", "Blocks", "Validation tokens", "Blocks"], rows),
        "Each config has its own copy of the tokenizer, and its `meta.json` pins what made it. "
        "One that the recipe below does not list comes from an earlier build.",
        code_block(pins),
        code_block(
            "from datasets import load_dataset\n\n"
            f'blocks = load_dataset("{repo}", "{next(iter(metas))}", split="train")',
            "python",
        ),
    )


def _card(title: str, header: dict[str, Any], source: Facts, settings: Facts, *body: str) -> str:
    licence = source["license"]
    header = ({"license": licence} if licence else {}) | header
    origin = (
        f"Built by topk_assets from {code_span(source['source'])} at revision "
        f"{code_span(source['revision'])}. "
        + (f"Its licence is {code_span(licence)}." if licence else "It states no licence.")
    )
    recipe = code_block(yaml.safe_dump(dict(settings), sort_keys=False), "yaml")
    parts = [f"# {title}", *body, "## Source and recipe", origin, recipe]
    return f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n\n" + "\n\n".join(parts) + "\n"


def _config(name: str, folder: str, splits: list[str]) -> dict[str, Any]:
    files = [{"split": split, "path": f"{folder}/{split}-*.parquet"} for split in splits]
    return {"config_name": name, "data_files": files}


def table(head: list[str], rows: list[list[Any]]) -> str:
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    lines = [head, ["---", *["--:"] * (len(head) - 1)], *cells]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
