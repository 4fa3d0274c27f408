"""Finds where a rewrite broke a story's English or changed what it claims.

    python -m benchmarks.damage OUT_DIR [OUT_DIR ...] [--show N]

The detectors see only the original and the result, so they judge any rule set alike.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.damage_alignment import Alignment, Token, align
from benchmarks.damage_cut import Cut
from benchmarks.damage_deletions import judge_cut
from benchmarks.damage_replacements import judge_pair

_CONTEXT = 6


@dataclass(frozen=True)
class Damage:
    kind: str
    before: str
    after: str


def find_damage(original: str, text: str) -> list[Damage]:
    """The faults that `text` has and `original` had not, in reading order."""
    if original == text:
        return []
    story = align(original, text)
    return [
        Damage(kind, _snippet(story.old, i), _snippet(story.new, j))
        for i, j, kind in sorted(_faults(story))
    ]


def _faults(story: Alignment) -> Iterator[tuple[int, int, str]]:
    joints = set()
    for deleted, inserted in story.gaps():
        joints.add(inserted.stop)
        kinds = ["inserted text"] if inserted else judge_cut(Cut(story, deleted, inserted.stop))
        yield from ((deleted.start, inserted.start, kind) for kind in kinds)
    for i, j in story.pairs:
        yield from ((i, j, kind) for kind in judge_pair(story, i, j))
        if j not in joints and _is_respaced(story.old[i], story.new[j]):
            yield i, j, "spacing"


def _is_respaced(old: Token, new: Token) -> bool:
    """Tidying the original's spaces is no damage; adding some or joining two words is."""
    return len(new.gap) > len(old.gap) or (bool(old.gap) and not new.gap and new.is_word)


def _snippet(tokens: list[Token], at: int) -> str:
    near = tokens[max(at - _CONTEXT, 0) : at + _CONTEXT]
    return "".join(token.gap + token.text for token in near).strip()


def read_stories(folder: Path) -> Iterator[tuple[str, str]]:
    """The original and the text of each story that a build kept."""
    files = sorted((folder / "data").glob("*.parquet"))
    if not files:
        raise SystemExit(f"{folder} has no data/*.parquet. Give the folder that a build wrote.")
    for file in files:
        try:
            table = pq.ParquetFile(file)
        except pa.ArrowInvalid as error:
            raise SystemExit(f"{file} is not Parquet ({error}). Build it again.") from error
        if missing := {"original", "text"} - set(table.schema_arrow.names):
            raise SystemExit(f"{file} has no column {min(missing)!r}. Give a build's folder.")
        for batch in table.iter_batches(columns=["original", "text"]):
            yield from zip(batch["original"].to_pylist(), batch["text"].to_pylist(), strict=True)


def report(folder: Path, show: int) -> Iterator[str]:
    kept = damaged = 0
    by_kind: dict[str, list[Damage]] = defaultdict(list)
    for original, text in read_stories(folder):
        one_a_kind = {damage.kind: damage for damage in find_damage(original, text)}
        kept += 1
        damaged += bool(one_a_kind)
        for kind, damage in one_a_kind.items():
            by_kind[kind].append(damage)

    def row(label: str, stories: int) -> str:
        return f"  {label:<30}{stories:>8,}{stories / max(kept, 1):>9.2%}"

    yield f"{folder}: {kept:,} kept stories"
    for kind, found in sorted(by_kind.items(), key=lambda item: (-len(item[1]), item[0])):
        yield row(kind, len(found))
        for damage in found[:show]:
            yield f"      {damage.before!r} -> {damage.after!r}"
    yield row("any damage", damaged)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Count the stories that a build damaged.")
    parser.add_argument("folders", nargs="+", type=Path, metavar="OUT_DIR")
    parser.add_argument("--show", type=int, default=0, metavar="N", help="examples of each kind")
    options = parser.parse_args(arguments)
    if options.show < 0:
        parser.error("--show takes a count of 0 or more")
    for folder in options.folders:
        print("\n".join(report(folder, options.show)))


if __name__ == "__main__":
    main()
