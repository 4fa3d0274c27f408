"""Which stories a model trained on, and validation text that none of several models has seen.

A row is known by two hashes: of its final text, and of the signature of its whole story before the
rewrite. The second is the same under any rules, and for every passage of a story.
"""

import heapq
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from topk_assets.engine.errors import TopkError, explain_unreadable
from topk_assets.engine.paths import write_whole
from topk_assets.engine.story_files import read_groups, read_story_ids
from topk_assets.engine.texts import Array, Texts, hash_texts
from topk_assets.stories.copies import read_signatures, sign
from topk_assets.stories.parking import HELD_BACK, LEAK_CHECK, SIGNED

SEEN_FILE = "trained_on.npy"
_UNSIGNED = np.zeros(1, np.uint64)  # stands for the whole stories of passages that lack signatures


class _Rows(NamedTuple):
    texts: Texts
    of_texts: Array
    of_stories: Array
    is_signed: bool


def seen_in(build_folder: Path) -> Array | None:
    """The sorted hashes of a build's training stories. None if it holds only blocks."""
    files = sorted(build_folder.glob("data/train-*.parquet"))
    hashes = [np.zeros(0, np.uint64)]
    for rows in _read(files):
        hashes += [rows.of_texts, rows.of_stories] + ([] if rows.is_signed else [_UNSIGNED])
    return np.unique(np.concatenate(hashes)) if files else None


def save_seen(hashes: Array | None, model_folder: Path) -> None:
    if hashes is not None:
        content = io.BytesIO()  # NumPy's own error would not say that a disk is full
        np.save(content, hashes)
        write_whole(model_folder / SEEN_FILE, content.getvalue())


def write_seen(build_folder: Path, model_folder: Path) -> None:
    save_seen(seen_in(build_folder), model_folder)


class Unseen(NamedTuple):
    texts: list[str]
    stories: Array  # for each text the number of its story, which passages share
    left_out: int  # texts that a model trained on
    unsure: list[Path]  # the models that may have trained on `texts` even so


def unseen_texts(validation: Sequence[Path], models: Sequence[Path], most: int) -> Unseen:
    """Those with the lowest hashes, so the order of the corpus makes no difference."""
    known = {model: _load(model / SEEN_FILE) for model in models if (model / SEEN_FILE).is_file()}
    unsure = {m for m in models if m not in known or _are_in(known[m], _UNSIGNED).all()}
    chosen: list[tuple[int, str]] = []
    left_out = 0
    for rows in _read(validation):
        is_seen = np.zeros(len(rows.texts), np.bool_)
        for hashes in known.values():
            is_seen |= _are_in(hashes, rows.of_texts) | _are_in(hashes, rows.of_stories)
        left_out += int(is_seen.sum())
        texts = rows.texts.filter(~is_seen).to_pylist()
        found = zip(rows.of_stories[~is_seen].tolist(), texts, strict=True)
        chosen = heapq.nsmallest(most, [*chosen, *found])
        if not rows.is_signed:
            unsure.update(models)
    stories = np.unique(np.array([story for story, _ in chosen], np.uint64), return_inverse=True)[1]
    return Unseen([text for _, text in chosen], stories, left_out, sorted(unsure))


def _load(path: Path) -> Array:
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (OSError, ValueError, EOFError) as error:
        raise TopkError(f"Cannot read {path}: {error}\nCopy the model again.") from None


def _are_in(known: Array, hashes: Array) -> Array:
    return np.asarray(np.searchsorted(known, hashes, "right") > np.searchsorted(known, hashes))


def _read(files: Iterable[Path]) -> Iterator[_Rows]:
    for path in files:
        with explain_unreadable(path, "Build the folder again."):
            signed = _signed_stories(path)
            for table in read_groups(path):
                texts = table["text"].combine_chunks().cast(pa.large_string())
                if signed:
                    ids, signatures = signed
                    signatures = signatures[np.searchsorted(ids, table["id"])]
                else:
                    originals = table["original"].cast(pa.large_string()).combine_chunks()
                    signatures = sign(pc.coalesce(originals, texts))
                of_stories = np.fromiter(map(xxhash.xxh3_64_intdigest, signatures), np.uint64)
                is_signed = bool(signed) or "part" not in table.column_names
                yield _Rows(texts, hash_texts(texts)[:, 0], of_stories, is_signed)


def _signed_stories(path: Path) -> tuple[Array, Array] | None:
    """A file of passages lacks the whole stories, so the leak check keeps their signatures."""
    signatures = path.parent.parent / LEAK_CHECK / f"{path.stem}{SIGNED}"
    if not signatures.is_file():
        return None
    held_back = signatures.with_suffix(HELD_BACK)  # validation, before its leaks were dropped
    ids = read_story_ids(held_back if held_back.is_file() else path)
    return np.unique(ids), read_signatures(signatures)
