"""Count every token of a corpus by what comes just before it. Lexicons are chosen from this."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.text.columns import Array, Texts, as_texts, compiled, matches
from topk_assets.text.scan import Scanner
from topk_assets.vocabulary.dictionary import known_words
from topk_assets.vocabulary.english import word_set

# Past this many distinct words, the rarest are only counted.
_WORDS_RANKED = 50_000
_CLITIC = "(n't|'(s|re|ve|ll|d|m))$"
# The dictionary has only nouns, verbs, adjectives and adverbs.
_CLOSED_CLASSES = word_set(
    "a an and as at because but for from he her him his i if into it its me my of or our she than "
    "that the their them these they this those to upon us we what when which who with you your"
)


@dataclass(frozen=True)
class Contexts:
    """A rule set's contexts, numbered from 0, which is the one that a text opens in.

    A move gives, for each context, the one that a token leads to from it.
    """

    usual_move: Sequence[int]
    moves: Mapping[str, Sequence[int]]  # by lowercase token


@dataclass(frozen=True)
class Census:
    tokens: Texts  # in the order of their first use
    counts: Array  # one row a token, one column a context
    texts: int
    rare_words: int = 0  # left out by `without_rare_words`
    rare_uses: int = 0

    def rows(self) -> Iterable[tuple[str, list[int]]]:
        return zip(self.tokens.to_pylist(), self.counts.tolist(), strict=True)

    def __add__(self, later: "Census") -> "Census":
        merged = pa.concat_arrays([self.tokens, later.tokens]).dictionary_encode()
        counts = np.zeros((len(merged.dictionary), self.counts.shape[1]), np.int64)
        counts[: len(self.tokens)] = self.counts
        counts[_numbers(merged.indices)[len(self.tokens) :]] += later.counts
        return Census(merged.dictionary, counts, self.texts + later.texts)

    def english_share(self) -> float:
        """Of the words in use, those that the dictionary has. Few other languages reach 40%."""
        is_english = np.array(pc.is_in(self._stems(), as_texts([*known_words(), *_CLOSED_CLASSES])))
        uses = self.counts.sum(axis=1) * matches(self.tokens, r"^\pL")
        total = uses.sum() + self.rare_uses
        return float(uses[is_english].sum() / total) if total else 1.0

    def without_rare_words(self, k: int) -> "Census":
        """Spare Python the words that can be neither a top lemma, a form of one, nor a name."""
        ranked = _WORDS_RANKED + 5 * k
        if len(self.tokens) <= ranked:
            return self
        groups = self._stems().dictionary_encode()
        group_of, words, uses = _numbers(groups.indices), groups.dictionary, self.counts.sum(axis=1)
        kept = np.array(pc.is_in(words, as_texts(known_words()))) | ~matches(words, r"^\pL+$")
        kept |= np.bincount(group_of, uses * matches(self.tokens, r"^\p{Lu}")) >= 3
        kept[np.argsort(-np.bincount(group_of, uses), kind="stable")[:ranked]] = True
        mine = kept[group_of]
        rare = int((~kept).sum()), int(uses[~mine].sum())
        return Census(self.tokens.filter(mine), self.counts[mine], self.texts, *rare)

    def _stems(self) -> Texts:
        """In lowercase and without a clitic."""
        low = pc.utf8_lower(self.tokens)
        is_odd = pc.invert(pc.ascii_is_alpha(low))
        stems = pc.replace_substring_regex(low.filter(is_odd), _CLITIC, "")
        return pc.replace_with_mask(low, is_odd, stems)


def take_census(batches: Iterable[Texts], classes: Array, contexts: Contexts) -> Census:
    scanner, texts = Scanner(classes), 0
    cues = as_texts(list(contexts.moves))
    move_of_cue = np.array([*contexts.moves.values(), contexts.usual_move], np.uint8)
    moves = np.zeros((1, len(contexts.usual_move)), np.uint8)
    counts = np.zeros(moves.shape, np.int64)
    for batch in batches:
        ids = scanner.scan(batch).ids
        if len(new := scanner.tokens(len(moves))):
            cue = pc.index_in(pc.utf8_lower(new), cues).fill_null(len(cues))
            moves = np.vstack([moves, move_of_cue[_numbers(cue)]])
            counts.resize(moves.shape, refcheck=False)  # in place, with zeros
        _count(ids, moves, counts)
        texts += len(batch)
    return Census(pa.concat_arrays([scanner.tokens(1)]), counts[1:], texts)


def _numbers(column: pa.Array) -> Array:
    return np.from_dlpack(column)  # `to_numpy` would import pandas


@compiled
def _count(ids: Array, moves: Array, counts: Array) -> None:
    context = 0
    for token in ids:
        counts[token, context] += 1
        context = moves[token, context]
