"""How well a tokenizer fits held-out stories: the fields of `tokenizer_stats.json`."""

from collections.abc import Collection
from typing import Any

from tokenizers import Tokenizer


def evaluate(tokenizer: Tokenizer, texts: list[str], forms: Collection[str]) -> dict[str, Any]:
    def encode(batch: list[str]) -> list[list[int]]:
        return [each.ids for each in tokenizer.encode_batch_fast(batch, add_special_tokens=False)]

    encoded = encode(texts)
    decoded = tokenizer.decode_batch(encoded, skip_special_tokens=False)
    tokens = sum(map(len, encoded))
    stats = {
        "vocab_size": tokenizer.get_vocab_size(),
        "tokens_per_story": round(tokens / len(texts), 1),
        "tokens_per_word": round(tokens / sum(len(text.split()) for text in texts), 3),
        "roundtrip_exact": f"{sum(map(str.__eq__, texts, decoded))}/{len(texts)}",
    }
    if forms:
        whole = sum(len(ids) == 1 for ids in encode([f" {form}" for form in forms]))
        stats["lexicon_forms_single_token"] = round(whole / len(forms), 4)
    return stats
