"""One token for each word. Whatever has no token is spelled in bytes, so no text is lost."""

import re
from collections.abc import Collection, Sequence

from tokenizers import AddedToken, Tokenizer

from topk_assets.errors import TopkError
from topk_assets.tokenization import byte_level
from topk_assets.tokenization.byte_level import ALPHABET, spell, unspell
from topk_assets.tokenization.counts import Counts


def train_word(
    chunks: Counts,
    held_out: Counts,
    allowed: Collection[str],
    vocab_size: int | None,
    added: Sequence[AddedToken],
) -> Tokenizer:
    """The added tokens, the 256 bytes, the allowed words, then what else is frequent.

    `held_out` adds only its spellings of allowed words.
    """
    allowed = [word for word in allowed if re.fullmatch(r"\S+", word)]
    folded = set(map(_fold, allowed))
    compounds = {word for word in folded if not word.removesuffix("'t").isalpha()}
    pattern = byte_level.words_pattern([*compounds | {c.replace("'", "’") for c in compounds}])
    trained, unseen = (
        each.pre_tokens(byte_level.splitter(pattern)).to_dict() for each in (chunks, held_out)
    )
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
    return byte_level.assemble(vocab, [], pattern, added, whole_words=True)


def _fold(word: str) -> str:
    return word.lower().replace("’", "'")
