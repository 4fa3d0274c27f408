"""Byte-level tokenizers: their reserved tokens, their splits, and where their text may be cut."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers

from topk_assets.engine.errors import TopkError
from topk_assets.engine.patterns import placeholder_pattern

END = "<|endoftext|>"
BOS = "<|bos|>"  # nanochat's, which also ends
# Known by its name, so that a model file needs no config. No tokenizer from elsewhere has it.
PAD = "<|topk_pad|>"
RESERVED = {"UNK": 64, "NAME": 16, "NUM": 8}

PLACEHOLDER = re.compile(f" ?{placeholder_pattern()}")


def placeholder_tokens(reserved: Mapping[str, int]) -> list[str]:
    """Each with and without its leading space, so that the space costs no token of its own.

    >>> placeholder_tokens({"UNK": 2, "NUM": 1})
    [' <UNK_1>', ' <UNK_2>', ' <NUM_1>', '<UNK_1>', '<UNK_2>', '<NUM_1>']
    """
    return [
        f"{space}<{kind}_{number}>"
        for space in (" ", "")
        for kind, count in reserved.items()
        for number in range(1, count + 1)
    ]


def is_placeholder(token: str) -> bool:
    return PLACEHOLDER.fullmatch(token) is not None


def enough_for(chunks: Iterable[str]) -> dict[str, int]:
    """How many of each placeholder to reserve.

    >>> enough_for([" <NAME_20>'s", "<UNK_3>"])
    {'UNK': 64, 'NAME': 20, 'NUM': 8}
    """
    needed = dict(RESERVED)
    for chunk in chunks:
        for kind, number in PLACEHOLDER.findall(chunk):
            needed[kind] = max(needed[kind], int(number))
    return needed


# A tokenizer.json spells each byte as one visible character. ALPHABET[n] stands for byte n.
_VISIBLE = {*range(33, 127), *range(161, 173), *range(174, 256)}
_STAND_INS = iter(range(256, 512))
ALPHABET = "".join(chr(n if n in _VISIBLE else next(_STAND_INS)) for n in range(256))
_BYTE_OF = {ord(character): n for n, character in enumerate(ALPHABET)}

# Tokenizer files hold these, and are recognized by them, so each is spelled out in full.
GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
NANOCHAT = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,2}"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"
)
WORDS = r" ?[\p{L}\p{M}]+(?:['’][tT](?!\p{L}))?|['’](?i:s|re|ve|ll|d|m)(?!\p{L})| ?\S|\n+|\s"
_R50K = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"
_CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CLITIC = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_O200K = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}*{_LOWER}+{_CLITIC}?"
    rf"|[^\r\n\p{{L}}\p{{N}}]?{_UPPER}+{_LOWER}*{_CLITIC}?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_LLAMA3 = (
    _CLITIC + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_RUSTBPE_DEFAULT = NANOCHAT.replace("{1,2}", "{1,3}")

# From tiktoken's split patterns to those of `tokenizers`, where `$` and `{1,3}+` mean other things.
SAME_SPLIT = {
    **{pattern: pattern for pattern in (GPT2, NANOCHAT, _RUSTBPE_DEFAULT, _O200K, _LLAMA3)},
    _R50K: GPT2,
    _CL100K: _CL100K.replace("{1,3}+", "{1,3}").replace("$", r"\z"),
}

# Under every pattern above, the text on one side of such a place splits as if it stood alone.
CUT = re.compile(r"(?<=\S)(?= )|(?<=\S\n)(?=\w)")
_COMPOUNDS = re.compile(r" \?\(\?i:(?:[\w|]|\\x\{(?!20\})\w+\})+\)\(\?!\\p\{L\}\)\|")


def spell(token: bytes) -> str:
    """
    >>> spell(b" dog"), unspell("Ġdog")
    ('Ġdog', b' dog')
    """
    return token.decode("latin-1").translate(ALPHABET)


def unspell(token: str) -> bytes:
    return token.translate(_BYTE_OF).encode("latin-1")


def literal(text: str) -> str:
    """A pattern for exactly this text, for RE2 and for `tokenizers`."""
    return re.sub(r"[^A-Za-z0-9]", lambda found: f"\\x{{{ord(found[0]):x}}}", text)


def words_pattern(compounds: Sequence[str]) -> str:
    """WORDS, but these words are not split at their hyphens or apostrophes."""
    longest_first = sorted(compounds, key=lambda word: (-len(word), word))
    listed = "|".join(map(literal, longest_first))
    return rf" ?(?i:{listed})(?!\p{{L}})|{WORDS}" if compounds else WORDS


def splitter(pattern: str) -> Any:
    if pattern == GPT2:
        return pre_tokenizers.ByteLevel(add_prefix_space=False)
    return pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(pattern), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )


def assemble(
    vocab: Mapping[str, int],
    merges: list[tuple[str, str]],
    pattern: str,
    added: Sequence[AddedToken],
    *,
    whole_words: bool = False,
) -> Tokenizer:
    """With `whole_words`, a word that is in `vocab` is that token, whatever the merges say."""
    tokenizer = Tokenizer(models.BPE(dict(vocab), merges, ignore_merges=whole_words))
    tokenizer.pre_tokenizer, tokenizer.decoder = splitter(pattern), decoders.ByteLevel()
    tokenizer.add_tokens(list(added))
    return tokenizer


def room_left(vocab_size: int, reserved: int) -> int:
    """How many tokens can be learnt beside the bytes and the reserved ones."""
    if vocab_size < 256 + reserved:
        raise TopkError(
            f"A vocabulary of {vocab_size:,} cannot hold the 256 bytes and the {reserved:,} "
            "reserved tokens.\n"
            f"Set tokenizer.vocab_size (--vocab-size) to {256 + reserved:,} or more."
        )
    return vocab_size - 256 - reserved


def spans_no_cut(token: str) -> bool:
    return re.fullmatch(r" ?\S+", token) is not None


def can_cut(model: Mapping[str, Any]) -> bool:
    """Whether this tokenizer.json is known to give the same ids for a text cut at CUT."""
    if model.get("normalizer") or model["model"].get("dropout"):
        return False
    for token in model.get("added_tokens") or []:
        looks_around = token["lstrip"] or token["rstrip"] or token["single_word"]
        if looks_around or not spans_no_cut(token["content"]):
            return False
    match model.get("pre_tokenizer") or {}:
        case {"type": "ByteLevel", "add_prefix_space": False} as step:
            return bool(step.get("use_regex", True))
        case {
            "pretokenizers": [
                {"pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False},
                {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False},
            ]
        }:
            return pattern in SAME_SPLIT.values() or _COMPOUNDS.sub("", pattern, 1) == WORDS
    return False
