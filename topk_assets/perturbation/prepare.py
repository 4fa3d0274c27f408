"""The costly work, done once for a family: split, tag, tokenize and choose the sentences."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow.compute as pc

from topk_assets.perturbation import hop
from topk_assets.perturbation.languages import MARKERS
from topk_assets.perturbation.prepared import VERB, Family, Prepared
from topk_assets.perturbation.sentences import Sentences, TextEncoder
from topk_assets.perturbation.shuffle import MOST_TOKENS
from topk_assets.perturbation.splitting import split_sentences
from topk_assets.perturbation.verbs import tag
from topk_assets.text.columns import Array, Texts, matches

# Placing the markers of one sentence takes time quadratic in its length.
MOST_HOP_CHARACTERS = 10_000
_ANY_MARKER = f"[{''.join(marker for markers in MARKERS.values() for marker in markers)}]"


def prepare(
    family: Family, batches: Iterable[Texts], tokenizer: TextEncoder, marker_ids: Mapping[str, int]
) -> tuple[Prepared, Counter[str]]:
    """One shard's documents as the family's sentences, and how many were dropped for each reason.

    `marker_ids` has at least the family's `MARKERS`, which the tokenizer already holds.
    """
    markers = np.array([marker_ids[marker] for marker in MARKERS[family]], tokenizer.dtype)
    parts = [Sentences(np.zeros(0, tokenizer.dtype), np.zeros(0, np.int64))]
    verbs, kept = [np.zeros(0, VERB)], 0
    dropped: Counter[str] = Counter()
    for documents in batches:
        texts = split_sentences(documents)
        unfit = {"marker_in_text": matches(texts, _ANY_MARKER)}
        if family == "hop":
            unfit["too_long"] = np.asarray(pc.utf8_length(texts)) > MOST_HOP_CHARACTERS
        texts = texts.filter(_sift(len(texts), unfit, dropped))

        sentences, found, unfit = _encode(family, texts, tokenizer)
        unfit["too_short"] = sentences.lengths < 2
        # A tokenizer's normalizer can make a marker of other text: NFKC equates 🅁 and R.
        unfit["marker_in_text"] = sentences.owners(np.flatnonzero(np.isin(sentences.ids, markers)))
        keep = _sift(len(sentences), unfit, dropped)

        found = found[keep[found["sentence"]]]
        found["sentence"] = kept + np.cumsum(keep)[found["sentence"]] - 1
        parts.append(sentences.filter(keep))
        verbs.append(found)
        kept += len(parts[-1])
    return Prepared(family, Sentences.joined(parts), markers, np.concatenate(verbs)), +dropped


def _encode(
    family: Family, texts: Texts, tokenizer: TextEncoder
) -> tuple[Sentences, Array, dict[str, Array]]:
    if family == "hop":
        return hop.encode(tag(texts.to_pylist()), tokenizer)
    sentences = Sentences(*tokenizer.encode(texts))
    unfit = {"too_long": sentences.lengths > MOST_TOKENS} if family == "shuffle" else {}
    return sentences, np.zeros(0, VERB), unfit


def _sift(count: int, unfit: Mapping[str, Array], dropped: Counter[str]) -> Array:
    """Which sentences stay. The others, given as masks or rows, count under their first reason."""
    keep = np.ones(count, np.bool_)
    for reason, rows in unfit.items():
        before = np.count_nonzero(keep)
        keep[rows] = False
        dropped[reason] += int(before - np.count_nonzero(keep))
    return keep
