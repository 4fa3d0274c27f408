"""The arms of a study side by side, as lines for a terminal and as Markdown."""

from collections.abc import Mapping
from typing import Any

from topk_assets.engine.markdown import aligned, table

Study = Mapping[str, Any]  # as study.json has it


def cells(study: Study) -> list[list[str]]:
    """The head, then a row for each arm."""
    rows = [
        {
            "arm": arm["name"],
            "stories": f"{arm['train']['stories']:,}",
            "tokens": f"{arm['train']['tokens']:,}",
            **{f"blocks{n}": f"{count:,}" for n, count in arm["train"]["blocks"].items()},
            "held out": f"{arm['validation']['stories']:,}",
            "placeholders": f"{arm['placeholder_share']:.1%}",
            "length": f"{arm['mean_words']:,.0f}",
            "skew": f"{arm['skew']['word_distance']:.1%}",
        }
        for arm in study["arms"]
    ]
    return [list(rows[0])] + [list(row.values()) for row in rows]


def as_lines(study: Study) -> list[str]:
    return aligned(cells(study))


def as_markdown(study: Study) -> str:
    head, *rows = cells(study)
    return table(head, rows)
