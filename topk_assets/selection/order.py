"""The choices that depend on the documents before: copies, near copies, and a quota.

Workers judge rows side by side, and describe each by a hash, a signature and a size. One process
shows those to `InOrder`, in reading order, so the result does not depend on the number of workers.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from topk_assets.selection.documents import Documents, stories_of
from topk_assets.selection.seen import Seen
from topk_assets.selection.similar import NO_SIGNATURES, Similar, read_signatures
from topk_assets.text.columns import Array, Texts, hash_texts
from topk_assets.vocabulary.rewriter import KEPT

DUPLICATE, NEAR_DUPLICATE = "duplicate", "near_duplicate"
SIGNATURES = "signatures"  # the folder, beside `data`

Measure = Callable[[Texts], Array]


@dataclass(frozen=True)
class Candidates:
    """Documents without their text. Each array but the last has one entry a row."""

    reasons: Array
    held_out: Array
    hashes: Array  # 0 for a dropped row, or if copies are kept
    sizes: Array  # what a row counts toward a quota: 0 if it is dropped or held out
    parts: Array  # as in `Documents`
    signatures: Array  # a line for each story, or none at all

    @classmethod
    def of(cls, documents: Documents, *, hashed: bool, measure: Measure | None = None) -> Self:
        count, is_kept = len(documents.reasons), documents.is_kept
        hashes, sizes = np.zeros((count, 2), np.uint64), np.zeros(count, np.int64)
        if hashed:
            hashes[is_kept] = hash_texts(documents.texts)
        if measure:
            sizes[is_kept] = measure(documents.texts)
        sizes *= ~documents.held_out
        signatures = NO_SIGNATURES if documents.signatures is None else documents.signatures
        reasons, held_out, parts = documents.reasons, documents.held_out, documents.parts
        return cls(reasons, held_out, hashes, sizes, parts, signatures)

    @classmethod
    def joined(cls, batches: Sequence["Candidates"]) -> Self:
        empty = Candidates(
            reasons=np.zeros(0, object),
            held_out=np.zeros(0, bool),
            hashes=np.zeros((0, 2), np.uint64),
            sizes=np.zeros(0, int),
            parts=np.zeros(0, int),
            signatures=NO_SIGNATURES,
        )
        columns = zip(*(vars(each).values() for each in (empty, *batches)), strict=True)
        return cls(*map(np.concatenate, columns))


class Choice(NamedTuple):
    reasons: Array  # of the rows that were reached, which are all unless a quota or cap ended it
    size: int  # of the rows kept


class InOrder:
    """`Judge.in_order` makes the right one for a judge.

    Near copies go first, and whole stories at a time. Then go the copies among the rows left.
    """

    def __init__(
        self, scratch: Callable[[], Path], *, deduplicate: bool, near: float | None = None
    ) -> None:
        self.deduplicates = deduplicate
        self._seen = Seen(scratch()) if deduplicate else None
        self._similar = Similar(scratch(), near) if near else None
        self._saved = 0  # signatures

    def save_signatures(self, folder: Path, key: str) -> None:
        """Those chosen since the last call. Story files lack the whole text of a cut story."""
        if self._similar:
            (folder / SIGNATURES).mkdir(exist_ok=True)
            latest = self._similar.since(self._saved)
            (folder / SIGNATURES / f"{key}.bin").write_bytes(latest.ravel().data)
            self._saved = self._similar.count

    def remember_signatures(self, files: Iterable[Path]) -> None:
        """Those that an earlier build or step saved."""
        if self._similar:
            for path in files:
                self._similar.add(read_signatures(path))
            self._saved = self._similar.count

    def remember(self, hashes: Array) -> None:
        """Of documents that come earlier, and were chosen by an earlier build or step."""
        if self._seen:
            self._seen.add(hashes)

    def choose(
        self, candidates: Candidates, *, quota: float = math.inf, cap: float = math.inf
    ) -> Choice:
        """A cap is never passed. A quota is reached, so passed by less than one document."""
        reasons = candidates.reasons.copy()
        is_kept = reasons == KEPT
        if self._similar:
            story = stories_of(candidates.parts)
            stories = np.unique(story[is_kept])
            is_near = self._similar.add_unless_near(candidates.signatures[stories])
            copies = np.flatnonzero(is_kept & np.isin(story, stories[is_near]))
            reasons[copies], is_kept[copies] = NEAR_DUPLICATE, False
        if self._seen:
            copies = np.flatnonzero(is_kept)[self._seen.find_copies(candidates.hashes[is_kept])]
            reasons[copies], is_kept[copies] = DUPLICATE, False
        running = np.cumsum(candidates.sizes * is_kept)
        under_cap = int(np.searchsorted(running, cap, side="right"))
        rows = min(under_cap, int(np.searchsorted(running, quota)) + 1)
        if self._seen:
            self._seen.add(candidates.hashes[:rows][is_kept[:rows]])
        if self._similar:
            self._similar.take_back(int((~np.isin(stories[~is_near], story[:rows])).sum()))
        return Choice(reasons[:rows], int(running[rows - 1]) if rows else 0)
