"""The validation files: what the shards held out, less the drawn rows that are also in training.

Only all the training files together can tell which those are. Dropping them here leaves every
shard as it is, so a source that grows still rebuilds only its new shards.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from topk_assets.graph import Build, Check, Step
from topk_assets.recipe import Recipe
from topk_assets.selection.draw import NOT_IN_EVERY_ARM
from topk_assets.selection.drops import Drops
from topk_assets.selection.leaks import IN_TRAINING, NEAR_TRAINING, Leaks, StoryFile, find_leaks
from topk_assets.selection.parking import HELD_BACK, SIGNED, words_in
from topk_assets.selection.similar import library_version
from topk_assets.store import Draft, seal
from topk_assets.text.columns import Array
from topk_assets.text.story_files import StoryWriter, schema_of
from topk_assets.vocabulary.rewriter import KEPT

if TYPE_CHECKING:
    from topk_assets.steps.stories import StoryFiles

LEAK_FIGURES = "shared_texts", "validation_with_near_copy"
_ALLOWED = (
    "The validation loss will look better than it is. "
    "Set `clean.decontaminate: true` (--decontaminate) to drop the copies from training."
)


def leak_checks(recipe: Recipe) -> tuple[Check, Check]:
    blocking, advice = not recipe.allows_leaks, _ALLOWED if recipe.allows_leaks else ""
    return (
        Check(
            "splits_disjoint",
            "No rewritten text is in both train and validation.",
            ("shared_texts", "validation_stories"),
            lambda facts: facts["shared_texts"] == 0,
            blocking,
            advice,
        ),
        Check(
            "no_near_copies",
            "No validation story has a near copy in training.",
            ("validation_with_near_copy", "validation_stories"),
            lambda facts: facts["validation_with_near_copy"] == 0,
            blocking,
            advice,
        ),
    )


class _Task(NamedTuple):
    held_back: Path
    leaks: Leaks
    drops_leaks: bool
    lost: Sequence[int]


class Validation(Step):
    """Its fact `changes` says, by the name of each of its inputs, how their counts change."""

    name = "stories-validation"
    group = "corpus"

    def __init__(self, recipe: Recipe, parts: Sequence["StoryFiles"]) -> None:
        self.recipe, self.inputs, self.place = recipe, parts, parts[0].place
        self.parts, self.checks = parts, leak_checks(recipe)
        self.settings = recipe.allows_leaks, library_version()

    def lost(self, build: Build) -> Sequence[int]:
        """In a study, the stories that have leaked in any arm."""
        return []

    def content(self, build: Build) -> object:
        return self.lost(build)

    def make(self, build: Build) -> Draft:
        owners = {path: part for part in self.parts for path in build.files([part])}
        tasks, folder, lost = [], build.store.scratch(), self.lost(build)
        for path, leaks in leaks_in(build, owners).items():
            is_named = owners[path].source.spec.has_own_validation
            tasks.append(_Task(path, leaks, not (is_named or self.recipe.allows_leaks), lost))
        written = build.workers.map(partial(_write, folder), tasks)
        figures, changes = Counter[str](), dict[str, Counter[str]]()
        for task, (own, change) in zip(tasks, written, strict=True):
            figures.update(own)
            if change:
                changes.setdefault(owners[task.held_back].name, Counter()).update(change)
        facts: dict[str, Any] = {name: dict(sorted(each.items())) for name, each in changes.items()}
        return seal(folder, {**figures, "changes": facts})


def leaks_in(build: Build, files: Iterable[Path]) -> Mapping[Path, Leaks]:
    """By file of held-back stories. `files` are all those of the steps that made stories."""
    files = [*files]
    signed = {path.stem: path for path in files if path.suffix == SIGNED}
    train = [path for path in files if path.parent.name == "data"]
    held_back = [path for path in files if path.suffix == HELD_BACK]
    found = find_leaks(
        build.workers,
        build.store.scratch(),
        [StoryFile(path, signed.get(path.stem)) for path in train],
        [StoryFile(path, signed.get(path.stem)) for path in held_back],
    )
    return dict(zip(held_back, found, strict=True))


def lost_stories(held_back: Path, leaks: Leaks) -> list[int]:
    """The ids of those that have no row left."""
    ids = _ids_in(held_back)
    return [*map(int, np.setdiff1d(ids, ids[~(leaks.is_equal | leaks.is_near)]))]


def _write(folder: Path, task: _Task) -> tuple[dict[str, int], Counter[str]]:
    """Returns the figures of the checks, and the change in the counts."""
    ids, leaks = _ids_in(task.held_back), task.leaks
    reasons = np.full(len(ids), KEPT, object)
    reasons[np.isin(ids, task.lost)] = NOT_IN_EVERY_ARM
    if task.drops_leaks:
        reasons[leaks.is_equal] = IN_TRAINING
        reasons[leaks.is_near] = NEAR_TRAINING
    is_kept, dropped, done = reasons == KEPT, list[pa.RecordBatch](), 0
    schema = schema_of(passages="part" in pq.read_schema(task.held_back).names)
    with StoryWriter(folder / "data" / f"{task.held_back.stem}.parquet", schema) as writer:
        for stories in _batches(task.held_back):
            stays, done = is_kept[done : done + len(stories)], done + len(stories)
            writer.write(stories.filter(stays))
            dropped.append(stories.filter(~stays))
    figures = {
        "validation_stories": int(is_kept.sum()),
        "shared_texts": int(leaks.is_equal[is_kept].sum()),
        "validation_with_near_copy": len(np.unique(ids[is_kept & leaks.is_near])),
    }
    if is_kept.all():
        return figures, Counter()
    change, drops = _account(pa.concat_batches(dropped), reasons[~is_kept], ids[is_kept])
    drops.write(folder, task.held_back.stem.removeprefix("validation-") + "-validation")
    return figures, change


def _account(rows: pa.RecordBatch, reasons: Array, left: Array) -> tuple[Counter[str], Drops]:
    """`left` are the ids of the rows that stay. A story is dropped only if none of its does."""
    ids, change, drops = np.asarray(rows["id"]), Counter[str](), Drops()
    is_lost, is_first = ~np.isin(ids, left), np.diff(ids, prepend=-1) != 0
    change.subtract(words_in(rows, is_rewritten=not rows["original"].null_count))
    change.subtract(dict.fromkeys(("kept", "kept_validation"), int((is_lost & is_first).sum())))
    change.update(f"dropped_{why}" for why in reasons[is_lost & is_first])
    if "part" in rows.schema.names:
        leaning = int(np.asarray(rows["leans"]).sum())
        change.subtract({"passages_validation": len(rows), "passages_leaning": leaning})
        change.update(f"passages_dropped_{why}" for why in reasons[~is_lost])
    texts = pc.coalesce(rows["original"], rows["text"])
    for why in set(reasons[is_lost & is_first]):
        mine = is_lost & is_first & (reasons == why)
        drops.note(why, ids[mine].tolist(), texts.filter(mine))
    return change, drops


def _ids_in(path: Path) -> Array:
    with pq.ParquetFile(path) as file:
        return np.asarray(file.read(["id"], use_threads=False)["id"])


def _batches(path: Path) -> Iterator[pa.RecordBatch]:
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            yield from file.read_row_group(group, use_threads=False).to_batches()
