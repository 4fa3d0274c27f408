"""The original's passes over whole texts, before and after the words are edited.

Each has an RE2 pattern that finds at least the texts that it would change, so most skip it.
"""

import re

from topk_assets.vocabulary.english import SYMBOLS

MAY_NEED_CLEANING = r"""[^A-Za-z0-9 \n.,;:!?'"()\-]| \n|\n\n\n"""
MAY_NEED_MENDING = r"(?i)\ba [aeiou]|\ban ([b-df-hj-np-tv-z]|uni|use|one)| [,.!?]"

_BROKEN_QUOTE = re.compile("â€[œ\x9d™˜”“]?|†")
_STRAY_SYMBOL = re.compile(rf"[^\w\s<>{re.escape(''.join(sorted(SYMBOLS)))}]")
_BLANK_LINES = re.compile(r"\n\n\n+")
_TRAILING_SPACE = re.compile(r"(?<![ \t])[ \t]+\n")
_ARTICLE_AND_WORD = re.compile(r"\b([aA])n? ([A-Za-z]+)")
_SPACE_BEFORE_MARK = re.compile(r"(?<=\w) (?=[,.!?])")


def clean(text: str) -> str:
    """Mend broken quotation marks, delete other symbols, and tidy line ends.

    >>> clean("â€œ2 + 2,† it`s said")
    '"2  2," it\\'s said'
    """
    text = _BROKEN_QUOTE.sub('"', text).replace("`", "'").replace("´", "'")
    text = _BLANK_LINES.sub("\n\n", _STRAY_SYMBOL.sub("", text))
    return _TRAILING_SPACE.sub("\n", text)


def mend(text: str) -> str:
    """Fit every article to the first letter of the next word, and close up punctuation.

    >>> mend("a apple for an hour .")
    'an apple for a hour.'
    """
    return _SPACE_BEFORE_MARK.sub("", _ARTICLE_AND_WORD.sub(_fit_article, text))


def _fit_article(found: re.Match[str]) -> str:
    article, word = found.groups()
    takes_an = word[0] in "aeiouAEIOU" and word[:3].lower() not in ("uni", "use", "one")
    return f"{article}n {word}" if takes_an else f"{article} {word}"
