"""Learn BPE merges from counted words: merge the most frequent pair, again and again.

The words lie end to end in a linked list, and each pair has a list of its places, so a merge costs
only as much as the places that it changes. A new pair always holds the newest token, so two arrays
find it where others need a hash table.
"""

import heapq

import numpy as np
import pyarrow.compute as pc

from topk_assets.text.columns import Array, compiled
from topk_assets.tokenization.counts import Counts

_NONE = -1
_LEFT, _RIGHT, _COUNT, _FIRST, _LAST = range(5)  # of a pair; the last two are rows of `places`
_AT, _NEXT = range(2)  # of a place; row 0 ends a list


def learn_merges(
    words: Counts, alphabet: str, most: int, min_frequency: int
) -> list[tuple[str, str]]:
    """A tie goes to the pair with the lowest ids. The 256 of `alphabet` have the first."""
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
def _note(pairs: Array, places: Array, row: int, pair: int, at: int, weight: int) -> None:
    """Append to the pair's places, which keeps them in order: `aaa` merges from the left."""
    places[row, _AT] = at
    if pairs[pair, _LAST]:
        places[pairs[pair, _LAST], _NEXT] = row
    else:
        pairs[pair, _FIRST] = row
    pairs[pair, _LAST] = row
    pairs[pair, _COUNT] += weight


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
