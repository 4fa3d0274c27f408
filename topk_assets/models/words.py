"""A learning curve for every word of the scored text.

A word is learned at the first checkpoint from which on the model finds it, where it occurs, at
least twice as likely as its share of the training words, and as a blind guess at its tokens.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from topk_assets.engine.texts import Array
from topk_assets.models.pairs import WORD
from topk_assets.tokens.byte_level import PLACEHOLDER
from topk_assets.tokens.files import JSON_FILE

_WORD = re.compile(rf"{PLACEHOLDER.pattern}|(?P<word>{WORD.pattern}(?:'{WORD.pattern})*)")


def _words_in(text: str) -> Iterator[re.Match[str]]:
    return (found for found in _WORD.finditer(text) if found["word"])


def count_words(texts: Iterable[str]) -> Counter[str]:
    words = Counter[str]()
    for chunk, uses in Counter(chain.from_iterable(map(str.split, texts))).items():
        for found in _words_in(chunk):
            words[found[0].lower()] += uses
    return words


class Words:
    """Which word each token of `rows` is part of."""

    def __init__(self, model: Path, texts: Sequence[str], rows: Sequence[Sequence[int]]) -> None:
        encoder = tokenizers.Tokenizer.from_file(str(model / JSON_FILE))  # ours gives no offsets
        encoded = encoder.encode_batch(list(texts), add_special_tokens=False)
        numbers: dict[str, int] = {}
        self._counts, of_tokens = Counter[str](), []
        for text, row, encoding in zip(texts, rows, encoded, strict=True):
            of_characters = np.zeros(len(text) + 1, int)  # 0 is for all that is no word
            of_row = np.zeros(len(row) - 1, int)
            if encoding.ids == row[1:-1]:  # unless the text spells out a control token
                for found in _words_in(text):
                    word = found[0].lower()
                    number = numbers.setdefault(word, len(numbers) + 1)
                    of_characters[found.start() : found.end()] = number
                    self._counts[word] += 1
                of_row[:-1] = of_characters[[end - 1 for _, end in encoding.offsets]]
            of_tokens.append(of_row)
        self._of_tokens = np.concatenate(of_tokens)
        # Or a rare word would count as learned by a model that has seen nothing.
        blind = np.full(len(self._of_tokens), math.log(encoder.get_vocab_size()))
        self._guessed = dict(zip(self._counts, np.exp(-self.losses(blind)), strict=True))

    def losses(self, of_tokens: Array) -> Array:
        """Each word's mean loss, over all the tokens that spell it."""
        totals = np.bincount(self._of_tokens, of_tokens, len(self._counts) + 1)
        return np.asarray(totals[1:] / list(self._counts.values()))

    def curves(
        self, tokens: Sequence[int], losses: Sequence[Array], in_training: Counter[str]
    ) -> dict[str, Any]:
        """`tokens` and `losses` are those of each checkpoint. The commonest word comes first."""
        by_word = dict(zip(self._counts, np.transpose(losses).round(3).tolist(), strict=True))
        total = in_training.total() + len(by_word)
        shares = {w: max((in_training[w] + 1) / total, self._guessed[w]) for w in by_word}
        return {
            word: {
                "count": count,
                "losses": by_word[word],
                "learned_at": learned_at(tokens, by_word[word], shares[word]),
            }
            for word, count in self._counts.most_common()
        }


def learned_at(tokens: Sequence[int], losses: Sequence[float], share: float) -> int | None:
    """A word that is over a third of all needs only to halve its chance of being missed.

    >>> learned_at([10, 20, 30, 40], [1, 9, 2, 1], 0.01), learned_at([10, 20], [1, 9], 0.01)
    (30, None)
    """
    bar = -math.log(min(2 * share, (1 + share) / 2))
    return next((at for n, at in enumerate(tokens) if max(losses[n:]) <= bar), None)
