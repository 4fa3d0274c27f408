"""Train a tokenizer from counted chunks: runs of non-space, each with the space before it.

No pre-token spans two chunks. So shards are counted in parallel and in bounded memory, and training
takes time that depends on the distinct words alone. The libraries' trainers take only text:
`tokenizers` needs 160 µs a story, and rustbpe holds every distinct word in memory. The tests hold
our ids equal to theirs.
"""

import heapq
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import AddedToken, Tokenizer

from topk_assets.engine.errors import TopkError
from topk_assets.engine.scan import CROWDED, LEAD, LETTER, Scanner, classify
from topk_assets.engine.texts import WHITESPACE, Array, Texts, as_texts, buffers, compiled, matches
from topk_assets.tokens.byte_level import (
    ALPHABET,
    BOS,
    CUT,
    GPT2,
    NANOCHAT,
    PAD,
    PLACEHOLDER,
    assemble,
    literal,
    placeholder_tokens,
    room_left,
    spell,
    splitter,
    unspell,
    words_pattern,
)
from topk_assets.tokens.tiktoken import Ranks, pattern_with_placeholders

MOST_CHUNKS = 200_000  # TinyStories has far fewer; on open text this bounds time and memory
MOST_BYTES = 32 << 20  # the same for text without spaces, whose chunks are long
MIN_FREQUENCY = 2

# What `\s` means in a split pattern: Python adds the four ASCII separators.
_SPACES = "".join(space for space in WHITESPACE if not "\x1c" <= space <= "\x1f")
# The one place where cutting before a run of plain spaces is not a CUT.
SPACE_AFTER_WHITESPACE = f"[{literal(WHITESPACE.replace(' ', ''))}] "


_ROLES = ("user", "assistant", "python", "output")
CONTROLS = (BOS, *(f"<|{role}_{edge}|>" for role in _ROLES for edge in ("start", "end")))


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


def train_bpe(chunks: Counts, vocab_size: int, added: Sequence[AddedToken]) -> Tokenizer:
    """As `tokenizers.BpeTrainer`: the added tokens, the 256 bytes, then the merges."""
    alphabet, most = "".join(sorted(ALPHABET)), room_left(vocab_size, len(added))
    merges = learn_merges(chunks.pre_tokens(splitter(GPT2)), alphabet, most, MIN_FREQUENCY)
    tokens = [*(token.content for token in added), *alphabet, *map("".join, merges)]
    return assemble({token: n for n, token in enumerate(tokens)}, merges, GPT2, added)


def train_word(
    chunks: Counts,
    held_out: Counts,
    allowed: Collection[str],
    vocab_size: int | None,
    added: Sequence[AddedToken],
) -> Tokenizer:
    """The added tokens, the 256 bytes, the allowed words, then what else is frequent.

    A word without a token is spelled in bytes. `held_out` adds only its spellings of allowed words.
    """
    allowed = [word for word in allowed if re.fullmatch(r"\S+", word)]
    folded = set(map(_fold, allowed))
    compounds = {word for word in folded if not word.removesuffix("'t").isalpha()}
    pattern = words_pattern(list(compounds | {c.replace("'", "’") for c in compounds}))
    trained, unseen = (each.pre_tokens(splitter(pattern)).to_dict() for each in (chunks, held_out))
    written = (unspell(piece).decode().removeprefix(" ") for piece in (*trained, *unseen))
    spellings = {
        *allowed,
        *(word[0].upper() + word[1:] for word in allowed),
        *(word for word in written if _fold(word) in folded),
    }
    words = [spell(f"{space}{word}".encode()) for word in sorted(spellings) for space in (" ", "")]
    required = dict.fromkeys([*(token.content for token in added), *ALPHABET, *words])
    if vocab_size is not None and vocab_size < len(required):
        raise TopkError(
            f"A vocabulary of {vocab_size:,} cannot hold the 256 bytes, the {len(added):,} "
            f"reserved tokens and {len(words):,} spellings of allowed words.\n"
            f"Set tokenizer.vocab_size (--vocab-size) to {len(required):,} or more, "
            "or leave it out."
        )
    frequent = sorted(trained, key=lambda piece: (-trained[piece], piece))
    tokens = [*required, *(piece for piece in frequent if piece not in required)][:vocab_size]
    vocab = {token: n for n, token in enumerate(tokens)}
    return assemble(vocab, [], pattern, added, whole_words=True)


def _fold(word: str) -> str:
    return word.lower().replace("’", "'")


def train_rustbpe(chunks: Counts, vocab_size: int, reserved: Mapping[str, int]) -> Ranks:
    """As nanochat: the 256 bytes, then the merges, the placeholders and the control tokens.

    The pad token follows, beyond `vocab_size`.
    """
    placeholders = placeholder_tokens(reserved)
    most = room_left(vocab_size, len(placeholders) + len(CONTROLS))
    merges = learn_merges(chunks.pre_tokens(splitter(NANOCHAT)), ALPHABET, most, min_frequency=1)
    tokens = [*map(unspell, [*ALPHABET, *map("".join, merges)]), *map(str.encode, placeholders)]
    return Ranks(
        "rustbpe",
        pattern_with_placeholders(reserved) if placeholders else NANOCHAT,
        {token: n for n, token in enumerate(tokens)},
        {token: n for n, token in enumerate([*CONTROLS, PAD], len(tokens))},
    )


_NONE = -1
_LEFT, _RIGHT, _COUNT, _FIRST, _LAST = range(5)  # of a pair; the last two are rows of `places`
_AT, _NEXT = range(2)  # of a place; row 0 ends a list


def learn_merges(
    words: Counts, alphabet: str, most: int, min_frequency: int
) -> list[tuple[str, str]]:
    """Merge the most frequent pair, again and again. A tie goes to the lowest ids.

    The 256 of `alphabet` have the first ids.

    The words lie end to end in a linked list, and each pair has a list of its places, so a merge
    costs only as much as the places that it changes. A new pair always holds the newest token, so
    two arrays find it where others need a hash table.
    """
    id_of = np.zeros(max(map(ord, alphabet)) + 1, np.int32)
    id_of[[ord(character) for character in alphabet]] = np.arange(len(alphabet))
    spelled = "".join(words.chunks.to_pylist()).encode("utf-32-le")
    symbols = id_of[np.frombuffer(spelled, np.uint32)]
    lengths = np.asarray(pc.utf8_length(words.chunks))
    size, ends = len(symbols), np.cumsum(lengths)
    before, after = (np.arange(step, size + step, dtype=np.int32) for step in (-1, 1))
    before[ends - lengths] = after[ends - 1] = _NONE

    # Each merged place makes two pairs at most. Pages that stay unused cost no memory.
    pairs = np.zeros((256 * 256 + 2 * size, 5), np.int64)
    pairs[: 256 * 256, _LEFT], pairs[: 256 * 256, _RIGHT] = np.divmod(np.arange(256 * 256), 256)
    places = np.zeros((3 * size + 1, 2), np.int32)
    merged = np.zeros(min(most, size), np.int64)
    newest = np.zeros((2, 256 + len(merged)), np.int64)
    count = _merge(
        symbols, np.repeat(words.counts, lengths), before, after, np.full(size, _NONE, np.int32),
        pairs, places, newest, merged, min_frequency,
    )  # fmt: skip

    tokens, merges = list(alphabet), []
    for left, right in pairs[merged[:count]][:, [_LEFT, _RIGHT]].tolist():
        merges.append((tokens[left], tokens[right]))
        tokens.append(tokens[left] + tokens[right])
    return merges


@compiled
def _merge(
    symbols: Array, weights: Array, before: Array, after: Array, pair_at: Array,
    pairs: Array, places: Array, newest: Array, merged: Array, min_frequency: int,
) -> int:  # fmt: skip
    """Fills `merged` with the pairs chosen, and returns how many there are."""
    rows, queued, known = 0, 0, 256 * 256
    for at in range(len(symbols)):
        if after[at] != _NONE:
            rows += 1
            pair_at[at] = pair = symbols[at] * 256 + symbols[after[at]]
            _note(pairs, places, rows, pair, at, weights[at])

    queue = [(0, 0, 0, 0)]  # comes last, and ends the training
    for done in range(len(merged)):
        for pair in range(queued, known):
            if pairs[pair, _COUNT] >= min_frequency:
                entry = -pairs[pair, _COUNT], pairs[pair, _LEFT], pairs[pair, _RIGHT], pair
                heapq.heappush(queue, entry)
        queued = known
        while True:  # counts only fall once queued, so an outdated one is mended as it surfaces
            priority, left, right, best = heapq.heappop(queue)
            if not priority:
                return done
            if pairs[best, _COUNT] == -priority:
                break
            if pairs[best, _COUNT] >= min_frequency:
                heapq.heappush(queue, (-pairs[best, _COUNT], left, right, best))

        merged[done], row = best, pairs[best, _FIRST]
        while row:
            at, row = places[row, _AT], places[row, _NEXT]
            if pair_at[at] != best:
                continue
            gone = after[at]
            symbols[at], after[at] = 256 + done, after[gone]
            if after[at] != _NONE:
                before[after[at]] = at
            for side in range(2):
                neighbour = after[at] if side else before[at]
                if neighbour == _NONE:
                    continue
                start, lost = (at, gone) if side else (neighbour, neighbour)
                pairs[pair_at[lost], _COUNT] -= weights[at]
                pair = newest[side, symbols[neighbour]]
                if pair < queued:
                    pair = newest[side, symbols[neighbour]] = known
                    pairs[pair, _LEFT], pairs[pair, _RIGHT] = symbols[start], symbols[after[start]]
                    known += 1
                rows += 1
                pair_at[start] = pair
                _note(pairs, places, rows, pair, start, weights[at])
            pair_at[gone] = _NONE
            if after[at] == _NONE:
                pair_at[at] = _NONE
    return len(merged)


@compiled
def _note(pairs: Array, places: Array, row: int, pair: int, at: int, weight: int) -> None:
    """Append to the pair's places, which keeps them in order: `aaa` merges from the left."""
    places[row, _AT] = at
    if pairs[pair, _LAST]:
        places[pairs[pair, _LAST], _NEXT] = row
    else:
        pairs[pair, _FIRST] = row
    pairs[pair, _LAST] = row
    pairs[pair, _COUNT] += weight
