"""A word list as it is published: which words it has, and which forms those allow.

A table gives one column, which is the one that is named for words or else the only one that looks
like them. Any other file gives all its entries. Neither step asks a corpus, so a list means the
same in a build, a check and a rewrite.
"""

import codecs
import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from statistics import mode

from topk_assets.engine.errors import TopkError
from topk_assets.engine.paths import local_path
from topk_assets.recipe import WORD_PATTERN
from topk_assets.vocabulary.careful.english import FUNCTION_WORDS
from topk_assets.vocabulary.careful.spelling import (
    americanize,
    analyze,
    candidates_of,
    form_of,
    forms_of,
    spellings_of,
    with_ize,
)
from topk_assets.vocabulary.dictionary import word_set

_COMMENT = re.compile(r'^\s*#(?![,;\t]| ?\|).*|\s#(?![,;\t]| ?\|)[^"]*$')
_GLOSS = re.compile(r" ?\([^()\t]*\)| ?\[[^][\t,]*\]| /[^/\s]+/(?!\w)")
_CLASS = r"(?:n|v|vb|adj|adv|prep|conj|pron|det|exclam|interj|pl)\."
_TAG = (
    rf"(?:(?:modal |auxiliary |linking )?{_CLASS}|[ABC][12]\b|(?:in)?definite article"
    rf"|infinitive marker|number(?=[,/]? ?(?:{_CLASS}|[ABC][12]\b)))"
)
_TAGS = re.compile(rf"(?<=\S) {_TAG}(?:[,/]? ?{_TAG})*")  # as in "about prep., adv. A1"
_DELIMITER = re.compile(r"[\t;|]|,(?!\d+;)|(?<=\S) +[-–—=] |: ")
_BETWEEN_ENTRIES = re.compile(r'[,;|/\t"“”]|\s{2,}')
_RANK_OR_BULLET = re.compile(r"^\s*(?:\d+[.)]\s*|(?:\d+|[-*•])\s+)")
_MARKS = re.compile(r"(?<=[a-z]{2})[12]$|[.!?*]+$")  # of abbreviations, notes and homographs
# As "Dolch sight words" and "Things - 200 picturable words", but not "Read - to look at words".
_HEADING = re.compile(
    r"[A-Z][\w'. -]{0,80}?(?<! -)(?: [-–]|:)? \d+ (?:\w+ )?words?"
    r"|[A-Z][\w' ]{0,80} (?i:words|(?:word)?list|vocabulary)"
)

_WORD_LABELS = word_set("word words headword headwords lemma lemmas term vocabulary english")
_LABELS = _WORD_LABELS | word_set(
    "pos class type tag category level cefr rank count freq frequency definition meaning "
    "translation example note notes"
)
_CLASSES = word_set(
    "noun verb adjective adverb article pronoun preposition conjunction determiner "
    "n v adj adv det prep conj pron"
)
_LONGEST_PHRASE = 4
_SHOWN = 8

Rows = list[list[str]]


@dataclass(frozen=True)
class WordList:
    file: str
    words: tuple[str, ...]  # lowercase and sorted
    column: str | None
    phrases: tuple[str, ...]
    left_out: tuple[str, ...]

    @property
    def is_plain(self) -> bool:
        return not (self.column or self.phrases or self.left_out)

    def account(self) -> list[str]:
        """What was read, and what was not."""
        place = f"column {self.column} of {self.file}" if self.column else self.file
        lines = [f"read {len(self.words):,} words from {place}"]
        for what, entries in ("split into words", self.phrases), ("left out", self.left_out):
            if entries:
                more = f" and {len(entries) - _SHOWN:,} more" if entries[_SHOWN:] else ""
                lines.append(f"{what}: {_quoted(entries[:_SHOWN])}{more}")
        return lines


def read_word_list(path: str, column: str | None = None) -> WordList:
    """`column` is a header's name, a number from 1, or "all"."""
    text = unicodedata.normalize("NFKC", read_text(path, "word list").replace("™", ""))
    if text.lstrip().startswith("{"):
        raise TopkError(f"{path} is no word list. A lexicon's file name must end in .json.")
    if re.match(r"\s*\[\s*['\"]", text):  # a list as JSON or Python writes it
        text = text.strip()[1:].removesuffix("]")
    lines = [_bare(line) for line in text.replace("’", "'").splitlines()]
    headings = [line.strip() for line in lines if _HEADING.fullmatch(line.strip())]
    lines = ["" if _HEADING.fullmatch(line.strip()) else line for line in lines]
    cells, label, above = _choose_cells(path, lines, column and _bare(column).strip().lower())
    words, phrases, left_out = _read_cells(path, [cell.strip() for cell in cells if cell.strip()])
    if not (words or left_out):
        raise TopkError(f"The word list {path} is empty. Give one word a line.")
    if len(left_out) > len(words):
        raise TopkError(
            f"Most entries of {path} are not words, such as {_quoted(left_out[:3])}.\n"
            "Give one word a line, or a table with its column of words as `lexicon_column`."
        )
    found = tuple(sorted(set(words)))
    return WordList(Path(path).name, found, label, tuple(phrases), (*headings, *above, *left_out))


def _bare(line: str) -> str:
    return _TAGS.sub("  ", _GLOSS.sub("", _COMMENT.sub("", line)))


def _choose_cells(
    path: str, lines: list[str], column: str | None
) -> tuple[list[str], str | None, list[str]]:
    """The cells that hold the words, their column's name, and any titles above the header."""
    rows = _rows(path, lines)
    header = _find_header(rows, column)
    titles = [" ".join(filter(None, row)) for row in rows[: header or 0]]
    names, body = ([], rows) if header is None else (rows[header], rows[header + 1 :])
    columns = [list(each) for each in zip_longest(*body, fillvalue="")]
    widths = [_width(row) for row in body if _width(row) > 1]
    is_table = _width(names) > 1 or (len(widths) > 1 and len(widths) >= len(body) / 2)
    if column == "all" or not (is_table or names or (column and widths)):
        return ["\t".join(row) for row in body] if names else lines, None, titles

    labels = [
        name or str(n)
        for n, (name, _) in enumerate(zip_longest(names, columns), 1)  # a header may have gaps
    ][: len(columns)]
    wanted = {column} if column and widths else _WORD_LABELS | {column}
    chosen = [n for n, label in enumerate(labels) if {label.lower(), str(n + 1)} & wanted]
    if not (chosen or column):
        filled = [n for n, each in enumerate(columns) if _width(each) >= len(body) / 2]
        chosen = [n for n in filled if _holds_words(columns[n])]
        is_typed = len(filled) > 2 and any(", " in line for line in lines)
        if not names and (not chosen or (chosen == filled and (is_typed or not _is_even(widths)))):
            return lines, None, []  # several words a line, such as a lemma and its forms
    if not body:
        return [], None, titles
    if len(chosen) != 1:
        problem = f"has no column {column!r}" if column and not chosen else "has several columns"
        shown = (f"{labels[n]} ({_quoted(cells[-2:])})" for n, cells in enumerate(columns[:12]))
        raise TopkError(
            f"The word list {path} {problem}: {', '.join(shown)}.\n"
            "Set `vocabulary.lexicon_column` (--lexicon-column) to the name or number of the one "
            "that has the words, or to `all`."
        )
    [at] = chosen
    if not names:  # a title fills only the first cell of its row
        while _width(body[0]) == 1 and " " in body[0][0] and body[1:]:
            titles.append(body.pop(0)[0])
    return columns[at][-len(body) :], labels[at], titles


def _rows(path: str, lines: list[str]) -> Rows:
    """Those that are not empty, divided by the delimiter that comes first in most lines."""
    firsts = [found[0] for line in lines if (found := _DELIMITER.search(line))]
    delimiter = mode(firsts) if firsts else ""
    rows = [line.split() for line in lines if line.strip()]
    if len(delimiter) == 1:
        ended = (f"{line.strip(' ')}\n" for line in lines)
        reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            rows = list(reader)
        except csv.Error as error:
            raise TopkError(
                f"{path}, line {reader.line_num}: {error}. Close or remove the quote before it."
            ) from None
    elif delimiter:
        rows = [_DELIMITER.split(line, maxsplit=1) for line in lines]
    elif not rows or mode(map(len, rows)) not in (2, 3):  # as in "the 22038615"
        rows = [[line] for line in lines]
    rows = [[cell.strip() for cell in row] for row in rows]
    return [row for row in rows if any(map(str.isalnum, "".join(row)))]


def _find_header(rows: Rows, column: str | None) -> int | None:
    if not rows:
        return None
    widths = [_width(row) for row in rows]
    width = mode(reversed(widths))
    first = widths.index(width) if _is_even(widths[1:] or widths) else 0
    for at, row in enumerate(rows[:10]):
        cells = [cell.lower() for cell in row if cell]
        labels = _LABELS.intersection(cells)
        has_only_labels = labels - _WORD_LABELS and len(labels) >= max(2, len(cells) / 2)
        is_named = column in cells and not str(column).isdigit() and column != "all"
        opens_words = (
            at == first and rows[1:] and labels & _WORD_LABELS and len(cells) <= max(width, 3)
        )
        if len(FUNCTION_WORDS.intersection(cells)) > 2:  # as in "the, of, and, word"
            break
        if has_only_labels or opens_words or (is_named and len(cells) >= width):
            return at
    if [row[0] for row in rows[:3]] in (["", "0", "1"], ["", "1", "2"]):  # from pandas or R
        return 0
    first = widths.index(width)
    for name, *below in zip(*rows[first : first + 3], strict=False):
        if name and below and all(map(_is_number, below)) and not _is_number(name):
            return first
    return None


def _width(row: Sequence[str]) -> int:
    return len(row) - row.count("")


def _is_even(widths: list[int]) -> bool:
    return widths.count(mode(widths)) >= 0.8 * len(widths)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"\W*\d[\W\deE]*", cell))


def _holds_words(column: list[str]) -> bool:
    """As against numbers, word classes, categories and definitions."""
    cells = [cell for cell in column if cell]
    firsts = [_BETWEEN_ENTRIES.split(cell)[0].split() for cell in cells]
    words = [_word(first[0]) for first in firsts if len(first) in (1, 2)]
    count = sum(word is not None and word not in _CLASSES for word in words)
    return count > len(cells) / 2 and len(set(cells)) > len(cells) / 2


def _word(token: str) -> str | None:
    word = _MARKS.sub("", re.sub(r"^'(.+)'$", r"\1", token)).lower()
    return word if re.fullmatch(WORD_PATTERN, word) else None


def _read_cells(path: str, cells: list[str]) -> tuple[list[str], list[str], list[str]]:
    """The words, the phrases that some of them come from, and the entries that are left out."""
    cells = [_RANK_OR_BULLET.sub("", cell) for cell in cells]
    split = [[each.split() for each in _BETWEEN_ENTRIES.split(c) if each.strip()] for c in cells]
    sizes = [len(entry) for entries in split for entry in entries]
    spaces_divide = sum(size > 2 for size in sizes) > len(sizes) / 2
    words: list[str] = []
    phrases, left_out = [], []
    for cell, entries in zip(cells, split, strict=True):
        if entries and len(entries[0]) > 1 and not cell[0].islower() and len(cell) < 200:
            is_above = not (words or spaces_divide) and entries[0][0][0].isupper()
            if is_above or re.search(r"\d|©", "".join(entries[0])) or cell.endswith(":"):
                left_out.append(cell)  # a title or a heading
                continue
        for entry in entries:
            if len(entry) > _LONGEST_PHRASE and not spaces_divide:
                left_out.append(" ".join(entry))
                continue
            if len(entry) > 1 and not spaces_divide:
                phrases.append(" ".join(entry))
            words += filter(None, map(_word, entry))
            left_out += [token for token in entry if not _word(token)]
    for word, uses in Counter(words).most_common(1) if spaces_divide else ():
        if uses > max(2, len(words) / 50):
            raise TopkError(
                f"{path} has {word!r} {uses:,} times, so it seems to hold sentences.\n"
                "Give one word a line, with a tab or a comma before any definition."
            )
    return words, phrases, left_out


def _quoted(entries: Sequence[str]) -> str:
    return ", ".join(repr(each if len(each) <= 40 else f"{each[:37]}...") for each in entries)


def forms_by_lemma(
    words: Collection[str], *, exact: bool = False, exclude: Collection[str] = ()
) -> dict[str, set[str]]:
    """What listed words allow: the dictionary's forms of them, in American spelling too.

    Whoever lists "saw" is not asking for "see", but whoever lists "cats" means "cat".

    >>> {lemma: sorted(forms) for lemma, forms in forms_by_lemma(["a", "children"]).items()}
    {'a': ['a', 'an'], 'child': ['child', 'children']}
    """
    excluded = {word.lower() for word in exclude}
    families: dict[str, set[str]] = {}
    for word in map(str.lower, words):
        lemma, forms = word, {word}
        if not exact:
            american = americanize(form_of(word))
            lemma = _lemma(with_ize(american) if candidates_of(with_ize(american)) else american)
            forms |= _forms(lemma) | _forms(_lemma(form_of(word))) | {american}
        if lemma not in excluded:
            families.setdefault(lemma, set()).update(forms - excluded)
    return families


def _forms(lemma: str) -> set[str]:
    """With the regular ones that the dictionary only reads ("dared") or lacks ("meowed")."""
    stem = lemma.removesuffix("e")
    plural = lemma + ("es" if lemma.endswith(("s", "x", "z", "ch", "sh")) else "s")
    regular = {re.sub(r"(?<=[^aeiou])ys$", "ies", plural), f"{stem}ed", f"{stem}ing"}
    is_new = len(lemma) > 2 and not candidates_of(lemma) and lemma not in FUNCTION_WORDS
    own = {f for f in regular if lemma in candidates_of(f) or (is_new and not candidates_of(f))}
    return own.union(*map(forms_of, spellings_of(lemma)))


def _lemma(word: str) -> str:
    return word if word in candidates_of(word) else analyze(word)[0]


def read_text(path: str, what: str) -> str:
    try:
        content = local_path(path).read_bytes()
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except OSError as error:
        raise TopkError(
            f"Cannot read the {what} {path}: {error.strerror}.\n"
            "Correct its path in the recipe or the flag, or put a readable file there. "
            f"A relative path starts from {Path.cwd()}."
        ) from None
    except UnicodeDecodeError as error:
        raise TopkError(
            f"{path} is not UTF-8 at byte {error.start:,}. "
            "Save it as UTF-8 text, and a spreadsheet as CSV."
        ) from None
