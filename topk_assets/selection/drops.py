"""What is noted of dropped rows: the symbols to blame, and the first few texts of each reason."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from topk_assets.text.columns import Texts

FOLDER = "dropped"
EXAMPLES = 20  # of each reason, in each shard or each source of a mix
_CHARACTERS = 4000
_SYMBOL = "symbol "
_SYMBOLS_COUNTED, _SYMBOLS_SHOWN = 20, 5


class Example(NamedTuple):
    id: int
    text: str
    symbols: str


@dataclass
class Drops:
    symbols: dict[int, str] = field(default_factory=dict)  # by story id
    examples: dict[str, list[Example]] = field(default_factory=dict)  # by reason

    def note(self, reason: str, ids: list[int], texts: Texts) -> None:
        self.examples[reason] = [
            Example(id, text[:_CHARACTERS], self.symbols.get(id, ""))
            for id, text in zip(ids[:EXAMPLES], texts[:EXAMPLES].to_pylist(), strict=True)
        ]

    def add(self, later: "Drops", *, before: float = math.inf, shift: int = 0) -> None:
        """Those with an id below `before`, which is then moved by `shift`."""
        self.symbols |= {id + shift: each for id, each in later.symbols.items() if id < before}
        for reason, examples in later.examples.items():
            moved = [each._replace(id=each.id + shift) for each in examples if each.id < before]
            self.examples[reason] = [*self.examples.get(reason, ()), *moved][:EXAMPLES]

    def counts(self) -> dict[str, int]:
        """The rows that each of the commonest symbols dropped. A web corpus has thousands."""
        found = Counter(_SYMBOL + each for symbols in self.symbols.values() for each in symbols)
        return {_SYMBOL + each: rows for each, rows in _ranked(found)[:_SYMBOLS_COUNTED]}

    def write(self, folder: Path, key: str) -> None:
        rows = [
            {"reason": reason, **each._asdict()}
            for reason in sorted(self.examples)
            for each in self.examples[reason]
        ]
        if rows:
            (folder / FOLDER).mkdir(exist_ok=True)
            lines = (json.dumps(row) + "\n" for row in sorted(rows, key=lambda row: row["id"]))
            (folder / FOLDER / f"{key}.jsonl").write_text("".join(lines))


def describe_symbols(counts: Mapping[str, Any]) -> str:
    """
    >>> describe_symbols({"symbol #": 2, "symbol \\u200d": 30})
    'U+200D (30), # (2)'
    """
    return ", ".join(
        f"{each if each.isprintable() else f'U+{ord(each):04X}'} ({count:,})"
        for each, count in _ranked(counts)[:_SYMBOLS_SHOWN]
    )


def _ranked(counts: Mapping[str, Any]) -> list[tuple[str, int]]:
    found = [(k.removeprefix(_SYMBOL), n) for k, n in counts.items() if k.startswith(_SYMBOL)]
    return sorted(found, key=lambda pair: (-pair[1], pair[0]))
