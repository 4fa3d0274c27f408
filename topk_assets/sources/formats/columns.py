"""Which column holds the text."""

from collections.abc import Iterable, Mapping

from topk_assets.errors import TopkError
from topk_assets.sources.files import DataFile, missing_column, name_some
from topk_assets.sources.formats.reading import Reading

_WELL_KNOWN = {"story", "content", "contents", "document", "body", "article", "raw_content"}
# Beside a list of messages, say, one of these is the only string but not the document.
_LABELS = {"id", "_id", "uuid", "url", "path", "name", "title", "source", "label", "date"}


def names_the_text(name: str, wanted: str | None) -> bool:
    return _plain(name) in ({_plain(wanted)} if wanted else {"text", *_WELL_KNOWN})


def choose_column(reading: Reading, holds_text: Mapping[str, bool]) -> str:
    """The column that was asked for, else `text`, else a well-known one, else the only one."""
    wanted = reading.spec.column
    found = _named(wanted or "text", holds_text)
    if wanted and not found:
        raise missing_column(reading.file, wanted, holds_text)
    texts = [name for name in holds_text if holds_text[name]]
    known = [name for name in holds_text if _plain(name) in _WELL_KNOWN]
    found = found or [name for name in known if name in texts] or known or texts
    if len(found) != 1 or (not wanted and _plain(found[0]) in _LABELS):
        cause = (
            f"several columns that could be the text: {name_some(map(repr, found), 30)}"
            if len(found) > 1
            else f"no column of text. Its columns: {name_some(map(repr, holds_text), 30)}"
        )
        raise TopkError(f"{reading.file} has {cause}.\nSet the source's `column` to the right one.")
    if found[0] != (wanted or "text"):
        reading.choices["column"] = found[0]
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
