"""The end token, the pad token and the placeholder tokens."""

import re
from collections.abc import Iterable, Mapping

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
