"""`clean.markup`: the marks of Markdown, HTML, transcripts, WikiText and Project Gutenberg go."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from topk_assets.engine.texts import Array, Texts, buffers, change_where, compiled, slices

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_BLOCK_TAGS = (
    "article|blockquote|body|center|dd|div|dl|dt|footer|h[1-6]|header|hr|html|li|main|ol|p|pre"
    "|section|table|tbody|td|th|thead|tr|ul"
)
_INLINE_TAGS = "a|abbr|b|big|cite|code|em|font|i|img|link|mark|meta|q|s|small|span|strong|sub|sup|u"
_ATTRIBUTES = r"""(?:\s+[\w:-]+\s*=\s*(?:"[^"<]*"|'[^'<]*'|[^\s<>"']+))*\s*/?"""
_BOOK_MARK = r"^\*{3} ?%s OF TH(?:E|IS) PROJECT GUTENBERG E-?BOOK(?:[^*]*\*{3}|.*)"
BOOK_START, BOOK_END = (re.compile(_BOOK_MARK % end, re.I | re.M) for end in ("START", "END"))

# In order: a character without which it cannot match, a pattern, and what replaces it.
_MARKS = [
    (needs, re.compile(pattern, re.MULTILINE), replacement)
    for needs, pattern, replacement in (
        ("-", r"\A---\n(?:[\w-]+:.*\n(?:[ -].*\n)*)+---$", ""),  # front matter
        ("<", r"(?is)<!--(?:(?!<!--).)*?-->|<!doctype[^<>]*>", ""),
        ("<", r"(?is)<(head|script|style)\b[^<>]*>(?:(?!<\1\b).)*?</\1>", ""),
        ("<", r"(?i)<br\s*/?>\n?", "\n"),
        ("<", rf"(?i)(?<!\s)(?:\s*+</?(?:{_BLOCK_TAGS}){_ATTRIBUTES}>)+\s*", "\n\n"),
        ("<", rf"(?i)</?(?:{_INLINE_TAGS}|{_BLOCK_TAGS}){_ATTRIBUTES}>", ""),
        ("*", r"^\*[A-Z][A-Z0-9]{1,6}:[ \t]*", ""),  # a speaker in a CHAT transcript
        ("@", r" ?@([-.,])@ ?", r"\1"),
        ("=", r"^ *+(?:= ?)++([^=\n](?:[^\n]*[^=\n ])?) ?(?:= ?)++$", r"\1"),
        ("", r"^ {0,3}(?:([*_=#~-]) *+)(?:\1 *+){2,}$\n?", ""),  # a rule, or an underline
        ("#", r"^ {0,3}#{1,6}(?:[ \t]+(.*?)(?: #+)?)?$", r"\1"),
        (">", r"^(?:> ?)+", ""),
        ("*", r"^ *+\*[ \t]+(?=[^\W\d]|[\"'*_\[])", ""),  # a bullet
        ("*", r"(?<=\d)\*(?=\d)", r"\\*"),  # escaped, so that 2*3*4 is not emphasis
    )
]
# Not in a Windows path, after an escaped backslash, or in a command of TeX.
_ESCAPED_BREAK = re.compile(
    r"(?P<other>\b[A-Z]:\\(?!n[^a-z])\S+|\\\\|\\n(?:abla|eq?|u)\b)|(?:\\r)?\\n"
)
_LONGEST_HEADER = 1 << 16
_INLINE_MARK = re.compile(r"[*_]|\]\(|~~")


def remove_markup(texts: Texts, *, escapes: bool = True) -> Texts:
    """With `escapes`, a backslash and an n are a line break."""
    change = partial(without_markup, escapes=escapes)
    return change_where(texts, _may_have_markup(*buffers(texts)), change)


def without_markup(text: str, *, escapes: bool = True) -> str:
    """
    >>> without_markup("# A **tale**\\n\\nIt is _very_ <i>[old](a.html)</i>: 2 * 3 snake_case")
    'A tale\\n\\nIt is very old: 2 * 3 snake_case'
    """
    if escapes and "\\n" in text:
        text = _ESCAPED_BREAK.sub(lambda found: found["other"] or "\n", text)
    plain = text.replace("\r\n", "\n")
    plain = before = BOOK_END.split(BOOK_START.split(plain, maxsplit=1)[-1], maxsplit=1)[0]
    is_cut = len(plain) < len(text) - text.count("\r\n")
    for needs, pattern, replacement in _MARKS:
        if needs in plain:
            plain = pattern.sub(replacement, plain)
    # Emphasis never spans paragraphs.
    plain = "\n\n".join(map(_without_inline_marks, plain.split("\n\n")))
    return plain if is_cut or plain != before else text


def opens_a_book(head: bytes) -> bool:
    """Whether a file starts with Project Gutenberg's header."""
    return bool(BOOK_START.search(head[:_LONGEST_HEADER].decode(errors="replace")))


def outside_book(texts: Texts, *, in_book: bool) -> tuple[Array, bool]:
    """For a book in pieces: those before its start or after its end, and if the last is in it."""
    outside = np.zeros(len(texts), np.bool_)
    for row, raw in enumerate(slices(texts)):
        text = str(raw, errors="replace")
        starts, ends = (mark.search(text) for mark in (BOOK_START, BOOK_END))
        outside[row] = not (in_book or starts)
        if starts or ends:
            in_book = not ends or bool(starts and starts.start() > ends.start())
    return outside, in_book


def _without_inline_marks(paragraph: str) -> str:
    if not _INLINE_MARK.search(paragraph):
        return paragraph
    return "".join(_text_of(_parser().parseInline(paragraph)[0].children or ()))


def _text_of(tokens: Sequence["Token"]) -> Iterator[str]:
    for token in tokens:
        if token.type == "text_special":  # an escape; only that of a mark is markup
            yield token.content if token.content in "*_[]#" else token.markup
        elif token.type == "text":
            yield token.content


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    rules = ["emphasis", "strikethrough", "link", "image", "escape"]
    return MarkdownIt("zero").enable(rules).disable(["normalize", "text_join"])


@compiled
def _may_have_markup(data: Array, offsets: Array) -> Array:
    """Texts with one of # * < = > @ ] _ ~, a backslash, or a dash that may open a line."""
    found = np.zeros(len(offsets) - 1, np.bool_)
    for row in range(len(found)):
        text = data[offsets[row] : offsets[row + 1]]
        seen = (len(text) > 0 and text[0] == 45) or (len(text) > 1 and text[1] == 45)
        for at in range(len(text)):  # no branch in the loop, so that it is vectorized
            byte = text[at]
            seen |= (byte == 35) | (byte == 42) | ((byte >= 60) & (byte <= 62)) | (byte == 64)
            seen |= (byte == 92) | (byte == 93) | (byte == 95) | (byte == 126)
        second, third = text[1:], text[2:]
        for at in range(len(third)):
            is_indented = (text[at] <= 32) & (second[at] == 32)
            seen |= (third[at] == 45) & ((second[at] == 10) | is_indented)
        found[row] = seen
    return found
