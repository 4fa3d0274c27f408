"""Tables of substitutes: ours, which are model-written, and the user's own.

A row's frames name the neighbours beside which it holds. See docs/how-to/keep-more-text.md.
"""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from topk_assets.engine.errors import TopkError
from topk_assets.recipe import WORD_PATTERN, VocabularySpec
from topk_assets.vocabulary.careful import english
from topk_assets.vocabulary.careful.spelling import split_clitic
from topk_assets.vocabulary.careful.words import CarefulWord, Frame
from topk_assets.vocabulary.dictionary import word_set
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
        if "word" in names and {"synonyms", "broader"} & set(names):
            if unknown := set(names) - {*_COLUMNS, *_IGNORED_COLUMNS}:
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
    pos = cells["pos"].lower()
    if pos not in _PARTS_OF_SPEECH:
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


@cache
def first_names() -> frozenset[str]:
    return frozenset(name for name, _ in pronouns())


_OBJECTS = word_set(
    "me you him her it us them myself yourself himself herself itself ourselves themselves "
    "everyone someone anyone everything something anything nothing"
)
_LISTED = {
    "DET": english.DETERMINERS,
    "SUBJ": english.SUBJECTS - {"there"},
    "OBJ": _OBJECTS,
    "NP": english.DETERMINERS | _OBJECTS | word_set("all both each every lots more"),
    "PREP": english.PREPOSITIONS,
    "CONJ": english.CONJUNCTIONS,
    "BE": english.LINKING_VERBS,
    "DEGREE": english.INTENSIFIERS | english.GRADERS - {"this", "that", "little"},
    "WH": word_set("how what when where who why"),
    "END": english.SENTENCE_ENDS | {";"},
    "COMMA": frozenset(","),
    "QUOTE": frozenset("\"'"),
}
CLASSES = frozenset({*_LISTED, "NAME", "NOUN", "VERB", "ING", "ADJ", "ANY"})
_FARTHEST = 4
_MOST_WITH_TILDE = 60  # an offer has a bit for each, and for two that `Options` may add


@lru_cache(maxsize=10_000)
def parse_frames(text: str) -> tuple[Frame, ...]:
    """
    >>> parse_frames("! _ up")
    (Frame(forbids=True, neighbours=((1, frozenset({'up'})),), in_story=frozenset()),)
    """
    frames = [_parse_frame(each.strip()) for each in text.split("|") if each.strip()]
    if sum(bool(frame.in_story) for frame in frames) > _MOST_WITH_TILDE:
        raise ValueError(f"more than {_MOST_WITH_TILDE} of its frames have a ~. Join some with /")
    return tuple(frames)


def _parse_frame(frame: str) -> Frame:
    forbids, parts = frame.startswith("!"), re.sub(r"\s*/\s*", "/", frame).removeprefix("!").split()
    if not all(word for part in parts for word in part.removeprefix("~").split("/")):
        raise ValueError(f"the frame {frame!r} has a / or ~ without its word")
    in_story = frozenset(w for part in parts if part[0] == "~" for w in part[1:].lower().split("/"))
    parts = [part for part in parts if part[0] != "~"] or ["_"]
    if parts.count("_") != 1:
        raise ValueError(f"the frame {frame!r} needs one _ for the word itself")
    here = parts.index("_")
    if max(here, len(parts) - 1 - here) > _FARTHEST:
        raise ValueError(f"the frame {frame!r} reaches more than {_FARTHEST} words from _")
    places = {n - here: frozenset(part.split("/")) for n, part in enumerate(parts) if n != here}
    unknown = {w for each in places.values() for w in each if w != w.lower()} - CLASSES
    if unknown:
        raise ValueError(f"{min(unknown)} is none of {', '.join(sorted(CLASSES))}")
    for offset, wanted in places.items():
        if "END" in wanted and offset + (1 if offset > 0 else -1) in places:
            raise ValueError(f"the frame {frame!r} goes on past an END")
    # The nearest first, so that matching stops at the edge of a story.
    return Frame(forbids, tuple(sorted(places.items(), key=lambda at: abs(at[0]))), in_story)


def marks_of(word: CarefulWord) -> frozenset[str]:
    """Each class that the word is in. A story's edge is not ANY, so no frame passes it."""
    stem, clitic = split_clitic(word.low)
    is_open = word.is_word and stem not in english.FUNCTION_WORDS
    is_name = is_open and word.text[0].isupper()
    described = {
        "DET": word.is_possessive,
        "NP": word.is_possessive or is_name,
        "SUBJ": is_name and not clitic,
        "BE": clitic in ("'m", "'re") or (clitic == "'s" and not is_open),
        "NAME": is_name,
        "NOUN": word.is_noun,
        "VERB": word.is_plain_verb,
        "ING": word.is_verb and stem.endswith("ing") and not word.is_plain_verb,
        "ADJ": word.is_adjective or (is_open and word.can_be_modifier and not word.is_adverb),
        "ANY": bool(word.text),
    }
    listed = (name for name, members in _LISTED.items() if word.low in members)
    return shared(frozenset({*listed, *(name for name, is_in in described.items() if is_in)}))


@cache
def shared(names: frozenset[str]) -> frozenset[str]:
    """One object for equal sets, so that the few there are stay in the processor's cache."""
    return names
