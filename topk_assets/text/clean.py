"""Cleaning a column of documents: repair and whitespace."""

import pyarrow.compute as pc

from topk_assets.recipe import Cleaning
from topk_assets.text.columns import Texts
from topk_assets.text.repair import WHITESPACE, repair, strip

_SPACE = r"[\t\p{Zs}\x{200b}\x{feff}]"
_TIDY_LINES = ((r"\r\n", "\n"), (r"\x00", ""), (r"\n{4,}", "\n\n\n"))
_COLLAPSE_SPACES = (
    (rf"{_SPACE}{{2,}}|[^\P{{Zs}} ]|[\t\x{{200b}}\x{{feff}}]", " "),
    (r" ?\r?\n ?", "\n"),
)


def normalize(texts: Texts, how: Cleaning) -> Texts:
    """The texts as they are kept. A null becomes the empty text.

    >>> from topk_assets.text.columns import as_texts
    >>> how = Cleaning(tidy_lines=True, collapse_spaces=True)
    >>> normalize(as_texts([" One \\t two. \\r\\n\\r\\n Three."]), how).to_pylist()
    ['One two.\\n\\nThree.']
    """
    texts = repair(texts) if how.repair else texts.fill_null("")
    if how.collapse_spaces:
        texts = _replace(texts, _COLLAPSE_SPACES)
    if how.tidy_lines:
        texts = _replace(texts, _TIDY_LINES)
    if how.keep_indentation:
        return pc.utf8_rtrim(pc.replace_substring_regex(texts, r"\A\s*\n", ""), WHITESPACE)
    return strip(texts)


def _replace(texts: Texts, replacements: tuple[tuple[str, str], ...]) -> Texts:
    for pattern, replacement in replacements:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts
