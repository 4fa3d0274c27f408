"""One source, pinned: its files and revision, a walk over their rows, and a snapshot of those.

Plain Parquet is only scanned, and later read in place. Anything else is extracted into chunks.
A table in the output folder leads from a story's `id` back to its file and row.
"""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pydantic

from topk_assets.engine.errors import TopkError
from topk_assets.engine.manifest import fingerprint, read_json
from topk_assets.engine.progress import track
from topk_assets.recipe import SourceSpec
from topk_assets.recipe.source import Window
from topk_assets.sources import filters, formats
from topk_assets.sources.files import (
    DataFile,
    FirstGroups,
    Listing,
    RowGroup,
    hash_values,
    name_some,
)
from topk_assets.sources.formats import parquet
from topk_assets.sources.listing import list_files
from topk_assets.sources.memo import Memo
from topk_assets.sources.rows import (
    Chunk,
    ChunkSpan,
    Extraction,
    ParquetSpan,
    PickedSpan,
    RowRange,
    Span,
    reasons,
)

READING_VERSION = 5  # raise it when the same file can give other rows
Extract = Callable[[Sequence[Extraction]], Iterable[list[Chunk]]]


class Source:
    def __init__(self, spec: SourceSpec, cache: Path, memo: Memo | None = None) -> None:
        self.listing, self.memo = list_files(spec), memo or Memo()
        self.choices = detect_across_files(self.listing, spec, self.memo)
        self.spec = spec.model_copy(update=self.choices)
        self.license = spec.license or self.listing.license
        self.credit = spec.credit or self.listing.credit
        self.citation = spec.citation or self.listing.citation
        self.columns_taken = formats.ColumnsTaken()
        self._cache = cache
        self._reading = fingerprint(self.spec.reading_settings, READING_VERSION)[:16]
        self._contents: dict[DataFile, str] = {}
        self._known_contents: set[str] = set()

    def splits(self) -> list[tuple[Iterable[DataFile], Window]]:
        """The files in reading order, with the rows wanted of them. Training rows come first."""
        splits = [(self.listing.files, window) for window in self.spec.windows]
        if self.spec.validation_split:
            splits.append((self.listing.validation, Window(held_out=True)))
        return splits

    @cached_property
    def revision(self) -> str:
        """The Hub commit, or else a digest of every file."""
        if self.listing.commit:
            return self.listing.commit
        every = [(file, rows.held_out) for files, rows in self.splits() for file in files]
        parts = (f"{self._content(file)} {held_out}" for file, held_out in every)
        sizes = (file.size / 1e6 for file, _ in every)
        revision = hash_values(track(parts, "hashing the source", sizes, "MB"))
        self.save_memo()
        return revision

    def save_memo(self) -> None:
        self.memo.save(self._every_file())

    def extraction(self, file: DataFile) -> Extraction:
        return Extraction(file, self.spec, self._cache / f"{self._reading}.{self._content(file)}")

    def is_readable_in_place(self, file: DataFile) -> bool:
        spec = self.spec
        is_filtered = bool(reasons(spec) or filters.columns_needed(spec))
        is_joined = len(spec.text_columns) > 1
        return formats.is_plain_parquet(file.name, spec) and not (is_filtered or is_joined)

    def may_need(self, chunk: str, *, saw_every_file: bool) -> bool:
        """False for a cached chunk that was read in another way, or whose file has changed."""
        reading, _, content = chunk.partition("-")[0].partition(".")
        is_listed = not saw_every_file or content in self._known_contents
        return reading == self._reading and is_listed

    def stamp(self) -> object:
        """Changes if any file may have. No file is read for it."""
        stamps = (f"{file.name} {file.stamp}" for file in self._every_file())
        return self.listing.commit or hash_values(stamps)

    def _every_file(self) -> Iterator[DataFile]:
        yield from self.listing.files
        yield from self.listing.validation

    def _content(self, file: DataFile) -> str:
        if file not in self._contents:
            identity = self.memo.of(file, "identity", file.identity)
            self._contents[file] = fingerprint(identity, formats.format_name(file.name, self.spec))
            self._known_contents.add(self._contents[file])
        return self._contents[file]


def detect_across_files(
    listing: Listing, spec: SourceSpec, memo: Memo | None = None
) -> dict[str, str]:
    """The keys that no file shows when it is read alone."""
    # Of a lazy listing only the first, since each folder costs a request.
    files = listing.files if isinstance(listing.files, list) else list(islice(listing.files, 1))
    return {"separator": "files"} if formats.holds_a_document_a_file(files, spec, memo) else {}


class FileRows(NamedTuple):
    file: DataFile
    spans: Sequence[Span]
    choices: dict[str, str]  # what was detected about the file

    @property
    def rows(self) -> int:
        return sum(span.rows for span in self.spans)


def walk(
    source: Source,
    extract: Extract,
    files: Iterable[DataFile],
    rows: float = math.inf,
    *,
    size_of_each: float = math.inf,
    in_place: bool = False,
) -> Iterator[FileRows]:
    """Each file's rows in turn, until there are `rows` of them. The last file may give more."""

    def is_in_place(file: DataFile) -> bool:
        return in_place and source.is_readable_in_place(file)

    files_read = most_rows = 0
    upcoming = iter(files)
    while rows > 0:
        # The files that will be needed, going by those so far, are extracted side by side.
        needed = None if rows == math.inf else int(min(rows // max(most_rows, 1), files_read)) or 1
        group = list(islice(upcoming, needed))
        if not group:
            return
        to_extract = [file for file in group if not is_in_place(file)]
        tasks = [replace(source.extraction(f), rows=rows, size=size_of_each) for f in to_extract]
        chunks = dict(zip(to_extract, extract(tasks), strict=True))
        for file in group:
            found = _in_chunks(file, chunks[file]) if file in chunks else _scan(source, file, rows)
            yield found
            rows -= found.rows
            files_read, most_rows = files_read + 1, max(most_rows, found.rows)
            if rows <= 0:
                return


def _in_chunks(file: DataFile, chunks: list[Chunk]) -> FileRows:
    spans = [ChunkSpan(chunk, 0, chunk.rows) for chunk in chunks]
    choices = {key: value for chunk in chunks for key, value in chunk.choices.items()}
    return FileRows(file, spans, choices)


def _scan(source: Source, file: DataFile, wanted: float) -> FileRows:
    def read() -> tuple[str, FirstGroups]:
        column = parquet.text_column(file, source.spec, wanted)
        return column, parquet.scan(file, column, None if wanted == math.inf else int(wanted))

    column, (listed, complete) = source.memo.of(file, f"groups of {wanted} rows", read)
    groups = tuple(RowGroup(*group) for group in listed)
    found = sum(group.rows for group in groups)
    reach = 1 if complete else (groups[-1].offset + groups[-1].size) / file.size
    share = reach * min(wanted / max(found, 1), 1)
    span = ParquetSpan(file, column, source.spec.max_document_bytes, share, groups, 0, found)
    return FileRows(file, [span], {} if source.spec.column else {"column": column})


class RowsRead(dict[DataFile, list[dict[str, int]]]):
    """The files in reading order, each with the ids that its rows were given."""

    def add(self, file: DataFile, *, first_id: int, first_row: int, rows: int) -> None:
        runs = self.setdefault(file, [])
        skip = first_id - runs[-1]["first_id"] if runs else 0
        if runs and 0 <= skip == first_row - runs[-1]["first_row"] <= runs[-1]["rows"]:
            runs[-1]["rows"] = max(runs[-1]["rows"], skip + rows)
        elif rows:
            runs.append({"first_id": first_id, "first_row": first_row, "rows": rows})

    def table(self, listing: Listing) -> bytes:
        held_out = set(listing.validation)
        table: dict[str, list[object]] = {"files": [], "validation_files": []}
        for file, runs in self.items():
            entry = {"name": file.name, "ids": runs}
            table["validation_files" if file in held_out else "files"].append(entry)
        return json.dumps(table).encode()


@dataclass
class Snapshot:
    revision: str = ""  # the Hub commit, or a digest of the content looked at
    splits: list[RowRange] = field(default_factory=list)  # training rows, then those held out
    # The files looked at, with what was detected about each.
    choices: dict[DataFile, dict[str, str]] = field(default_factory=dict)
    rows_read: RowsRead = field(default_factory=RowsRead)

    @property
    def training(self) -> RowRange:
        """The rows that are not held out by position or file, numbered from 0."""
        parts = [rows for rows in self.splits if not rows.held_out]
        spans = tuple(span for rows in parts for span in rows.spans)
        return RowRange(0, sum(span.rows for span in spans), spans, parts[0].held_out)

    def first(self, count: int | None) -> list[RowRange]:
        """The first `count` rows of each split. None is all of them."""
        taken: Counter[bool | None] = Counter()
        parts = []
        for rows in self.splits:
            stop = rows.start + count - taken[rows.held_out] if count else rows.stop
            part = rows.range(0, stop)
            parts.append(part)
            taken[rows.held_out] += part.stop - part.start
        return parts


def take_snapshot(source: Source, extract: Extract, *, rows: int | None = None) -> Snapshot:
    """Pin the first `rows` rows of each split (None: all). Files past them are not opened."""
    snapshot = Snapshot()
    totals: dict[bool, int] = {}
    for files, (start, stop, held_out) in source.splits():
        wanted = min(stop, start + (rows or math.inf))
        spans = _find_spans(source, extract, files, wanted, snapshot)
        total = totals[bool(held_out)] = sum(span.rows for span in spans)
        found = RowRange(0, total, tuple(spans), held_out).range(start, int(min(wanted, total)))
        if found.spans:
            snapshot.splits.append(found)
    for held_out, total in totals.items():
        if not any(bool(found.held_out) == held_out for found in snapshot.splits):
            raise _no_rows(source, snapshot, held_out, total)
    snapshot.revision = source.listing.commit or hash_values(
        part for split in snapshot.splits for span in split.spans for part in _digests(span)
    )
    source.save_memo()
    return snapshot


def _find_spans(
    source: Source, extract: Extract, files: Iterable[DataFile], wanted: float, snapshot: Snapshot
) -> list[Span]:
    """The snapshot notes the files that they come from."""
    spans: list[Span] = []
    first_id = 0
    for found in walk(source, extract, files, wanted, in_place=True):
        snapshot.choices[found.file] = source.choices | found.choices
        source.columns_taken.add(found.file, source.spec, found.choices)
        taken = int(min(found.rows, wanted - first_id))
        snapshot.rows_read.add(found.file, first_id=first_id, first_row=0, rows=taken)
        spans += found.spans
        first_id += found.rows
    return spans


def _digests(span: Span | PickedSpan) -> list[str]:
    assert not isinstance(span, PickedSpan)
    if isinstance(span, ChunkSpan):
        return [span.chunk.digest]
    return [group.digest for group in span.groups]


def _no_rows(source: Source, snapshot: Snapshot, held_out: bool, total: int) -> TopkError:
    name, which = source.spec.shown_path, "validation" if held_out else "training"
    if total:
        return TopkError(
            f"The source {name} has {total:,} rows, and none of them is a {which} row.\n"
            "Change or remove its `rows` and `validation_rows`."
        )
    return TopkError(
        f"The source {name} has no {'validation rows' if held_out else 'rows'} "
        f"(read: {name_some(file.name for file in snapshot.choices)}). Name one with text."
    )


def table_name(source: str | None = None) -> str:
    return f"source_files_{source}.json" if source else "source_files.json"


def with_current_names(stored: bytes, listing: Listing) -> bytes:
    """The same content, read in the same order, may since have been renamed."""
    table = json.loads(stored)
    for key, files in {"files": listing.files, "validation_files": listing.validation}.items():
        for entry, file in zip(table[key], files, strict=False):
            entry["name"] = file.name
    return json.dumps(table).encode()


class FileRow(NamedTuple):
    file: str  # relative to the source
    row: int  # among that file's documents, from 0


class _Run(pydantic.BaseModel):
    first_id: int
    first_row: int
    rows: int


class _File(pydantic.BaseModel):
    name: str
    ids: list[_Run]


class _Table(pydantic.BaseModel):
    files: list[_File]
    validation_files: list[_File]


def trace_story(folder: Path, id: int, split: str, source: str | None = None) -> FileRow:
    """`split` is the story's own, and `source` the name of its source in a mix."""
    path = folder / table_name(source)
    if not path.exists():
        raise TopkError(f"{path} does not exist. Build again; in a mix, name the story's source.")
    table = read_json(path, _Table, "Build again to write it anew.")
    has_own_files = split == "validation" and table.validation_files
    for file in table.validation_files if has_own_files else table.files:
        for run in file.ids:
            if 0 <= id - run.first_id < run.rows:
                return FileRow(file.name, run.first_row + id - run.first_id)
    raise TopkError(f"No {split} row has the id {id} in {path}. Take the id from a story file.")
