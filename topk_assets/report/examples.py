"""A few stories with their edits marked, cheaply enough to show for every shard."""

import difflib
import re
import textwrap
from pathlib import Path

import pyarrow.parquet as pq

from topk_assets.text.markdown import code_block

_CANDIDATES = 32
_CHARACTERS = 1200


def marked_examples(stories: Path) -> str:
    """Markdown: of the file's first stories, the least edited, the most, and one between."""
    with pq.ParquetFile(stories, pre_buffer=False) as file:
        columns = ["id", "original", "text", "n_oov"]
        batch = next(file.iter_batches(_CANDIDATES, columns=columns, use_threads=False), None)
    if not batch:
        return "No story was kept."
    rows = sorted(batch.to_pylist(), key=lambda row: row["n_oov"])
    shown = []
    for row in (rows[n] for n in sorted({0, len(rows) // 2, len(rows) - 1})):
        marked = mark_edits(row["original"] or row["text"], row["text"])
        shown += [f"**Story {row['id']}**", wrapped(marked)]
    return "\n\n".join(["An edit is shown as `[before → after]`.", *shown])


def mark_edits(original: str, text: str, most: int = _CHARACTERS) -> str:
    """
    >>> mark_edits("A shiny owl sat.", "A <UNK_1> sat.")
    'A [shiny owl → <UNK_1>] sat.'
    """
    before, after = (
        re.findall(r"(?:<\w+>|\w[\w'-]*|\S)\s*", each[: 2 * most]) for each in (original, text)
    )
    matcher = difflib.SequenceMatcher(
        None, [*map(str.rstrip, before)], [*map(str.rstrip, after)], autojunk=False
    )
    marked = ""
    for kind, low, high, new_low, new_high in matcher.get_opcodes():
        old, new = "".join(before[low:high]), "".join(after[new_low:new_high])
        if len(marked) > most:
            break
        marked += (
            old if kind == "equal" else f"[{old.strip()} → {new.strip()}]{old[len(old.rstrip()) :]}"
        )
    return marked if len(original) <= most else f"{marked[:most]}…"


def wrapped(text: str) -> str:
    """In a code block a story stays text, but the UI does not wrap its lines."""
    return code_block("\n".join(textwrap.fill(line, 80) for line in text.splitlines()))
