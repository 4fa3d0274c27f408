"""The end token and the placeholder tokens."""

from collections.abc import Mapping

END = "<|endoftext|>"
RESERVED = {"UNK": 64, "NAME": 16, "NUM": 8}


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
