"""`topk show`: a few stories of a build, kept or dropped. It reads only the start of its files."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import pyarrow.parquet as pq
import pydantic

from topk_assets.api import check, rewrite
from topk_assets.errors import TopkError, explain_unreadable
from topk_assets.hub.cards import rewriting_of
from topk_assets.recipe.problems import nearest
from topk_assets.selection.drops import EXAMPLES, FOLDER
from topk_assets.sources.tracing import table_name, trace_story
from topk_assets.store.json_files import read_json, read_json_lines
from topk_assets.store.verify import STUDY
from topk_assets.text.split import SPLITS
from topk_assets.vocabulary.lexicon import LEXICON_FILE

Story = dict[str, Any]

_AGAIN = "Build the folder again."
_FOR_UNKNOWN_WORDS = ("too_many_unk", "no_passage", "too_many_placeholders")


class _Stats(pydantic.BaseModel):
    dropped: dict[str, int]


class _Dropped(pydantic.BaseModel):
    reason: str
    id: int
    text: Annotated[str, pydantic.Field(min_length=0)]  # a constraint refuses lone surrogates
    symbols: str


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
        for path in sorted((folder / FOLDER).glob("*.jsonl")):
            for row in read_json_lines(path, _Dropped, _AGAIN):
                if reason in (None, row.reason):
                    yield {"file": f"{FOLDER}/{path.name}", **row.model_dump()}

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
    blame, lexicon = [*story.pop("symbols")], folder / LEXICON_FILE
    if story["reason"] in (*_FOR_UNKNOWN_WORDS, "invalid"):
        again = rewrite(story["text"], lexicon, **(options := rewriting_of(folder)))
        blame = [edit.old for edit in again.edits if "<UNK_" in edit.new]
        if story["reason"] == "invalid":
            blame = [each.text for each in check(again.text, lexicon, rules=options["rules"])]
    return story | {"blame": blame}


def _drop_counts(folder: Path) -> dict[str, int]:
    if (folder / STUDY).exists():
        arms = ", ".join(sorted(path.parent.name for path in folder.glob("*/stats.json")))
        raise TopkError(f"{folder} is a study. Give the folder of one of its arms: {arms}.")
    return read_json(folder / "stats.json", _Stats, "Give the `out` folder of a build.").dropped
