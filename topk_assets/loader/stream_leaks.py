"""What keeps exact copies of validation documents out of a stream's training split.

Where a text's hash decides its split, its copies share that split. So this is needed only if a
source names its validation rows. Those stay whole, and training gives way.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from topk_assets.loader.stream_source import StreamSource
from topk_assets.selection.documents import Documents
from topk_assets.selection.judge import Judge
from topk_assets.text.columns import Array, hash_texts
from topk_assets.text.split import in_validation

IN_VALIDATION, MAY_BE_IN_VALIDATION = "in_validation", "may_be_in_validation"


@dataclass(frozen=True)
class HeldOut:
    hashes: bytes  # of the named validation documents: sorted, 8 bytes each
    val_frac: float  # of a mix's other sources. What they hold out is unknown until they are read.

    @classmethod
    def read(cls, sources: Sequence[StreamSource], judges: Sequence[Judge]) -> "HeldOut":
        hashes, val_frac = [np.zeros(0, np.uint64)], 0.0
        for source, judge in zip(sources, judges, strict=True):
            if not source.spec.has_own_validation:
                val_frac = judge.val_frac
                continue
            for portion in source.holding_validation(deduplicate=False):
                hashes.append(hash_texts(judge.clean(portion.rows, True).texts)[:, 0])
        return cls(np.unique(np.concatenate(hashes)).tobytes(), val_frac)

    @property
    def reasons(self) -> list[str]:
        return [IN_VALIDATION, MAY_BE_IN_VALIDATION] if self.val_frac else [IN_VALIDATION]

    def kept_from(self, documents: Documents) -> Documents:
        """The documents without the training ones that validation has, or may have."""
        known, own = np.frombuffer(self.hashes, np.uint64), hash_texts(documents.texts)[:, 0]
        is_known = known.searchsorted(own) < known.searchsorted(own, "right")
        documents = documents.dropping(IN_VALIDATION, is_known & _is_training(documents))
        if not self.val_frac:
            return documents
        is_drawn = in_validation(documents.texts, self.val_frac)
        return documents.dropping(MAY_BE_IN_VALIDATION, is_drawn & _is_training(documents))


def _is_training(documents: Documents) -> Array:
    return ~documents.held_out[documents.is_kept]
