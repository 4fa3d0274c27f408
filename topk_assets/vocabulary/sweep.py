"""One rewrite at the largest cap on <UNK>s gives the verdicts of every smaller cap.

A cap decides only whether a story stays, never how it is rewritten. There is no such short cut
for k: the rules around a word depend on whether its neighbours are allowed.
"""

import numpy as np

from topk_assets.text.columns import Array, Texts, hash_texts
from topk_assets.vocabulary.rewriter import VERDICTS, Rewriter

# What became of one story under one lexicon. Only a kept one has `unks` and a `hash`.
TRIAL = np.dtype(
    [("verdict", np.int16), ("charged", np.int32), ("unks", np.int32), ("hash", np.uint64, 2)]
)
_KEPT, _TOO_MANY_UNK, _INVALID = map(VERDICTS.index, ("kept", "too_many_unk", "invalid"))


def try_stories(rewriter: Rewriter, texts: Texts, *, hashed: bool) -> Array:
    """A TRIAL for each text."""
    rewritten, trials = rewriter.rewrite(texts), np.zeros(len(texts), TRIAL)
    trials["verdict"], trials["charged"] = rewritten.verdicts, rewritten.charged
    kept = rewritten.verdicts == _KEPT
    trials["unks"][kept] = rewritten.stories["n_unk"]
    if hashed:
        trials["hash"][kept] = hash_texts(rewritten.stories["text"])
    return trials


def verdicts_at(trials: Array, max_unk: int) -> Array:
    """What a rewriter with this cap would say. It must not be above the one that was tried."""
    verdicts = trials["verdict"]
    passed_the_cap = (verdicts == _KEPT) | (verdicts == _INVALID)
    return np.where(passed_the_cap & (trials["charged"] > max_unk), _TOO_MANY_UNK, verdicts)
