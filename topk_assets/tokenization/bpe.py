"""Byte-level BPE, learnt from word counts. The ids are those of `tokenizers.BpeTrainer`.

That trainer takes no counts, only text, at 160 µs a story; gigatoken's has no minimum
frequency. So shards are counted in parallel by the compiled scan, and the merges are learnt
here from the counts, in time that depends on the distinct words alone.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

from topk_assets.errors import TopkError
from topk_assets.text.columns import Texts
from topk_assets.text.repair import WHITESPACE
from topk_assets.text.scan import CROWDED, LEAD, LETTER, Scanner, classify
from topk_assets.tokenization.special import PLACEHOLDER

MIN_FREQUENCY = 2
MOST_CHUNKS = 200_000  # TinyStories has far fewer; on open text this bounds time and memory

Pair = tuple[int, int]

# What `\s` means in the pre-tokenizer's pattern: Python adds the four ASCII separators.
_SPACES = "".join(space for space in WHITESPACE if not "\x1c" <= space <= "\x1f")


def count_chunks(batches: Iterable[Texts]) -> Counter[str]:
    """Count runs of non-space with the space before them. No pre-token spans two such runs."""
    classes = classify(LETTER, (LEAD, _SPACES))
    total: Counter[str] = Counter()
    scanner, counts = Scanner(classes), np.zeros(1, np.int64)

    def collect() -> None:
        total.update(dict(zip(scanner.tokens(1).to_pylist(), counts[1:].tolist(), strict=True)))
        drop_rarest(total)

    for batch in batches:
        earlier, counts = counts, np.bincount(scanner.scan(batch).ids)
        counts = np.pad(counts, (0, len(scanner) - len(counts)))
        counts[: len(earlier)] += earlier
        if len(counts) > CROWDED:
            collect()
            scanner, counts = Scanner(classes), np.zeros(1, np.int64)
    collect()
    return total


def drop_rarest(chunks: Counter[str]) -> None:
    """Keep the most frequent MOST_CHUNKS; of equals, the earliest. Placeholders all stay."""
    if len(chunks) > MOST_CHUNKS:
        order = np.argsort(-np.fromiter(chunks.values(), np.int64), kind="stable")
        listed = list(chunks)
        for rare in order[MOST_CHUNKS:].tolist():
            if not PLACEHOLDER.search(listed[rare]):
                chunks.pop(listed[rare])


def train_bpe(chunks: Mapping[str, int], vocab_size: int, added: Sequence[AddedToken]) -> Tokenizer:
    """The added tokens come first, then the 256 bytes, then the merges."""
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    words: Counter[str] = Counter()
    for chunk, count in chunks.items():
        for word, _ in splitter.pre_tokenize_str(chunk):
            words[word] += count

    tokens = [token.content for token in added] + sorted(pre_tokenizers.ByteLevel.alphabet())
    if vocab_size < len(tokens):
        raise TopkError(
            f"A vocabulary of {vocab_size:,} cannot hold the 256 bytes and the {len(added):,} "
            f"reserved tokens.\nSet tokenizer.vocab_size (--vocab-size) to {len(tokens):,} or more."
        )
    merges = _learn_merges(words, tokens, vocab_size - len(tokens))
    tokens += [left + right for left, right in merges]

    tokenizer = Tokenizer(models.BPE({token: n for n, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer, tokenizer.decoder = splitter, decoders.ByteLevel()
    tokenizer.add_tokens(list(added))
    return tokenizer


def _learn_merges(words: Counter[str], base: list[str], most: int) -> list[tuple[str, str]]:
    """Merge the most frequent pair again and again. A tie goes to the pair with the lowest ids."""
    tokens = list(base)
    id_of = {token: n for n, token in enumerate(tokens)}
    spelled = [[id_of[character] for character in word] for word in words]
    weights = list(words.values())
    counts: dict[Pair, int] = defaultdict(int)
    used_in: dict[Pair, list[int]] = defaultdict(list)
    for index, word in enumerate(spelled):
        for pair in pairwise(word):
            counts[pair] += weights[index]
            used_in[pair].append(index)

    # Counts only fall once a pair is queued, so an outdated entry is mended when it surfaces.
    queue = [(-count, pair) for pair, count in counts.items()]
    heapq.heapify(queue)
    merges: list[tuple[str, str]] = []
    while queue and len(merges) < most:
        queued, best = heapq.heappop(queue)
        if counts[best] != -queued:
            heapq.heappush(queue, (-counts[best], best))
            continue
        if counts[best] < MIN_FREQUENCY:
            break
        merged = len(tokens)
        merges.append((tokens[best[0]], tokens[best[1]]))
        tokens.append("".join(merges[-1]))
        created = set()
        for index in dict.fromkeys(used_in.pop(best)):
            for lost, gained in _merge(spelled[index], best, merged):
                counts[lost] -= weights[index]
                counts[gained] += weights[index]
                used_in[gained].append(index)
                created.add(gained)
        for pair in created:
            heapq.heappush(queue, (-counts[pair], pair))
    return merges


def _merge(word: list[int], pair: Pair, merged: int) -> list[tuple[Pair, Pair]]:
    """Merge in place, left to right. Returns each neighbouring pair lost, with its successor."""
    left, right = pair
    changes: list[tuple[Pair, Pair]] = []
    read = written = 0
    while read < len(word):
        token = word[read]
        read += 1
        if token == left and read < len(word) and word[read] == right:
            token, read = merged, read + 1
            if written:
                changes.append(((word[written - 1], left), (word[written - 1], merged)))
            if read < len(word):
                changes.append(((right, word[read]), (merged, word[read])))
        word[written] = token
        written += 1
    del word[written:]
    return changes
