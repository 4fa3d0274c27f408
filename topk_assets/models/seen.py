"""Which stories a model trained on, and validation text that none of several models has seen.

A training row is noted as a hash of its final text, and a sketch of its whole story before the
rewrite: the first quarter of its MinHash signature. A sketch is the same under any rules and for
every passage, and mostly the same if the story was edited.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from topk_assets.engine.errors import explain_disk_errors, explain_unreadable
from topk_assets.engine.progress import track_each
from topk_assets.engine.story_files import read_groups, read_story_ids, read_texts, texts_in
from topk_assets.engine.texts import Array, hash_texts
from topk_assets.models.folder import CHECKPOINTS, SEEN_FILE
from topk_assets.stories.copies import SIZE, Similar, read_signatures, sign
from topk_assets.stories.parking import HELD_BACK, LEAK_CHECK, SIGNED

_SKETCH = SIZE // 4
# Above the leak check's, since a sketch is coarser and would doubt stories that the check passed.
_NEAR = 0.75
# `is_whole` is false for a passage that was signed without the rest of its story.
_NOTE = np.dtype([("text", "<u8"), ("sketch", "u1", _SKETCH), ("is_whole", "?")])
_NOTES_A_BATCH = 1 << 16


def seen_in(build_folder: Path) -> Array | None:
    """The notes of a build's training rows. None if it holds only blocks."""
    files = sorted(build_folder.glob("data/train-*.parquet"))
    return _read(track_each(files, "noting the training stories", "files"))[0] if files else None


class Unseen(NamedTuple):
    texts: list[str]
    stories: Array  # for each text the number of its story, which passages share
    left_out: int  # texts that a model trained on, as they are or nearly
    unsure: list[Path]  # the models that may have trained on `texts` even so


def unseen_texts(validation: Sequence[Path], models: Sequence[Path], most: int) -> Unseen:
    """Those with the lowest hashes, so the order of the corpus makes no difference."""
    notes, of_stories = _read(validation)
    known = {model: own for model in models if (own := _notes_of(model)) is not None}
    is_seen = _are_among(notes, known.values())
    unsure = [
        model
        for model in models
        if not (model in known and known[model]["is_whole"].all() and notes["is_whole"].all())
    ]
    texts = (text for path in validation for part in read_texts(path) for text in part.to_pylist())
    rows = zip(of_stories.tolist(), texts, is_seen, strict=True)
    chosen = heapq.nsmallest(most, ((story, text) for story, text, seen in rows if not seen))
    stories = np.unique(np.array([story for story, _ in chosen], np.uint64), return_inverse=True)[1]
    return Unseen([text for _, text in chosen], stories, int(is_seen.sum()), unsure)


def _notes_of(model: Path) -> Array | None:
    """A checkpoint has those of the model that it is in."""
    path = model / SEEN_FILE
    if model.parent.name == CHECKPOINTS and not path.is_file():
        path = model.parent.parent / SEEN_FILE
    if not path.is_file():
        return None
    with explain_unreadable(path, "Delete it, and run the model's `topk train` again."):
        notes = np.lib.format.open_memmap(path, "r")
        if notes.dtype != _NOTE:
            raise ValueError("it holds another kind of array")
        return np.asarray(notes)


def _are_among(notes: Array, of_models: Iterable[Array]) -> Array:
    """With the same text, or with a near copy of its story."""
    sketches, places = np.unique(notes["sketch"], axis=0, return_inverse=True)
    is_same, is_near = np.zeros(len(notes), np.bool_), np.zeros(len(sketches), np.bool_)
    with TemporaryDirectory() as folder, explain_disk_errors(Path(folder)):
        similar = Similar(Path(folder), _NEAR)
        similar.add(_as_signatures(sketches))
        for known in of_models:
            is_same |= np.isin(notes["text"], known["text"])
            batches = np.array_split(known["sketch"], len(known) // _NOTES_A_BATCH + 1)
            is_near[similar.shared().near_any(map(_as_signatures, batches))] = True
    return np.asarray(is_same | is_near[places.ravel()])


def _as_signatures(sketches: Array) -> Array:
    """Repeated, two sketches still agree in the same share of their bytes."""
    return np.tile(sketches, SIZE // _SKETCH)


def _read(files: Iterable[Path]) -> tuple[Array, Array]:
    """Each row's note, and a hash of its whole story's signature."""
    notes, of_stories = [np.zeros(0, _NOTE)], [np.zeros(0, np.uint64)]
    for path in files:
        with explain_unreadable(path, "Build the folder again."):
            for table, signatures, is_whole in _signed_groups(path):
                own = np.zeros(len(table), _NOTE)
                own["text"] = hash_texts(texts_in(table, "text"))[:, 0]
                own["sketch"], own["is_whole"] = signatures[:, :_SKETCH], is_whole
                notes.append(own)
                of_stories.append(np.fromiter(map(xxhash.xxh3_64_intdigest, signatures), np.uint64))
    return np.concatenate(notes), np.concatenate(of_stories)


def _signed_groups(path: Path) -> Iterator[tuple[pa.Table, Array, bool]]:
    """A file of passages lacks the whole stories, so the leak check keeps their signatures."""
    signed = path.parent.parent / LEAK_CHECK / f"{path.stem}{SIGNED}"
    if signed.is_file():
        held_back = signed.with_suffix(HELD_BACK)  # validation, before its leaks were dropped
        ids = np.unique(read_story_ids(held_back if held_back.is_file() else path))
        signatures = read_signatures(signed)
        for table in read_groups(path, ["id", "text"]):
            yield table, signatures[np.searchsorted(ids, table["id"])], True
    else:
        for table in read_groups(path):
            stories = pc.coalesce(texts_in(table, "original"), texts_in(table, "text"))
            yield table, sign(stories), "part" not in table.column_names
