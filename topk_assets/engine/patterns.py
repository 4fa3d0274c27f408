"""The shapes of a placeholder and of a clitic, which several parts look for."""

PLACEHOLDER_KINDS = ("UNK", "NAME", "NUM")
CLITICS = ("'s", "'re", "'ve", "'ll", "'d", "'m")
CLITIC = f"(?:{'|'.join(CLITICS)})"


def placeholder_pattern(number: str = "[0-9]+") -> str:
    """Its two groups are the kind and the number.

    >>> placeholder_pattern()
    '<(UNK|NAME|NUM)_([0-9]+)>'
    """
    return f"<({'|'.join(PLACEHOLDER_KINDS)})_({number})>"
