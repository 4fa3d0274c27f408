"""Cleaning a column of documents: markup, repair and whitespace."""

import re
from functools import partial

import numpy as np
import pyarrow.compute as pc

from topk_assets.engine.texts import WHITESPACE, Texts, change_where, repair, strip
from topk_assets.recipe import Cleaning
from topk_assets.sources.markup import remove_markup

_END = "<|endoftext|>"
_END_AT_EDGE = re.compile(rf"\A(?:\s*{re.escape(_END)})+|(?:{re.escape(_END)}\s*)+\Z")
_SPACE = r"[\t\p{Zs}\x{200b}\x{feff}]"
_TIDY_LINES = ((r"\r\n", "\n"), (r"\x00", ""), (r"\n{4,}", "\n\n\n"))
_COLLAPSE_SPACES = (
    (rf"{_SPACE}{{2,}}|[^\P{{Zs}} ]|[\t\x{{200b}}\x{{feff}}]", " "),
    (r" ?\r?\n ?", "\n"),
)


def normalize(texts: Texts, how: Cleaning) -> Texts:
    """The texts as they are kept. A null becomes the empty text.

    >>> from topk_assets.engine.texts import as_texts
    >>> how = Cleaning(tidy_lines=True, collapse_spaces=True)
    >>> normalize(as_texts([" One \\t two. \\r\\n\\r\\n Three."]), how).to_pylist()
    ['One two.\\n\\nThree.']
    """
    texts = texts.fill_null("") if texts.null_count else texts
    if how.mend:
        texts = _without_end_tokens(texts)
    if how.markup:  # first, since ftfy leaves the entities of a text that has tags
        texts = remove_markup(texts, escapes=how.escapes)
    if how.repair:
        texts = repair(texts, lost_quotes=how.mend)
    if how.collapse_spaces:
        texts = _replace(texts, _COLLAPSE_SPACES)
    if how.tidy_lines:
        texts = _replace(texts, _TIDY_LINES)
    if how.keep_indentation:
        return pc.utf8_rtrim(pc.replace_substring_regex(texts, r"\A\s*\n", ""), WHITESPACE)
    return strip(texts)


def _without_end_tokens(texts: Texts) -> Texts:
    edges = pc.utf8_trim(texts, WHITESPACE)
    marked = pc.or_(pc.starts_with(edges, _END), pc.ends_with(edges, _END))
    return change_where(texts, np.asarray(marked), partial(_END_AT_EDGE.sub, ""))


def _replace(texts: Texts, replacements: tuple[tuple[str, str], ...]) -> Texts:
    for pattern, replacement in replacements:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts
