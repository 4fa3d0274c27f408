"""A tiktoken encoding as plain data: from a pickle or a name, to a pickle or a tokenizer.json."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from tokenizers import AddedToken

from topk_assets.errors import TopkError, missing_extra
from topk_assets.tokenization import byte_level, pickles
from topk_assets.tokenization.byte_level import NANOCHAT, SAME_SPLIT, spell
from topk_assets.tokenization.special import RESERVED, is_placeholder, placeholder_tokens

_MOST_IDS, _LONGEST_PATTERN, _LONGEST_CONVERTED = 1 << 24, 10_000, 1024


@dataclass(frozen=True)
class Ranks:
    name: str
    pat_str: str
    mergeable_ranks: dict[bytes, int]
    special_tokens: dict[str, int]

    @classmethod
    def named(cls, name: str) -> "Ranks":
        tiktoken = import_tiktoken()
        if name not in (names := tiktoken.list_encoding_names()):
            raise TopkError(f"tiktoken has no encoding {name[:60]!r}.\nIt has {', '.join(names)}.")
        try:
            found = tiktoken.get_encoding(name)
        except (OSError, ValueError) as error:
            raise TopkError(
                f"tiktoken cannot fetch the encoding {name} ({type(error).__name__}).\n"
                "Check the network, or set TIKTOKEN_CACHE_DIR to a folder that holds it."
            ) from error
        return cls(name, found._pat_str, found._mergeable_ranks, found._special_tokens)

    @classmethod
    def from_pickle(cls, data: bytes, origin: str) -> "Ranks":
        try:
            match pickles.read_state(data):
                case str(name):
                    return cls.named(name)
                case {
                    "name": str(name),
                    "pat_str": str(pattern),
                    "mergeable_ranks": dict(ranks),
                    "special_tokens": dict(special),
                }:
                    _check(name + pattern, ranks, special)
                    return cls(name, pattern, ranks, special)
            raise ValueError("its fields are not those of an encoding")
        except ValueError as error:
            raise TopkError(
                f"{origin} is not a pickled tiktoken encoding: {error}.\n"
                "Give the tokenizer.pkl of a build, or one that nanochat saved."
            ) from None

    def to_pickle(self) -> bytes:
        by_rank = dict(sorted(self.mergeable_ranks.items(), key=lambda item: item[1]))
        return pickles.write_state(vars(self) | {"mergeable_ranks": by_rank})

    @property
    def special_names(self) -> dict[int, str]:
        """Several names can share an id. The first is the one that it decodes to."""
        return {n: name for name, n in reversed(self.special_tokens.items())}

    def plain_pattern(self) -> tuple[str | None, list[str]]:
        """The split as `tokenizers` writes it, if known, and the placeholders kept whole."""
        reserved = dict.fromkeys(RESERVED, 0)
        for kind in reserved:
            while f"<{kind}_{reserved[kind] + 1}>".encode() in self.mergeable_ranks:
                reserved[kind] += 1
        tokens = placeholder_tokens(reserved)
        has_all = tokens and all(token.encode() in self.mergeable_ranks for token in tokens)
        if has_all and self.pat_str == pattern_with_placeholders(reserved):
            return NANOCHAT, tokens
        return SAME_SPLIT.get(self.pat_str), []

    def to_json(self, markers: Collection[str]) -> str | None:
        """A tokenizer.json with the same ids for every text, or None if none is known to be."""
        pattern, placeholders = self.plain_pattern()
        if pattern is None or max(map(len, self.mergeable_ranks)) > _LONGEST_CONVERTED:
            return None
        ranks = dict(self.mergeable_ranks)
        added = {token: ranks.pop(token.encode()) for token in placeholders}
        added |= {name: n for n, name in sorted(self.special_names.items())}
        vocab = {spell(token): n for token, n in ranks.items()}
        if not vocab.keys().isdisjoint(added):
            return None
        last_merges = (_last_merge(token, ranks) for token in sorted(ranks, key=ranks.__getitem__))
        merges = [(spell(parts[0]), spell(parts[1])) for parts in last_merges if len(parts) == 2]
        tokens = [
            AddedToken(
                token, special=not (is_placeholder(token) or token in markers), normalized=False
            )
            for token in added
        ]
        converted = byte_level.assemble(vocab | added, merges, pattern, tokens, whole_words=True)
        return str(converted.to_str(pretty=True))


def import_tiktoken() -> Any:
    try:
        import tiktoken
    except ImportError:
        raise missing_extra("A tiktoken or rustbpe tokenizer", "tiktoken") from None
    return tiktoken


def pattern_with_placeholders(reserved: Mapping[str, int]) -> str:
    """nanochat's pattern, with each placeholder a piece of its own and an end to the text before.

    tiktoken looks a piece up whole before it merges, so even `encode_ordinary` gives one token.
    """
    kinds = "|".join(f"{kind}_(?:{_up_to(count)})" for kind, count in reserved.items() if count)
    one, symbol = f"<(?:{kinds})>", r"[^\s\p{L}\p{N}]"
    pattern = NANOCHAT.replace(f"{symbol}++", f"(?:(?!{one}){symbol})++")
    return f" ?{one}|" + pattern.replace(r"\s+(?!\S)", rf"\s+?(?= ?{one})|\s+(?!\S)")


def _up_to(count: int) -> str:
    """A pattern for the numbers from 1 to `count`.

    >>> _up_to(64)
    '64|[1-9][0-9]{0,0}|[1-5][0-9]{1}|6[0-3][0-9]{0}'
    """
    digits = str(count)
    choices = [digits, f"[1-9][0-9]{{0,{len(digits) - 2}}}"] if count > 9 else [digits]
    for at, digit in enumerate(map(int, digits)):
        if digit > (lowest := int(at == 0)):
            choices.append(f"{digits[:at]}[{lowest}-{digit - 1}][0-9]{{{len(digits) - at - 1}}}")
    return "|".join(choices)


def _last_merge(token: bytes, ranks: Mapping[bytes, int]) -> list[bytes]:
    """The two parts that tiktoken always makes this token from; more or fewer if it never does."""
    parts = [token[at : at + 1] for at in range(len(token))]
    while len(parts) > 2:
        found = [ranks.get(left + right, math.inf) for left, right in pairwise(parts)]
        if (lowest := min(found)) == math.inf:
            break
        at = found.index(lowest)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts


def _check(text: str, ranks: dict[Any, Any], special: dict[Any, Any]) -> None:
    """Refuse what would make tiktoken panic."""
    for table, kind in ((ranks, bytes), (special, str)):
        for token, n in table.items():
            if not (token and type(token) is kind and type(n) is int and 0 <= n < _MOST_IDS):
                raise ValueError("a token or its id is not valid")
    if len(ids := set(ranks.values())) < len(ranks) or not ids.isdisjoint(special.values()):
        raise ValueError("two tokens have the same id")
    if not all(bytes([byte]) in ranks for byte in range(256)):
        raise ValueError("a byte has no token")
    if len(text) > _LONGEST_PATTERN:
        raise ValueError("its name or split pattern is too long")
    "".join([text, *special]).encode()  # a lone surrogate raises a ValueError
