"""Try several caps on <UNK>s at the cost of one rewrite.

A cap decides only what stays, never how it is rewritten. There is no such short cut for k: the
rules around a word depend on whether its neighbours are allowed.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topk_assets.text.columns import Array, Texts
from topk_assets.vocabulary.rewriter import VERDICTS, Rewriter

_KEPT, _TOO_MANY_UNK, _INVALID = map(VERDICTS.index, ("kept", "too_many_unk", "invalid"))


class Trial(NamedTuple):
    """As `Rewriter.keep` gives them."""

    verdicts: Array
    stories: pa.RecordBatch
    rows: Array


def try_caps(rewriter: Rewriter, texts: Texts, caps: Sequence[int]) -> Iterator[Trial]:
    """The rewriter's own cap is the largest of them."""
    if (spec := rewriter.rules.spec).keep != "stories":
        plan = rewriter.plan(texts)
        for cap in caps:
            cut = rewriter.cut(plan, spec.model_copy(update={"max_unk": cap}))
            yield Trial(cut.verdicts, cut.stories, cut.rows)
        return
    widest = rewriter.rewrite(texts)
    passed = (widest.verdicts == _KEPT) | (widest.verdicts == _INVALID)
    for cap in caps:
        verdicts = np.where(passed & (widest.charged > cap), _TOO_MANY_UNK, widest.verdicts)
        stays = verdicts[widest.rows] == _KEPT
        yield Trial(verdicts, widest.stories.filter(stays), widest.rows[stays])
