"""Which columns hold the text."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from topk_assets.errors import TopkError
from topk_assets.sources.files import DataFile, missing_column, name_some
from topk_assets.sources.formats.reading import Reading

_WELL_KNOWN = {"story", "content", "contents", "document", "body", "article", "raw_content"}
# Beside a list of messages, say, one of these is the only string but not the document.
_LABELS = {"id", "_id", "uuid", "url", "path", "name", "title", "source", "label", "date"}


def names_the_text(name: str, wanted: str | Sequence[str] | None) -> bool:
    names = [wanted] if isinstance(wanted, str) else wanted or ["text", *_WELL_KNOWN]
    return _plain(name) in map(_plain, names)


def choose_columns(reading: Reading, holds_text: Mapping[str, bool]) -> list[str]:
    """Those that were asked for, else `text`, else a well-known one, else the only one."""
    wanted = reading.spec.text_columns
    chosen = [_choose(reading, name, holds_text) for name in wanted or [""]]
    reading.passed_over = [name for name in holds_text if holds_text[name] and name not in chosen]
    if chosen != (wanted or ["text"]):
        reading.choices["column"] = ", ".join(chosen)
    return chosen


class ColumnWatch:
    """Stops a file whose text is not always in the column that was detected from its first rows."""

    def __init__(self, reading: Reading, column: str, holds_text: Mapping[str, bool]) -> None:
        self._reading, self.column = reading, column
        self._seen = dict(holds_text)
        self._beside: set[str] = set()  # columns that are filled in rows that have their text

    @property
    def unseen_rivals(self) -> set[str]:
        """The usual spellings of names that would have changed the choice."""
        names = [] if self.column == "text" else ["text", *_WELL_KNOWN]
        spellings = {spell(name) for name in names for spell in (str.lower, str.title, str.upper)}
        return spellings - self._seen.keys()

    def is_rival(self, name: str) -> bool:
        """Whether strings in this column would have changed the choice."""
        if self.column == "text" or self._seen.get(name):
            return False
        return _rank(name) <= _rank(self.column) and _plain(name) not in _LABELS

    def doubt(self, row: Mapping[str, object]) -> str | None:
        """Another column that may hold this row's text. One word is taken for a tag."""
        is_empty = not _is_filled(row.get(self.column))
        for name, value in row.items():
            is_instead = is_empty and name not in self._beside and _plain(name) not in _LABELS
            is_better = isinstance(value, str) and self.is_rival(name)
            if (is_instead or is_better) and any(" " in each for each in _strings(value)):
                return name
        return None

    def check(self, rows: Sequence[object], place: Callable[[int], str]) -> None:
        """Values that are no rows are left for the reader to report."""
        records = {number: row for number, row in enumerate(rows) if isinstance(row, dict)}
        full = {n: row for n, row in records.items() if _is_filled(row.get(self.column))}
        for name in set[str]().union(*full.values()) - self._beside:
            if any(_is_filled(row.get(name)) for row in full.values()):
                self._beside.add(name)
        has_rival = any(map(self.is_rival, self._beside))
        for number in records if has_rival else sorted(records.keys() - full.keys()):
            if (other := self.doubt(records[number])) is not None:
                raise self._reading.error(
                    place(number),
                    f"the text was taken from {self.column!r}, but this row seems to have it in "
                    f"{other!r}.\nSet the source's `column` to the right one, and rows without it "
                    f"count as empty. To read both, set `column: [{self.column}, {other}]`.",
                )


def _rank(name: str) -> int:
    return 0 if _plain(name) == "text" else 1 if _plain(name) in _WELL_KNOWN else 2


def _is_filled(value: object) -> bool:
    if isinstance(value, str):
        return bool(value) and not value.isspace()
    return isinstance(value, list | dict) and any(_strings(value))


def _strings(value: object) -> Iterator[str]:
    values = [value]
    while values:
        if isinstance(value := values.pop(), str):
            yield value.strip()
        elif isinstance(value, list | dict):
            values += value.values() if isinstance(value, dict) else value


def has_column(name: str, columns: Iterable[str]) -> bool:
    return bool(_named(name, columns))


def join(parts: Sequence[pa.LargeStringArray]) -> pa.LargeStringArray:
    """One text from several columns, with a space between those that have a value."""
    if len(parts) == 1:
        return parts[0]
    texts, *later = (pc.if_else(pc.equal(part, ""), None, part) for part in parts)
    for part in later:
        both = pc.binary_join_element_wise(texts, part, pa.scalar(" ", pa.large_string()))
        texts = pc.coalesce(both, texts, part)
    return texts


def _choose(reading: Reading, wanted: str, holds_text: Mapping[str, bool]) -> str:
    found = _named(wanted or "text", holds_text)
    if wanted and not found:
        raise missing_column(reading.file, wanted, holds_text)
    texts = [name for name in holds_text if holds_text[name]]
    known = [name for name in holds_text if _plain(name) in _WELL_KNOWN]
    found = found or [name for name in known if name in texts] or known or texts
    if len(found) > 1:
        parts = [name for name in found if not _plain(name).endswith(("id", "title"))]
        raise TopkError(
            f"{reading.file} has several columns that could be the text: "
            f"{name_some(map(repr, found), 30)}.\nSet the source's `column` to the right one. To "
            f"join several into one story, list them: `column: [{name_some(parts or found, 30)}]`."
        )
    if not found or (not wanted and _plain(found[0]) in _LABELS):
        raise TopkError(
            f"{reading.file} has no column of text. Its columns: "
            f"{name_some(map(repr, holds_text), 30)}.\nSet the source's `column` to the right one."
        )
    return found[0]


def find_extra(file: DataFile, name: str, columns: Iterable[str]) -> str:
    """The column that a filter means by `name`."""
    columns = list(columns)
    if len(found := _named(name, columns)) == 1:
        return found[0]
    raise TopkError(
        f"{file} has no column {name!r} to filter on. "
        f"Its columns: {name_some(map(repr, columns), 30)}.\nCorrect or remove the filter."
    )


def repeated_column(file: DataFile, name: str) -> TopkError:
    return TopkError(f"{file} has several columns named {name!r}.\nRename all but one.")


def _named(wanted: str, columns: Iterable[str]) -> list[str]:
    found = [name for name in columns if _plain(name) == _plain(wanted)]
    return [wanted] if wanted in found else found


def _plain(name: str) -> str:
    return name.strip().casefold()
