"""Tables of substitutes: ours, which are model-written, and the user's own."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from topk_assets.errors import TopkError
from topk_assets.recipe import WORD_PATTERN, VocabularySpec
from topk_assets.vocabulary.substitutes.frames import parse_frames
from topk_assets.vocabulary.word_list import read_text

FOLDER = Path(__file__).with_name("tables")
_OURS = ("nouns.csv", "verbs.csv", "modifiers.csv")
_IGNORED_COLUMNS = ("", "note", "notes", "comment", "comments", "remark", "remarks")
_COLUMNS = ("word", "pos", "synonyms", "broader", "frames")
_OTHER_NAMES = {"lemma": "word", "from": "word", "name": "word", "part of speech": "pos"}
_OTHER_NAMES |= dict.fromkeys(("substitute", "substitutes", "synonym", "to"), "synonyms")
_PARTS_OF_SPEECH = ("noun", "verb", "adjective", "adverb", "other", "")


class Entry(NamedTuple):
    word: str  # a lemma, or a name with its capital
    pos: str  # empty in a row that holds wherever the word stands
    synonyms: tuple[str, ...]
    broader: tuple[str, ...]
    frames: str


class Tables(NamedTuple):
    """All that a recipe's substitutes come from. It is in the stories' fingerprint."""

    entries: tuple[Entry, ...] = ()  # the user's come first
    pronouns: tuple[tuple[str, str], ...] = ()  # names, each with he or she


NO_TABLES = Tables()


def tables_for(spec: VocabularySpec) -> Tables:
    entries = [entry for path in spec.own_tables for entry in read_table(path)]
    if "broader" in spec.substitute:
        entries += _ours()
    elif "synonyms" in spec.substitute:
        entries += (entry._replace(broader=()) for entry in _ours() if entry.synonyms)
    return Tables(tuple(entries), pronouns() if spec.substitute_names else ())


def read_table(path: str) -> list[Entry]:
    """A header names the columns. Without one they are a word and its substitute."""
    rows = [(number, row) for number, row in _rows(path) if any(row) and row[0][:1] != "#"]
    columns: Sequence[str] = ("word", "synonyms")
    for at, (number, row) in enumerate(rows):
        names = [_OTHER_NAMES.get(cell.lower(), cell.lower()) for cell in row]
        if "word" in names and {"synonyms", "broader"} & {*names}:
            if unknown := {*names} - {*_COLUMNS, *_IGNORED_COLUMNS}:
                raise _mistake(path, number, f"the column {min(unknown)!r:.60} is unknown")
            columns, rows = names, rows[at + 1 :]
            break
    if not rows:
        raise _mistake(path, 1, "it has no rows")
    entries = []
    for number, row in rows:
        try:
            entries.append(_entry(columns, row))
        except ValueError as error:
            raise _mistake(path, number, str(error)) from None
    return entries


def _rows(path: str) -> Iterator[tuple[int, list[str]]]:
    text = unicodedata.normalize("NFC", read_text(path, "table")).replace("’", "'")
    lines = text.splitlines(keepends=True)
    delimiter = max("\t;,", key=lambda each: sum(each in line for line in lines))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if not (reader.line_num == 1 and lines[0].lower().startswith("sep=")):
                yield reader.line_num, [" ".join(cell.split()) for cell in row]
    except csv.Error as error:
        raise _mistake(path, reader.line_num, str(error)) from None


def _entry(columns: Sequence[str], row: Sequence[str]) -> Entry:
    if any(row[len(columns) :]):
        raise ValueError(f"it has more than {len(columns)} cells")
    cells = dict.fromkeys(_COLUMNS, "") | dict(zip(columns, row, strict=False))
    synonyms, broader = (
        tuple(filter(None, map(str.strip, cells[column].split("/"))))
        for column in ("synonyms", "broader")
    )
    for phrase in (cells["word"], *synonyms, *broader):
        if not all(re.fullmatch(WORD_PATTERN, word) for word in phrase.split(" ")):
            raise ValueError(f"{phrase!r:.60} is not a word")
    if not (synonyms or broader):
        raise ValueError(f"{cells['word']!r:.60} has no substitute")
    if (pos := cells["pos"].lower()) not in _PARTS_OF_SPEECH:
        raise ValueError(f"{pos!r:.60} is none of {', '.join(_PARTS_OF_SPEECH[:-1])}")
    if len(cells["word"].split()) > (5 if pos else 1):
        raise ValueError("only a row with a `pos` can be for a phrase, and of five words at most")
    parse_frames(cells["frames"])
    return Entry(cells["word"], pos, synonyms, broader, cells["frames"])


def _mistake(path: str, line: int, problem: str) -> TopkError:
    return TopkError(
        f"{path}, line {line}: {problem}.\nA table of substitutes has rows such as `tiny,small`, "
        f"or a header with some of {', '.join(_COLUMNS)}."
    )


@cache
def _ours() -> list[Entry]:
    return [entry for name in _OURS for entry in read_table(str(FOLDER / name))]


@cache
def pronouns() -> tuple[tuple[str, str], ...]:
    """Common names, each with he or she."""
    rows = csv.DictReader((FOLDER / "names.csv").read_text("utf-8").splitlines())
    return tuple((row["name"], row["pronoun"]) for row in rows)
