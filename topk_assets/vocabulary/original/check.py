"""What the original rules count as outside the vocabulary."""

import re
from collections.abc import Iterator

from topk_assets.vocabulary.english import SYMBOLS
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.original.words import CLITICS
from topk_assets.vocabulary.rules import Stray

_PART = r"[A-Za-z]+(?:['’][A-Za-z]+)*"
_PIECE = re.compile(
    rf"""  <(?:NAME|NUM|UNK)_\d+> (?:['’]s\b)?
         | (?P<ordinal>\d+) (?:st|nd|rd|th|s)\b
         | (?P<number>\d+ (?:,\d{{3}})* (?:\.\d+)?)
         | (?P<word>{_PART} (?:-{_PART})* ['’]?)
         | (?P<symbol>\S)""",
    re.VERBOSE,
)
_SMALL_NUMBER = re.compile(r"\d{1,4}(\.\d{1,2})?")


def stem_of(word: str) -> str:
    """The word without its clitic, as far as these rules get it right.

    >>> [stem_of(word) for word in ("dog's", "dogs'", "won't", "can't", "Won't", "DON'T")]
    ['dog', 'dogs', 'will', 'ca', 'Woill', "DON'T"]
    """
    word = word.replace("’", "'")
    match word.lower():
        case "won't":
            return f"{word[:2]}ill" if word[0] == "W" else "will"
        case "can't" | "shan't":
            return word[:-3]
    if word.endswith("s'"):
        return word[:-1]
    clitic = next((c for c in CLITICS if word.endswith(c) and word != c), "")
    return word.removesuffix(clitic)


def find_strays(text: str, lexicon: Lexicon) -> Iterator[Stray]:
    for piece in _PIECE.finditer(text):
        match piece.lastgroup:
            case "ordinal" | "number" if not _SMALL_NUMBER.fullmatch(piece[piece.lastgroup]):
                yield Stray("number", piece[0])
            case "symbol" if piece[0] not in SYMBOLS:
                yield Stray("symbol", piece[0])
            case "word":
                for part in piece[0].split("-"):
                    if kind := fault_of(part, lexicon):
                        yield Stray(kind, part)


def fault_of(word: str, lexicon: Lexicon) -> str | None:
    """Why a word without hyphens is not allowed, if it is not."""
    if not (word.islower() or word.isupper() or word == word.capitalize()):
        return "case"
    stem = stem_of(word)
    if not lexicon.names.isdisjoint((word, word.rstrip("'’"), stem)):
        return None
    form = stem.lower().removesuffix("'")
    if form.isalpha() and form in lexicon.forms:
        return None
    return "name" if word[0].isupper() else "word"
