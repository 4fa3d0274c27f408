"""nanochat's tokenizer: the ranks that `rustbpe` trains, as a tiktoken encoding.

rustbpe takes only text, and holds every distinct word in memory. So the merges are learnt from
the counts by its rule, and the tests hold them equal to its own.
"""

from collections.abc import Mapping

from topk_assets.tokenization.byte_level import ALPHABET, NANOCHAT, room_left, splitter, unspell
from topk_assets.tokenization.counts import Counts
from topk_assets.tokenization.merges import learn_merges
from topk_assets.tokenization.ranks import Ranks, pattern_with_placeholders
from topk_assets.tokenization.special import BOS, PAD, placeholder_tokens

_ROLES = ("user", "assistant", "python", "output")
CONTROLS = (BOS, *(f"<|{role}_{edge}|>" for role in _ROLES for edge in ("start", "end")))


def train_rustbpe(chunks: Counts, vocab_size: int, reserved: Mapping[str, int]) -> Ranks:
    """The 256 bytes come first, then the merges, the placeholders and the control tokens.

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
