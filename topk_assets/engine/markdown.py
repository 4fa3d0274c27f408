"""Markdown in which users' text stays text."""

import base64
import re
from typing import Any


def code_span(text: str) -> str:
    """Markdown that shows `text` as it is, on one line.

    >>> code_span("a`b")
    '`` a`b ``'
    """
    text = " ".join(text.splitlines())
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def code_cell(text: str) -> str:
    """The same in a table, where a | would end the cell."""
    return code_span(text).replace("|", r"\|")


def code_block(text: str, language: str = "text") -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def png(description: str, image: bytes) -> str:
    return f"![{description}](data:image/png;base64,{base64.b64encode(image).decode()})"


def table(head: list[str], rows: list[list[Any]]) -> str:
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    lines = [head, ["---", *["--:"] * (len(head) - 1)], *cells]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def aligned(rows: list[list[str]]) -> list[str]:
    """The same for a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, row, widths)) for row in rows]


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
