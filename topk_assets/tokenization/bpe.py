"""Byte-level BPE, learnt from word counts. The ids are those of `tokenizers.BpeTrainer`.

That trainer takes no counts, only text, at 160 µs a story; gigatoken's has no minimum
frequency. So shards are counted in parallel by the compiled scan, and the merges are learnt
from the counts, in time that depends on the distinct words alone.
"""

from collections.abc import Sequence

from tokenizers import AddedToken, Tokenizer

from topk_assets.tokenization.byte_level import ALPHABET, GPT2, assemble, room_left, splitter
from topk_assets.tokenization.counts import Counts
from topk_assets.tokenization.merges import learn_merges

MIN_FREQUENCY = 2


def train_bpe(chunks: Counts, vocab_size: int, added: Sequence[AddedToken]) -> Tokenizer:
    """The added tokens come first, then the 256 bytes, then the merges."""
    alphabet, most = "".join(sorted(ALPHABET)), room_left(vocab_size, len(added))
    merges = learn_merges(chunks.pre_tokens(splitter(GPT2)), alphabet, most, MIN_FREQUENCY)
    tokens = [*(token.content for token in added), *alphabet, *map("".join, merges)]
    return assemble({token: n for n, token in enumerate(tokens)}, merges, GPT2, added)
