"""How well a tokenizer fits held-out stories: the fields of `tokenizer_stats.json`."""

from collections.abc import Collection
from typing import Any

import numpy as np

from topk_assets.text.columns import as_texts
from topk_assets.tokenization.encode import Encoder


def evaluate(encoder: Encoder, texts: list[str], forms: Collection[str]) -> dict[str, Any]:
    if not texts:
        return {"vocab_size": encoder.vocab_size}
    ids, lengths = encoder.encode(as_texts(texts))
    decoded = [encoder.decode(row.tolist()) for row in np.split(ids, np.cumsum(lengths)[:-1])]
    stats = {
        "vocab_size": encoder.vocab_size,
        "tokens_per_story": round(len(ids) / len(texts), 1),
        "tokens_per_word": round(len(ids) / max(sum(len(text.split()) for text in texts), 1), 3),
        "roundtrip_exact": f"{sum(map(str.__eq__, texts, decoded))}/{len(texts)}",
    }
    if forms:
        whole = int((encoder.encode(as_texts([f" {form}" for form in forms]))[1] == 1).sum())
        stats["lexicon_forms_single_token"] = round(whole / len(forms), 4)
    return stats
