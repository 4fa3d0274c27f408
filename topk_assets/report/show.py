"""A few stories of a build, kept or dropped, from the start of its files, with edits marked."""

import difflib
import re
import textwrap
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import pyarrow.parquet as pq
import pydantic

from topk_assets.engine.errors import TopkError, explain_unreadable
from topk_assets.engine.manifest import read_json, read_json_lines
from topk_assets.engine.markdown import code_block
from topk_assets.engine.store import STUDY
from topk_assets.engine.story_files import SPLITS
from topk_assets.publish.cards import rewriting_of
from topk_assets.recipe.parsing import nearest
from topk_assets.sources.source import table_name, trace_story
from topk_assets.stories.api import check, rewrite
from topk_assets.stories.documents import EXAMPLES, FOLDER
from topk_assets.stories.retelling.verdicts import FAILURES
from topk_assets.vocabulary.lexicon import LEXICON_FILE

Story = dict[str, Any]

FAILED_RETELLINGS = f"{FOLDER}/retellings.jsonl"

_CANDIDATES = 32
_CHARACTERS = 1200
_AGAIN = "Build the folder again."
_REASONS_IN_WORDS = (
    "too_many_unk",
    "no_passage",
    "too_many_placeholders",
    "invalid",
    "placeholder",
)


class _Stats(pydantic.BaseModel):
    dropped: dict[str, int]
    retellings: dict[str, Any] = {}


class _Dropped(pydantic.BaseModel):
    reason: str
    id: int
    text: Annotated[str, pydantic.Field(min_length=0)]  # a constraint refuses lone surrogates
    symbols: str
    reply: str | None = None  # of a retelling that failed
    strays: list[str] = []


def kept_stories(folder: Path, count: int) -> list[Story]:
    def every() -> Iterator[tuple[Path, Story]]:
        for path in (p for split in SPLITS for p in sorted(folder.glob(f"data/{split}-*.parquet"))):
            with explain_unreadable(path, _AGAIN), pq.ParquetFile(path) as file:
                for batch in file.iter_batches(min(count, 1024)):
                    yield from ((path, row) for row in batch.to_pylist())

    _drop_counts(folder)  # it refuses a folder that is no build
    return [
        {"file": f"data/{path.name}", **row, **_place_in_source(folder, path, row["id"])}
        for path, row in islice(every(), count)
    ]


def dropped_stories(folder: Path, count: int, reason: str | None) -> tuple[list[Story], str | None]:
    """The stories, and a remark if the build dropped more than it has noted."""
    totals = _drop_counts(folder)
    if reason and reason not in totals:
        raise TopkError(f"--reason {reason} is no reason of this build. {nearest(reason, totals)}")

    def every() -> Iterator[Story]:
        files = (folder / FOLDER).glob("*.jsonl")
        for path in sorted(files, key=lambda path: (path != folder / FAILED_RETELLINGS, path)):
            for row in read_json_lines(path, _Dropped, _AGAIN):
                if reason in (None, row.reason):
                    yield {"file": f"{FOLDER}/{path.name}", **row.model_dump(exclude_unset=True)}

    stories = [_with_blame(folder, story) for story in islice(every(), count)]
    total, remark = totals[reason] if reason else sum(totals.values()), None
    if not total:
        remark = f"No story was dropped{f' as {reason}' if reason else ''}."
    elif not (folder / FOLDER).is_dir():
        raise TopkError(
            f"{folder} has no examples of its {total:,} dropped stories, since it is a download or "
            "is from release 1. Build it again."
        )
    elif len(stories) < min(count, total):
        remark = f"{total:,} were dropped. A build notes {EXAMPLES} of each reason in each shard."
    return stories, remark


def _place_in_source(folder: Path, stories: Path, id: int) -> Story:
    """Its file and row in the source, if the folder has the table of those."""
    split, _, key = stories.stem.partition("-")
    source = key.rsplit("-", 1)[:-1]  # a mix's files are named for their source
    folder = folder.parent if (folder.parent / STUDY).exists() else folder  # arms share the table
    if not (folder / table_name(*source)).exists():
        return {}
    file, row = trace_story(folder, id, split, *source)
    return {"source_file": file, "source_row": row}


def _with_blame(folder: Path, story: Story) -> Story:
    blame, lexicon = [*story.pop("symbols"), *story.pop("strays", ())], folder / LEXICON_FILE
    if story["reason"] in _REASONS_IN_WORDS:
        options = rewriting_of(folder)
        again = rewrite(story["text"], lexicon, **options)
        hidden = "<" if story["reason"] == "placeholder" else "<UNK_"
        blame = [edit.old for edit in again.edits if hidden in edit.new]
        if story["reason"] == "invalid":
            blame = [each.text for each in check(again.text, lexicon, rules=options["rules"])]
    return story | {"blame": blame}


def _drop_counts(folder: Path) -> dict[str, int]:
    if (folder / STUDY).exists():
        arms = ", ".join(sorted(path.parent.name for path in folder.glob("*/stats.json")))
        raise TopkError(f"{folder} is a study. Give the folder of one of its arms: {arms}.")
    stats = _stats(folder)
    return stats.dropped | {
        why: stats.retellings.get(why, 0) for why in FAILURES if stats.retellings
    }


def _stats(folder: Path) -> _Stats:
    return read_json(folder / "stats.json", _Stats, "Give the `out` folder of a build.")


def about_retellings(folder: Path) -> str | None:
    facts = _stats(folder).retellings
    with explain_unreadable(folder / "stats.json", _AGAIN):
        return (
            (
                "{model} retold {stories:,} of these stories. It was sent {sent:,} in {requests:,} "
                "requests, of {prompt_tokens:,} tokens in and {completion_tokens:,} out."
            ).format_map(facts)
            if facts
            else None
        )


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
    old_words, new_words = [word.rstrip() for word in before], [word.rstrip() for word in after]
    matcher = difflib.SequenceMatcher(None, old_words, new_words, autojunk=False)
    marked = ""
    for kind, low, high, new_low, new_high in matcher.get_opcodes():
        old, new = "".join(before[low:high]), "".join(after[new_low:new_high])
        if len(marked) > most:
            break
        space = old[len(old.rstrip()) :]
        marked += old if kind == "equal" else f"[{old.strip()} → {new.strip()}]{space}"
    return marked if len(original) <= most else f"{marked[:most]}…"


def wrapped(text: str) -> str:
    """In a code block a story stays text, but the UI does not wrap its lines."""
    return code_block("\n".join(textwrap.fill(line, 80) for line in text.splitlines()))
