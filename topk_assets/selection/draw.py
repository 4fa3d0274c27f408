"""A random draw of a source's rows, for the arms of a study."""

from dataclasses import dataclass

import numpy as np

from topk_assets.selection.documents import Documents
from topk_assets.text.columns import Array

NOT_DRAWN, NOT_IN_EVERY_ARM = "not_drawn", "not_in_every_arm"
DRAW_REASONS = {
    NOT_DRAWN: "The study needed fewer stories, and its random draw passed this one over.",
    NOT_IN_EVERY_ARM: "Another arm of the study lacks it, and all must have it or none.",
}


@dataclass(frozen=True)
class Draw:
    share: float = 1  # of the training rows: those whose lot is below this
    only: Array | None = None  # if it is given, the ids of all the rows that are wanted

    def narrow(self, documents: Documents, first_id: int) -> Documents:
        ids = first_id + np.flatnonzero(documents.is_kept)
        if self.only is not None:
            return documents.dropping(NOT_IN_EVERY_ARM, ~np.isin(ids, self.only))
        is_training = ~documents.held_out[documents.is_kept]
        return documents.dropping(NOT_DRAWN, is_training & (lots_of(ids) >= self.share))


def lots_of(ids: Array) -> Array:
    """For each id a number from 0 to 1, by SplitMix64, which shows no trace of its position."""
    mixed = (ids.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray(((mixed ^ mixed >> np.uint64(31)) >> np.uint64(11)) / 2**53)
