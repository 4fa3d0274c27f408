"""A plain word list, such as Basic English."""

import codecs
import re
from collections.abc import Iterable

from topk_assets.errors import TopkError
from topk_assets.paths import local_path
from topk_assets.recipe import WORD_PATTERN
from topk_assets.vocabulary.careful.lemmas import forms_of


def read_text(path: str, what: str) -> str:
    try:
        content = local_path(path).read_bytes()
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except OSError as error:
        raise TopkError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise TopkError(f"{path} is not UTF-8 at byte {error.start:,}. Save it as UTF-8.") from None


def read_word_list(path: str) -> tuple[str, ...]:
    """Words divided by whitespace, commas or semicolons. `#` starts a comment."""
    text = read_text(path, "word list")
    words = []
    for number, line in enumerate(text.replace("’", "'").splitlines(), start=1):
        for word in re.findall(r'[^\s,;"]+', line.partition("#")[0]):
            if not re.fullmatch(WORD_PATTERN, word):
                raise TopkError(
                    f"{path}, line {number}: {word!r:.60} is not a word.\n"
                    "A word list holds only words. A lexicon's file name must end in .json."
                )
            words.append(word.lower())
    if not words:
        raise TopkError(f"The word list {path} is empty. Give one word a line.")
    return tuple(sorted(set(words)))


def with_inflections(words: Iterable[str]) -> frozenset[str]:
    """For when there is no corpus to show which forms are in use.

    >>> sorted(with_inflections(["a", "go", "we"]))
    ['a', 'an', 'go', 'goes', 'going', 'gone', 'our', 'ours', 'ourselves', 'us', 'we', 'went']
    """
    return frozenset(form for word in words for form in forms_of(word))
