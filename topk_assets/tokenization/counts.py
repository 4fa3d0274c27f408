"""What every trainer learns from: the corpus's chunks of text, counted in bounded memory.

A chunk is a run of non-space with the space before it, so that no pre-token spans two.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.text.columns import Array, Texts, as_texts, buffers, matches
from topk_assets.text.repair import WHITESPACE
from topk_assets.text.scan import CROWDED, LEAD, LETTER, Scanner, classify
from topk_assets.tokenization.byte_level import CUT, literal, spell
from topk_assets.tokenization.special import PLACEHOLDER

MOST_CHUNKS = 200_000  # TinyStories has far fewer; on open text this bounds time and memory
MOST_BYTES = 32 << 20  # the same for text without spaces, whose chunks are long

# What `\s` means in a split pattern: Python adds the four ASCII separators.
_SPACES = "".join(space for space in WHITESPACE if not "\x1c" <= space <= "\x1f")
# The one place where cutting before a run of plain spaces is not a CUT.
SPACE_AFTER_WHITESPACE = f"[{literal(WHITESPACE.replace(' ', ''))}] "


@dataclass(frozen=True)
class Counts:
    """Distinct chunks, in the order in which they first appeared."""

    chunks: Texts = field(default_factory=lambda: as_texts([]))
    counts: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    is_complete: bool = True

    @classmethod
    def of(cls, counted: Mapping[str, int]) -> "Counts":
        return cls(as_texts(list(counted)), np.fromiter(counted.values(), np.int64))

    def to_dict(self) -> dict[str, int]:
        return dict(zip(self.chunks.to_pylist(), self.counts.tolist(), strict=True))

    def where(self, chosen: Array) -> "Counts":
        return Counts(self.chunks.filter(chosen), self.counts[chosen], self.is_complete)

    def __add__(self, other: "Counts") -> "Counts":
        both = pa.concat_arrays([self.chunks, other.chunks]).dictionary_encode()
        counts = np.zeros(len(both.dictionary), np.int64)
        np.add.at(counts, np.asarray(both.indices), np.concatenate([self.counts, other.counts]))
        return Counts(both.dictionary, counts, self.is_complete and other.is_complete)

    def most_frequent(self) -> "Counts":
        """As many as the limits allow; of equals, the earliest. Placeholders all stay."""
        sizes = np.diff(buffers(self.chunks)[1])
        if len(sizes) <= MOST_CHUNKS and sizes.sum() <= MOST_BYTES:
            return self
        best = np.argsort(-self.counts, kind="stable")[:MOST_CHUNKS]
        kept = self._has_placeholder()
        kept[best[np.cumsum(sizes[best]) <= MOST_BYTES]] = True
        return Counts(self.chunks.filter(kept), self.counts[kept], is_complete=False)

    def placeholders(self) -> list[str]:
        return list(self.chunks.filter(self._has_placeholder()).to_pylist())

    def without_placeholders(self) -> "Counts":
        """The text around placeholders, which is all that merges will ever be applied to."""
        held = self._has_placeholder()
        pieces: Counter[str] = Counter()
        for chunk, count in self.where(held).to_dict().items():
            for piece in PLACEHOLDER.split(chunk)[::3]:
                pieces[piece] += count
        return self.where(~held) + Counts.of(pieces)

    def pre_tokens(self, splitter: Any) -> "Counts":
        """The chunks as a byte-level pre-tokenizer splits and spells them."""
        is_word = matches(self.chunks, "^ ?[A-Za-z]+$")  # whole under each pattern that we train
        pieces: Counter[str] = Counter()
        for chunk, count in self.where(~is_word).to_dict().items():
            for piece, _ in splitter.pre_tokenize_str(chunk):
                pieces[piece] += count
        words = pc.replace_substring(self.chunks.filter(is_word), " ", spell(b" "))
        return Counts(words, self.counts[is_word]) + Counts.of(pieces)

    def _has_placeholder(self) -> Array:
        found = np.zeros(len(self.counts), np.bool_)
        if (buffers(self.chunks)[0] == ord("<")).any():  # spares a search of each chunk
            found |= matches(self.chunks, PLACEHOLDER.pattern)
        return found


def count_chunks(batches: Iterable[Texts], *, at_line_breaks: bool = True) -> Counts:
    """Without `at_line_breaks` only spaces cut, for patterns that join a break to punctuation."""
    classes = classify(LETTER, (LEAD, _SPACES if at_line_breaks else " "))
    total, scanner, counts = Counts(), Scanner(classes), np.zeros(1, np.int64)
    delicate: Counter[str] = Counter()

    def collected() -> Counts:
        scanned = total + Counts(scanner.tokens(1), counts[1:])
        return (scanned + Counts.of(delicate) if delicate else scanned).most_frequent()

    for batch in batches:
        if not at_line_breaks and (chosen := matches(batch, SPACE_AFTER_WHITESPACE)).any():
            for text in batch.filter(chosen).to_pylist():
                delicate.update(CUT.split(text))
            batch = batch.filter(~chosen)
        earlier, counts = counts, np.bincount(scanner.scan(batch).ids)
        counts = np.pad(counts, (0, len(scanner) - len(counts)))
        counts[: len(earlier)] += earlier
        held = buffers(scanner.tokens())[1][-1] + sum(map(len, delicate))
        if len(counts) + len(delicate) > CROWDED or held > MOST_BYTES:
            total, scanner, counts = collected(), Scanner(classes), np.zeros(1, np.int64)
            delicate.clear()
    return collected()
