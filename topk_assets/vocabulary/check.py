"""What lies outside a vocabulary, as the careful rules and the grammar count it."""

import re
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from topk_assets.engine.patterns import CLITIC, placeholder_pattern
from topk_assets.vocabulary.careful.spelling import INFLECTIONS, SMALL_NUMBER, form_of, split_clitic
from topk_assets.vocabulary.dictionary import SYMBOLS

COMBINING_MARKS = "".join(map(chr, range(0x300, 0x370)))
NUMBER_JOINT = r"(?<=[0-9])(?:\.(?=[0-9])|,(?=[0-9]{3}(?![0-9])))"

_RUN = rf"(?:[^\W_]|[{COMBINING_MARKS}])+"
_PIECE = re.compile(
    rf"""  {placeholder_pattern()} (?:{"|".join(INFLECTIONS)})? (?i:{CLITIC})? (?![^\W_])
         | (?P<word>{_RUN} (?:(?:['-]|{NUMBER_JOINT}) {_RUN})*)
         | (?P<symbol>\S)""",
    re.VERBOSE,
)


class Stray(NamedTuple):
    """Something outside the vocabulary."""

    kind: str  # word, name, number, case or symbol
    text: str


class Allowed(Protocol):
    """What the check reads of a `Lexicon`."""

    @property
    def forms(self) -> frozenset[str]: ...

    @property
    def names(self) -> frozenset[str]: ...

    @property
    def symbols(self) -> str: ...


def find_strays(text: str, lexicon: Allowed) -> Iterator[Stray]:
    for piece in _PIECE.finditer(text.replace("’", "'")):
        if piece["symbol"] and piece[0] not in SYMBOLS and piece[0] not in lexicon.symbols:
            yield Stray("symbol", piece[0])
        elif piece["word"] and (kind := fault_of(piece[0], lexicon)):
            yield Stray(kind, piece[0])


def is_one_word(text: str) -> bool:
    piece = _PIECE.match(text.replace("’", "'"))
    return piece is not None and piece.span("word") == (0, len(text))


def fault_of(word: str, lexicon: Allowed) -> str | None:
    """Why a word is not allowed, if it is not. One with hyphens needs itself or all its parts."""
    kind = _fault_of_whole(word, lexicon)
    if kind and "-" in word and not any(_fault_of_whole(p, lexicon) for p in word.split("-")):
        return None
    return kind


def _fault_of_whole(word: str, lexicon: Allowed) -> str | None:
    stem = split_clitic(word)[0]
    if stem in lexicon.names or (stem.isupper() and stem.capitalize() in lexicon.names):
        return None
    if form_of(word) in lexicon.forms or word.lower() in lexicon.forms:
        parts = stem.split("-")
        usual = all(part in (part.lower(), part.upper(), part.capitalize()) for part in parts)
        return None if usual else "case"
    if stem[0].isnumeric() and not any(map(str.isalpha, stem.rstrip("stndrh"))):
        return None if SMALL_NUMBER.fullmatch(stem) else "number"
    return "name" if word[0].isupper() else "word"
