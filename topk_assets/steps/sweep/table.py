"""A sweep as a table, for the terminal and for the UI."""

from collections.abc import Sequence
from typing import Any

from topk_assets.text.markdown import aligned

Row = dict[str, Any]  # of sweep.json


def as_lines(rows: Sequence[Row]) -> list[str]:
    return [_caption(rows[0]), *aligned(_cells(rows))]


def as_markdown(rows: Sequence[Row]) -> str:
    head, *body = _cells(rows)
    head = [title.replace("<UNK>", "`<UNK>`") for title in head]
    lines = (f"| {' | '.join(line)} |" for line in (head, ["--:"] * len(head), *body))
    return "\n".join([_caption(rows[0]), "", *lines])


def _caption(row: Row) -> str:
    read = f"all {row['read']:,} stories"
    if row["sampled"]:
        read = f"a random sample of {row['read']:,} of {row['source_stories']:,} stories"
    mean = row["source_mean_words"]
    return f"Counted on {read}" + (f", with a mean length of {mean:,.0f} words." if mean else ".")


def _cells(rows: Sequence[Row]) -> list[list[str]]:
    usual = {"substitute": "none", "keep": "stories"}
    varied = [key for key in usual if any(row[key] != usual[key] for row in rows)]
    shown = [{key: row[key] for key in varied} | _show(row) for row in rows]
    return [list(shown[0]), *(list(each.values()) for each in shown)]


def _show(row: Row) -> dict[str, str]:
    kept, mean = row["kept"], row["mean_words"]
    return {
        "k": str(row["k"]),
        "max_unk": str(row["max_unk"]),
        "kept": f"{kept:,}",
        "share": f"{kept / row['read']:.1%}",
        **({"estimate for all": f"{row['estimated_kept']:,}"} if row["sampled"] else {}),
        "words": f"{row['words']:,}",
        "of all": f"{row['words_share'] or 0:.1%}",
        "placeholders": f"{row['placeholders']:,}",
        "<UNK>": f"{row['unk_share']:.2%}" if kept else "-",
        "coverage": f"{row['coverage']:.1%}",
        "length": f"{mean:,.0f}" if kept else "-",
        "vs source": f"{mean / row['source_mean_words']:.2f}x" if kept else "-",
    }
