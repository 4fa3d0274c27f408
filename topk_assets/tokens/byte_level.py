"""Characters so recent that gigatoken and a tokenizer's own library can disagree on them.

Each has its own Unicode tables: one splits at a new letter that the other keeps in its word.

Byte-level tokenizers as `tokenizers` holds them, and where their text may be cut.

The end token, the pad token and the placeholder tokens.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any
from unicodedata import ucd_3_2_0

import numpy as np
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers

from topk_assets.engine.errors import TopkError
from topk_assets.engine.texts import Array, Texts, buffers, from_buffers, matches

END = "<|endoftext|>"
BOS = "<|bos|>"  # nanochat's, which also ends
# Known by its name, so that a model file needs no config. No tokenizer from elsewhere has it.
PAD = "<|topk_pad|>"
RESERVED = {"UNK": 64, "NAME": 16, "NUM": 8}

PLACEHOLDER = re.compile(r" ?<(UNK|NAME|NUM)_([0-9]+)>")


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


# Unassigned in RE2's tables, which are no newer than those of any library that splits text here.
_UNASSIGNED = r"[^\pL\pM\pN\pP\pS\pZ\p{Cc}\p{Cf}\p{Co}]"
# That takes a millisecond to compile, which Latin letters and common punctuation are spared.
_BEYOND_LATIN = r"[^\x00-\x{2ff}\x{2000}-\x{205f}]"


def has_recent(texts: Texts, *, is_normalized: bool) -> Array:
    """Which texts hold such a character."""
    pattern = f"{_UNASSIGNED}|{_recent_marks()}" if is_normalized else _UNASSIGNED
    data, offsets = buffers(texts)
    data = data[offsets[0] : offsets[-1]]
    beyond_ascii = data[data > 127]  # whole characters, and far fewer to search than the texts
    joined = from_buffers(beyond_ascii, np.array([0, len(beyond_ascii)], np.int64))
    if matches(joined, _BEYOND_LATIN)[0] and matches(joined, pattern)[0]:
        return matches(texts, pattern)
    return np.zeros(len(texts), np.bool_)


@cache
def _recent_marks() -> str:
    """The normalizers of `tokenizers` have far older tables, so they order fewer marks."""
    old = (each for each in map(chr, range(1 << 16)) if ucd_3_2_0.category(each)[0] == "M")
    return rf"[^\PM{literal(''.join(old))}]"
